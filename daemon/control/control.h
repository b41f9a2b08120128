/* The Varlink server of schema/org.everprof.control.varlink. It checks who calls and what they
 * send, and never waits for a client. */
#pragma once

#include <json.h>
#include <systemd/sd-event.h>

#include "lib/base/error.h"
#include "lib/store/saved.h"

#define CONTROL_REQUEST_MAX_BYTES 65536
/* For each of root and the daemon's own user, and for all other users together. */
#define CONTROL_CONNECTIONS_MAX 128
#define CONTROL_CONNECTIONS_PER_READER_MAX 32

typedef enum {
    CONTROL_START,
    CONTROL_STOP,
    CONTROL_DUMP,
    CONTROL_ROTATE,
    CONTROL_STATUS,
    CONTROL_SHUTDOWN,
    CONTROL_RELOAD,
    CONTROL_SAVE,
    CONTROL_FORGET,
    CONTROL_RESET,
} ControlMethod;

/* A call lives until it is answered, exactly once, even if its client has left. */
typedef struct {
    ControlMethod method;
    GArray *events;                /* Start: EventRequest; empty for the configured ones */
    uint32_t rate_hz;              /* Start: 0 for the configured one */
    char name[SAVED_NAME_MAX + 1]; /* Save, Forget: a sound one */
    SavedRange range;              /* Save */
} ControlCall;

void control_call_reply(ControlCall *call, json_object *parameters); /* taken; NULL for none */
void control_call_fail(ControlCall *call, const GError *error);

typedef struct {
    void (*call)(ControlCall *call, void *data);
    void (*peer_left)(void *data); /* the peer given to control_adopt() */
} ControlHandlers;

typedef struct Control Control;

/* Binds `path`, before privilege is given up, making its folder if need be. Replaces a dead
 * daemon's socket, and refuses a live one's and any other file. */
int control_listen(const char *path, uid_t owner, gid_t group, GError **error);

/* Root and the daemon's own user may call anything; members of `group`, Status and Dump. */
Control *control_new(sd_event *loop, gid_t group, const ControlHandlers *handlers, void *data);
/* Both take the descriptor: a listening socket, or one connection with every right. */
bool control_serve(Control *control, int listen_fd, GError **error);
bool control_adopt(Control *control, int fd, GError **error);
/* Sends what it can of pending replies, and removes the socket's name if it may. */
void control_free(Control *control);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Control, control_free)
