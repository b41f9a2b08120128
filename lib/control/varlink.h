/* Varlink on the wire: JSON objects, each ended by a NUL, over a Unix stream socket. */
#pragma once

#include <json.h>
#include <sys/un.h>

#include "lib/base/error.h"

#define VARLINK_SERVICE "org.varlink.service"
#define CONTROL_INTERFACE "org.everprof.control"
#define CONTROL_ERROR_DENIED CONTROL_INTERFACE ".PermissionDenied"
#define CONTROL_ERROR_VALUE CONTROL_INTERFACE ".InvalidValue"
#define CONTROL_ERROR_FAILED CONTROL_INTERFACE ".Failed"

#define auto_json __attribute__((cleanup(varlink_object_clear)))
void varlink_object_clear(json_object **object);

/* Fails with ERROR_USAGE for a path that no socket can have. */
bool varlink_address(const char *path, struct sockaddr_un *address, GError **error);

/* Appends {KEY: NAME, "parameters": ...}, where KEY is "method" or "error", or NULL for a reply.
 * Takes `parameters`, which may be NULL. */
void varlink_append(GByteArray *output, const char *key, const char *name, json_object *parameters);

/* Removes the first message from `input`. *message is NULL while it is incomplete. Fails with
 * ERROR_DAMAGED for what is no JSON object, or is longer than `limit`, complete or not. */
bool varlink_take(GByteArray *input, size_t limit, json_object **message, GError **error);

/* Each makes one attempt, without blocking or SIGPIPE, and returns as send() and recv() do. */
ssize_t varlink_send(int fd, GByteArray *output);
ssize_t varlink_receive(int fd, GByteArray *input);

/* NULL unless it is a string, and free of NUL characters. */
const char *varlink_string(json_object *value);
