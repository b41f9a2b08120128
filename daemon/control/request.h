/* What a Varlink request means, and who may make it. Touches no socket. */
#pragma once

#include "daemon/control/control.h"

typedef enum {
    RIGHTS_NONE,
    RIGHTS_READ,
    RIGHTS_ALL,
} Rights;

/* True if the request is a call for the daemon, which then fills `call`. Any other request, be it
 * introspection or a mistake, is answered in `output`. */
bool control_request_read(json_object *request, Rights rights, ControlCall *call,
                          GByteArray *output);

/* Appends the interface's error that fits. */
void control_request_fail(const GError *error, GByteArray *output);
/* Appends the answer for a client with no rights. */
void control_request_deny(GByteArray *output);
