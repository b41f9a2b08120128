#include "tools/browse/server.h"

#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tools/browse/http.h"
#include "tools/browse/job.h"

#define MOST_JOBS 8
#define MOST_CONNECTIONS 128
#define CONNECTION_BYTES (64 * KIB) /* a request's line and headers must fit */
#define IDLE_SECONDS 15             /* not counted while a job runs */

struct Server {
    Scope *scope;
    char token[TOKEN_DIGITS + 1];
    uint16_t port;
    int signal_fd;
    struct MHD_Daemon *daemon;
    GPtrArray *waiting; /* Exchange *: those whose jobs run. Their connections are suspended. */
};

/* A request that was admitted. It lasts until libmicrohttpd is done with it. */
typedef struct {
    struct MHD_Connection *connection;
    Request request;
    Job job;
    GError *failure;
} Exchange;

static bool start_job(Server *server, Exchange *exchange, GError **error) {
    if (server->waiting->len == MOST_JOBS)
        return FAIL(error, ERROR_BUSY, "%d queries are running; try again when one has ended",
                    MOST_JOBS);
    if (!job_start(&exchange->job, server->scope, &exchange->request, error))
        return false;
    g_ptr_array_add(server->waiting, exchange);
    MHD_suspend_connection(exchange->connection);
    return true;
}

static enum MHD_Result finish(Exchange *exchange) {
    const GError *failure = exchange->failure;
    if (failure)
        return http_refuse(exchange->connection, http_status_of(failure), failure->message);
    int fd = exchange->job.answer_fd;
    exchange->job.answer_fd = -1;
    return fd < 0 ? MHD_NO : http_answer(exchange->connection, &exchange->request, fd);
}

/* Called when the headers have come, and again when the connection is resumed. */
static enum MHD_Result handle(void *data, struct MHD_Connection *connection, const char *path,
                              const char *method, G_GNUC_UNUSED const char *version,
                              G_GNUC_UNUSED const char *body,
                              G_GNUC_UNUSED size_t *body_size, /* NOLINT: the library's type */
                              void **state) {
    Server *server = data;
    if (*state)
        return finish(*state);
    g_autoptr(GError) error = NULL;
    Request request;
    unsigned status =
        http_admit(&(HttpHead){connection, method, path}, server->token, &request, &error);
    if (status != MHD_HTTP_OK)
        return http_refuse(connection, status, error->message);
    Exchange *exchange = *state = g_new(Exchange, 1);
    *exchange = (Exchange){.connection = connection, .request = request, .job = JOB_INIT};
    return start_job(server, exchange, &exchange->failure) ? MHD_YES : finish(exchange);
}

static void forget(G_GNUC_UNUSED void *data, G_GNUC_UNUSED struct MHD_Connection *connection,
                   void **state, G_GNUC_UNUSED enum MHD_RequestTerminationCode how) {
    g_autofree Exchange *exchange = g_steal_pointer(state);
    if (exchange) {
        job_clear(&exchange->job);
        g_clear_error(&exchange->failure);
    }
}

/* If it is abandoned, finish() will find no answer and close the connection. */
static void stop_waiting(Server *server, guint index, bool is_abandoned) {
    Exchange *exchange = g_ptr_array_remove_index(server->waiting, index);
    if (is_abandoned)
        job_clear(&exchange->job);
    MHD_resume_connection(exchange->connection);
}

static bool make_token(Server *server, GError **error) {
    uint8_t bytes[TOKEN_DIGITS / 2];
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        return FAIL_ERRNO(error, "cannot make a token");
    for (size_t i = 0; i < sizeof bytes; i++)
        g_snprintf(server->token + 2 * i, 3, "%02x", bytes[i]);
    return true;
}

static bool hold_signals(Server *server, GError **error) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGCHLD);
    /* If our parent ignored SIGCHLD, jobs would leave no status. */
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR || signal(SIGPIPE, SIG_IGN) == SIG_ERR ||
        sigprocmask(SIG_BLOCK, &signals, NULL) < 0)
        return FAIL_ERRNO(error, "cannot hold signals");
    server->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    return server->signal_fd >= 0 || FAIL_ERRNO(error, "cannot wait for signals");
}

static bool bind_loopback(int fd, uint16_t *port, GError **error) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(*port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, (struct sockaddr *)&address, &size) == 0) {
        *port = ntohs(address.sin_port);
        return true;
    }
    if (errno == EADDRINUSE)
        return FAIL(error, ERROR_BUSY,
                    "port %u is in use; give another with --port, or none for any free one", *port);
    return FAIL_ERRNO(error, "cannot listen on 127.0.0.1, port %u", *port);
}

static bool start_daemon(Server *server, GError **error) {
    auto_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (!bind_loopback(fd, &server->port, error))
        return false;
    /* clang-format off */
    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, handle, server,
        MHD_OPTION_LISTEN_SOCKET, fd,
        MHD_OPTION_NOTIFY_COMPLETED, forget, NULL,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
        MHD_OPTION_END);
    /* clang-format on */
    fd = -1; /* the library's now */
    return server->daemon || FAIL(error, ERROR_FAILED, "libmicrohttpd cannot start a server");
}

Server *server_new(Scope *scope, uint16_t port, GError **error) {
    g_autoptr(Server) server = g_new(Server, 1);
    *server = (Server){.scope = scope, .port = port, .signal_fd = -1, .waiting = g_ptr_array_new()};
    return make_token(server, error) && hold_signals(server, error) && start_daemon(server, error)
               ? g_steal_pointer(&server)
               : NULL;
}

void server_free(Server *server) {
    if (!server)
        return;
    while (server->waiting->len > 0)
        stop_waiting(server, 0, true);
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    g_ptr_array_unref(server->waiting);
    fd_clear(&server->signal_fd);
    g_free(server);
}

char *server_url(const Server *server) {
    return g_strdup_printf("http://127.0.0.1:%u/?token=%s", server->port, server->token);
}

/* Takes all the signals that have come. */
static bool is_told_to_stop(const Server *server) {
    bool stops = false;
    for (struct signalfd_siginfo info; read(server->signal_fd, &info, sizeof info) == sizeof info;)
        stops |= info.ssi_signo != SIGCHLD;
    return stops;
}

/* libmicrohttpd does not watch a suspended connection, so `clients` do: one for each that waits. */
static bool wait_for_news(const Server *server, struct pollfd *clients, GError **error) {
    guint n = server->waiting->len;
    for (guint i = 0; i < n; i++) {
        const Exchange *exchange = server->waiting->pdata[i];
        const union MHD_ConnectionInfo *info =
            MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD);
        clients[i] = (struct pollfd){.fd = info->connect_fd, .events = POLLRDHUP};
    }
    int epoll_fd = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    clients[n++] = (struct pollfd){.fd = epoll_fd, .events = POLLIN};
    clients[n++] = (struct pollfd){.fd = server->signal_fd, .events = POLLIN};
    MHD_UNSIGNED_LONG_LONG ms;
    bool has_timeout = MHD_get_timeout(server->daemon, &ms) == MHD_YES;
    return poll(clients, n, has_timeout ? (int)MIN(ms, INT_MAX) : -1) >= 0 || errno == EINTR ||
           FAIL_ERRNO(error, "cannot wait for requests");
}

bool server_run(Server *server, GError **error) {
    for (;;) {
        struct pollfd clients[MOST_JOBS + 2] = {0};
        if (!wait_for_news(server, clients, error))
            return false;
        if (is_told_to_stop(server))
            return true;
        for (guint i = server->waiting->len; i-- > 0;) {
            Exchange *exchange = server->waiting->pdata[i];
            if (clients[i].revents || job_has_ended(&exchange->job, &exchange->failure))
                stop_waiting(server, i, clients[i].revents);
        }
        if (MHD_run(server->daemon) != MHD_YES)
            return FAIL(error, ERROR_FAILED, "libmicrohttpd cannot go on serving");
    }
}
