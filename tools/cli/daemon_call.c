#include "tools/cli/daemon_call.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "lib/base/units.h"
#include "lib/control/paths.h"

#define DEFAULT_TIMEOUT "60s"

void daemon_link_clear(DaemonLink *link) {
    g_free(link->socket);
    g_free(link->timeout);
    client_free(link->client);
}

bool daemon_link_parse(DaemonLink *link, const Usage *usage, const GOptionEntry *entries, int argc,
                       char **argv, GError **error) {
    const GOptionEntry shared[] = {
        {"socket", 0, 0, G_OPTION_ARG_STRING, &link->socket,
         "The daemon's socket ($" SOCKET_VARIABLE ", else " SYSTEM_SOCKET ")", "PATH"},
        {"timeout", 0, 0, G_OPTION_ARG_STRING, &link->timeout,
         "Fail after waiting this long (" DEFAULT_TIMEOUT ")", "TIME"},
        G_OPTION_ENTRY_NULL,
    };
    const GOptionEntry *const tables[] = {entries, shared, NULL};
    return cli_parse_tables(usage, entries ? tables : tables + 1, &argc, argv, error);
}

static const char *socket_path(const DaemonLink *link) {
    const char *variable = getenv(SOCKET_VARIABLE);
    return link->socket ? link->socket : variable && *variable ? variable : SYSTEM_SOCKET;
}

static bool connect_link(DaemonLink *link, GError **error) {
    uint64_t timeout_ns;
    if (!duration_parse(link->timeout ? link->timeout : DEFAULT_TIMEOUT, &timeout_ns, error)) {
        g_prefix_error(error, "--timeout: ");
        return false;
    }
    if (timeout_ns == 0)
        return FAIL(error, ERROR_USAGE, "--timeout must be more than 0");
    link->client = client_connect(socket_path(link), timeout_ns, error);
    return link->client != NULL;
}

json_object *daemon_call(DaemonLink *link, const char *method, json_object *parameters,
                         GError **error) {
    auto_json json_object *owned = parameters;
    g_autoptr(GError) cause = NULL;
    json_object *reply = connect_link(link, &cause)
                             ? client_call(link->client, method, g_steal_pointer(&owned), &cause)
                             : NULL;
    if (!reply)
        error_set(error, cause->code, "%s%s", cause->message,
                  error_is(cause, ERROR_BUSY)      ? "; allow longer with --timeout, or see its log"
                  : error_is(cause, ERROR_CHANGED) ? "; see its log: journalctl -u everprof"
                                                   : "");
    return reply;
}

const char *status_text(json_object *status, const char *field) {
    const char *text = json_object_get_string(json_object_object_get(status, field));
    return text ? text : "";
}

uint64_t status_number(json_object *status, const char *field) {
    return json_object_get_uint64(json_object_object_get(status, field));
}

size_t status_list_length(json_object *status, const char *field) {
    json_object *list = json_object_object_get(status, field);
    return json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
}

json_object *status_list_item(json_object *status, const char *field, size_t index) {
    return json_object_array_get_idx(json_object_object_get(status, field), index);
}

bool status_has_store(json_object *status, const char *path) {
    struct stat written, named;
    return stat(status_text(status, "store"), &written) == 0 && stat(path, &named) == 0 &&
           written.st_dev == named.st_dev && written.st_ino == named.st_ino;
}

void status_print_notices(json_object *status) {
    for (size_t i = 0; i < status_list_length(status, "notices"); i++)
        cli_notice("%s", json_object_get_string(status_list_item(status, "notices", i)));
}
