/* What the commands that talk to the daemon share. */
#pragma once

#include "lib/control/client.h"
#include "tools/cli/cli.h"

typedef struct {
    char *socket, *timeout;
    Client *client; /* after daemon_call() */
} DaemonLink;

void daemon_link_clear(DaemonLink *link);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DaemonLink, daemon_link_clear)

/* cli_parse(), with --socket and --timeout besides `entries`, which may be NULL. Bare arguments
 * are left in `argv`, which ends with NULL. */
bool daemon_link_parse(DaemonLink *link, const Usage *usage, const GOptionEntry *entries, int argc,
                       char **argv, GError **error);

/* Connects, and calls as client_call() does. */
json_object *daemon_call(DaemonLink *link, const char *method, json_object *parameters,
                         GError **error);

/* Fields of the status that the daemon reports. What is missing is "" or 0. */
const char *status_text(json_object *status, const char *field);
uint64_t status_number(json_object *status, const char *field);
size_t status_list_length(json_object *status, const char *field);
json_object *status_list_item(json_object *status, const char *field, size_t index);

/* Whether the daemon writes to the store at `path`, by whatever name. `status` may be NULL. */
bool status_has_store(json_object *status, const char *path);
void status_print_notices(json_object *status);
