#include "lib/control/client.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/base/units.h"
#include "lib/control/paths.h"

#define REPLY_MAX_BYTES MIB

struct Client {
    int fd;
    int daemon_pidfd; /* -1 if the daemon is outside our pid namespace */
    uint64_t timeout_ns;
    gint64 deadline_us;
    GByteArray *input;
};

Client *client_new(int fd, uint64_t timeout_ns) {
    Client *client = g_new(Client, 1);
    *client = (Client){
        .fd = fd, .daemon_pidfd = -1, .timeout_ns = timeout_ns, .input = g_byte_array_new()};
    return client;
}

void client_free(Client *client) {
    if (!client)
        return;
    fd_clear(&client->fd);
    fd_clear(&client->daemon_pidfd);
    g_byte_array_unref(client->input);
    g_free(client);
}

static bool fail_timeout(uint64_t timeout_ns, GError **error) {
    g_autofree char *timeout = duration_format(timeout_ns);
    return FAIL(error, ERROR_BUSY, "the daemon did not finish within %s", timeout);
}

static bool fail_connect(const char *path, uint64_t timeout_ns, GError **error) {
    switch (errno) {
    case ENOENT:
    case ECONNREFUSED:
        return FAIL(error, ERROR_NOT_FOUND,
                    "no daemon is running at %s; start it with `sudo systemctl start everprof` or "
                    "`sudo everprofd`, or name its socket with --socket",
                    path);
    case EACCES:
    case EPERM:
        return FAIL(error, ERROR_DENIED,
                    "permission denied on the daemon's socket %s; use sudo, or for status and "
                    "dump join the group " SYSTEM_GROUP,
                    path);
    case EAGAIN:
        return fail_timeout(timeout_ns, error);
    default:
        return FAIL_ERRNO(error, "cannot connect to %s", path);
    }
}

Client *client_connect(const char *path, uint64_t timeout_ns, GError **error) {
    struct sockaddr_un address;
    if (!varlink_address(path, &address, error))
        return NULL;
    /* The send timeout also bounds the wait for room in the daemon's backlog. */
    uint64_t us = MAX(timeout_ns / NS_PER_US, 1);
    struct timeval timeout = {(time_t)(us / G_USEC_PER_SEC), (suseconds_t)(us % G_USEC_PER_SEC)};
    auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) < 0 ||
        TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) < 0) {
        fail_connect(path, timeout_ns, error);
        return NULL;
    }

    Client *client = client_new(g_steal_fd(&fd), timeout_ns);
    struct ucred peer;
    if (getsockopt(client->fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0)
        client->daemon_pidfd = (int)syscall(SYS_pidfd_open, peer.pid, 0);
    return client;
}

static void start_clock(Client *client) {
    client->deadline_us = g_get_monotonic_time() + (gint64)(client->timeout_ns / NS_PER_US);
}

static bool await(Client *client, int fd, short events, GError **error) {
    for (gint64 left_us; (left_us = client->deadline_us - g_get_monotonic_time()) > 0;) {
        struct pollfd watch = {.fd = fd, .events = events};
        int ready = poll(&watch, 1, (int)MIN(left_us / 1000 + 1, INT_MAX));
        if (ready > 0)
            return true;
        if (ready < 0 && errno != EINTR)
            return FAIL_ERRNO(error, "cannot wait for the daemon");
    }
    return fail_timeout(client->timeout_ns, error);
}

static bool send_request(Client *client, GByteArray *output, GError **error) {
    while (output->len > 0) {
        if (!await(client, client->fd, POLLOUT, error))
            return false;
        /* A daemon that refuses a connection says why and hangs up, so there may be a reply. */
        if (varlink_send(client->fd, output) < 0 && errno != EAGAIN)
            break;
    }
    return true;
}

static bool receive_reply(Client *client, json_object **reply, GError **error) {
    while (varlink_take(client->input, REPLY_MAX_BYTES, reply, error)) {
        if (*reply)
            return true;
        if (!await(client, client->fd, POLLIN, error))
            return false;
        ssize_t n = varlink_receive(client->fd, client->input);
        if (n == 0 || (n < 0 && errno != EAGAIN))
            return FAIL(error, ERROR_CHANGED, "the daemon went away without answering");
    }
    g_prefix_error(error, "what answered is not everprofd: ");
    return false;
}

static void set_remote_error(const char *name, json_object *parameters, GError **error) {
    const char *message = varlink_string(json_object_object_get(parameters, "message"));
    if (!message)
        error_set(error, ERROR_UNSUPPORTED,
                  "the daemon answered %s %s; if it is an older version, restart it", name,
                  json_object_to_json_string(parameters));
    else if (g_str_equal(name, CONTROL_ERROR_DENIED))
        error_set(error, ERROR_DENIED, "%s", message);
    else
        error_set(error, g_str_equal(name, CONTROL_ERROR_VALUE) ? ERROR_USAGE : ERROR_FAILED, "%s",
                  message);
}

json_object *client_call(Client *client, const char *method, json_object *parameters,
                         GError **error) {
    g_autofree char *name = g_strconcat(CONTROL_INTERFACE ".", method, NULL);
    g_autoptr(GByteArray) output = g_byte_array_new();
    varlink_append(output, "method", name, parameters);
    auto_json json_object *reply = NULL;
    start_clock(client);
    if (!send_request(client, output, error) || !receive_reply(client, &reply, error))
        return NULL;

    json_object *result = json_object_object_get(reply, "parameters");
    json_object *failure = json_object_object_get(reply, "error");
    if (failure) {
        set_remote_error(json_object_get_string(failure), result, error);
        return NULL;
    }
    return result ? json_object_get(result) : json_object_new_object();
}

bool client_await_exit(Client *client, GError **error) {
    start_clock(client);
    return await(client, client->fd, POLLRDHUP, error) &&
           (client->daemon_pidfd < 0 || await(client, client->daemon_pidfd, POLLIN, error));
}
