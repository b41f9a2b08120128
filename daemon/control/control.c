/* Connections. Each does one thing at a time: it reads a request, waits for the daemon, or writes
 * the reply. That keeps replies in order and bounds what a client can make the daemon hold. Each
 * gets one request for a turn of the event loop, so none can starve another. */
#include "daemon/control/control.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/control/request.h"
#include "kernel-interface/events/events.h"
#include "lib/base/files.h"
#include "lib/control/varlink.h"

#define ACCEPTS_PER_TURN 32
#define ACCEPT_RETRY_US 100000

typedef struct Connection Connection;

typedef struct {
    ControlCall call;       /* first, so that the two share an address */
    Connection *connection; /* NULL once the server has gone */
} PendingCall;

struct Connection {
    Control *control;
    int fd;
    sd_event_source *event_source;
    uid_t uid;
    Rights rights;
    bool adopted;
    bool oneway;  /* the current request wants no reply */
    bool closing; /* once the output is sent */
    GByteArray *input, *output;
    PendingCall *pending;
};

struct Control {
    sd_event *loop;
    gid_t group;
    ControlHandlers handlers;
    void *data;
    GPtrArray *connections; /* oldest first */
    int listen_fd;
    sd_event_source *listener, *retry;
    struct sockaddr_un address;
    struct stat socket_file;
};

static void connection_free(void *data) {
    Connection *connection = data;
    if (connection->pending)
        connection->pending->connection = NULL;
    if (connection->output->len > 0)
        varlink_send(connection->fd, connection->output);
    sd_event_source_disable_unref(connection->event_source);
    fd_clear(&connection->fd);
    g_byte_array_unref(connection->input);
    g_byte_array_unref(connection->output);
    g_free(connection);
}

static void connection_close(Connection *connection) {
    Control *control = connection->control;
    bool adopted = connection->adopted;
    g_ptr_array_remove(control->connections, connection);
    if (adopted && control->handlers.peer_left)
        control->handlers.peer_left(control->data);
}

static void connection_await(Connection *connection, uint32_t events) {
    sd_event_source_set_io_events(connection->event_source, events);
    sd_event_source_set_enabled(connection->event_source, SD_EVENT_ON);
}

/* Replies to a client that has left are dropped; the requests that it sent still count. */
static void connection_flush(Connection *connection) {
    if (connection->output->len > 0 && varlink_send(connection->fd, connection->output) < 0 &&
        errno != EAGAIN)
        g_byte_array_set_size(connection->output, 0);
}

/* Waiting until the socket is writable also gives the connection its next turn. */
static void connection_answered(Connection *connection) {
    connection->pending = NULL;
    if (connection->oneway)
        g_byte_array_set_size(connection->output, 0);
    connection->oneway = false;
    connection_flush(connection);
    connection_await(connection, EPOLLOUT);
}

static void pending_call_finish(PendingCall *pending) {
    if (pending->connection)
        connection_answered(pending->connection);
    g_array_unref(pending->call.events);
    g_free(pending);
}

void control_call_reply(ControlCall *call, json_object *parameters) {
    PendingCall *pending = (PendingCall *)call;
    if (pending->connection)
        varlink_append(pending->connection->output, NULL, NULL, parameters);
    else
        json_object_put(parameters);
    pending_call_finish(pending);
}

void control_call_fail(ControlCall *call, const GError *error) {
    PendingCall *pending = (PendingCall *)call;
    if (pending->connection)
        control_request_fail(error, pending->connection->output);
    pending_call_finish(pending);
}

static void connection_dispatch(Connection *connection, json_object *request) {
    PendingCall *pending = g_new0(PendingCall, 1);
    pending->call.events = g_array_new(FALSE, TRUE, sizeof(EventRequest));
    pending->connection = connection;
    connection->pending = pending;
    connection->oneway = json_object_get_boolean(json_object_object_get(request, "oneway"));
    if (!control_request_read(request, connection->rights, &pending->call, connection->output)) {
        pending_call_finish(pending);
        return;
    }
    sd_event_source_set_enabled(connection->event_source, SD_EVENT_OFF);
    connection->control->handlers.call(&pending->call, connection->control->data);
}

/* False if the connection is finished. */
static bool connection_read(Connection *connection) {
    auto_json json_object *request = NULL;
    g_autoptr(GError) error = NULL;
    while (varlink_take(connection->input, CONTROL_REQUEST_MAX_BYTES, &request, &error)) {
        if (request) {
            connection_dispatch(connection, request);
            return true;
        }
        ssize_t n = varlink_receive(connection->fd, connection->input);
        if (n <= 0) {
            bool open = n < 0 && errno == EAGAIN;
            connection_await(connection, EPOLLIN);
            return open;
        }
    }
    control_request_fail(error, connection->output);
    connection->closing = true;
    connection_answered(connection);
    return true;
}

static int on_ready(sd_event_source *event_source G_GNUC_UNUSED, int fd G_GNUC_UNUSED,
                    uint32_t events G_GNUC_UNUSED, void *data) {
    Connection *connection = data;
    connection_flush(connection);
    if (connection->output->len == 0 && (connection->closing || !connection_read(connection)))
        connection_close(connection);
    return 0;
}

static Connection *connection_new(Control *control, int fd) {
    Connection *connection = g_new(Connection, 1);
    *connection = (Connection){
        .control = control, .fd = fd, .input = g_byte_array_new(), .output = g_byte_array_new()};
    return connection;
}

static bool watch(Control *control, sd_event_source **event_source, int fd,
                  sd_event_io_handler_t handler, void *data, GError **error) {
    int result = sd_event_add_io(control->loop, event_source, fd, EPOLLIN, handler, data);
    return result >= 0 ||
           FAIL(error, ERROR_FAILED, "cannot watch a control socket: %s", g_strerror(-result));
}

/* Takes the connection. */
static bool connection_add(Connection *connection, GError **error) {
    if (!watch(connection->control, &connection->event_source, connection->fd, on_ready, connection,
               error)) {
        connection_free(connection);
        return false;
    }
    g_ptr_array_add(connection->control->connections, connection);
    return true;
}

static bool peer_has_group(int fd, gid_t group) {
    socklen_t size = 0;
    getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
    g_autofree gid_t *groups = g_malloc0(size + sizeof(gid_t));
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        return false;
    for (size_t i = 0; i < size / sizeof(gid_t); i++)
        if (groups[i] == group)
            return true;
    return false;
}

static void connection_identify(Connection *connection) {
    struct ucred peer;
    if (getsockopt(connection->fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return;
    gid_t group = connection->control->group;
    connection->uid = peer.uid;
    if (peer.uid == 0 || peer.uid == geteuid())
        connection->rights = RIGHTS_ALL;
    else if (peer.gid == group || peer_has_group(connection->fd, group))
        connection->rights = RIGHTS_READ;
}

/* At a cap, a user's oldest idle connection gives way to that user's new one. */
static bool make_room(Control *control, const Connection *new) {
    unsigned of_user = 0, of_readers = 0;
    Connection *idle = NULL;
    for (guint i = 0; i < control->connections->len; i++) {
        Connection *old = control->connections->pdata[i];
        of_readers += old->rights == RIGHTS_READ;
        if (old->adopted || old->uid != new->uid)
            continue;
        of_user++;
        if (!idle && !old->pending)
            idle = old;
    }
    if (new->rights == RIGHTS_ALL
            ? of_user < CONTROL_CONNECTIONS_MAX
            : of_user < CONTROL_CONNECTIONS_PER_READER_MAX && of_readers < CONTROL_CONNECTIONS_MAX)
        return true;
    if (idle)
        connection_close(idle);
    return idle != NULL;
}

static void admit(Control *control, int fd) {
    Connection *connection = connection_new(control, fd);
    connection_identify(connection);
    if (connection->rights == RIGHTS_NONE) {
        control_request_deny(connection->output);
    } else if (make_room(control, connection)) {
        connection_add(connection, NULL);
        return;
    } else {
        g_autoptr(GError) error = NULL;
        error_set(&error, ERROR_BUSY, "the daemon has too many connections; try again");
        control_request_fail(error, connection->output);
    }
    connection_free(connection);
}

static int on_retry(sd_event_source *event_source G_GNUC_UNUSED, uint64_t now G_GNUC_UNUSED,
                    void *data) {
    Control *control = data;
    return sd_event_source_set_enabled(control->listener, SD_EVENT_ON);
}

/* Out of descriptors, the socket stays readable, and the loop would spin. */
static void pause_listener(Control *control) {
    control->retry = sd_event_source_disable_unref(control->retry);
    if (sd_event_add_time_relative(control->loop, &control->retry, CLOCK_MONOTONIC, ACCEPT_RETRY_US,
                                   0, on_retry, control) >= 0)
        sd_event_source_set_enabled(control->listener, SD_EVENT_OFF);
}

static int on_connect(sd_event_source *event_source G_GNUC_UNUSED, int listen_fd,
                      uint32_t events G_GNUC_UNUSED, void *control) {
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0) {
            if (errno != EAGAIN)
                pause_listener(control);
            break;
        }
        admit(control, fd);
    }
    return 0;
}

Control *control_new(sd_event *loop, gid_t group, const ControlHandlers *handlers, void *data) {
    Control *control = g_new(Control, 1);
    *control = (Control){
        .loop = sd_event_ref(loop),
        .group = group,
        .handlers = *handlers,
        .data = data,
        .connections = g_ptr_array_new_with_free_func(connection_free),
        .listen_fd = -1,
    };
    return control;
}

bool control_serve(Control *control, int listen_fd, GError **error) {
    control->listen_fd = listen_fd;
    if (getsockname(listen_fd, (struct sockaddr *)&control->address,
                    &(socklen_t){sizeof control->address}) == 0)
        lstat(control->address.sun_path, &control->socket_file);
    return watch(control, &control->listener, listen_fd, on_connect, control, error);
}

bool control_adopt(Control *control, int fd, GError **error) {
    Connection *connection = connection_new(control, fd);
    connection->rights = RIGHTS_ALL;
    connection->adopted = true;
    return connection_add(connection, error);
}

/* Unless another daemon's socket has taken it since. */
static void remove_name(const Control *control) {
    struct stat now;
    if (lstat(control->address.sun_path, &now) == 0 && now.st_dev == control->socket_file.st_dev &&
        now.st_ino == control->socket_file.st_ino)
        unlink(control->address.sun_path);
}

void control_free(Control *control) {
    if (!control)
        return;
    remove_name(control);
    sd_event_source_disable_unref(control->retry);
    sd_event_source_disable_unref(control->listener);
    fd_clear(&control->listen_fd);
    g_ptr_array_unref(control->connections);
    sd_event_unref(control->loop);
    g_free(control);
}
