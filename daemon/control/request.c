#include "daemon/control/request.h"

#include "kernel-interface/events/events.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/control/paths.h"
#include "lib/control/varlink.h"

/* The Makefile knows of this dependency, since the compiler does not report it. */
__asm__(".pushsection .rodata\n"
        "control_description:\n"
        ".incbin \"schema/" CONTROL_INTERFACE ".varlink\"\n"
        ".byte 0\n"
        ".popsection");
extern const char control_description[] __attribute__((visibility("hidden")));

static const char service_description[] =
    "# What every Varlink service answers.\n"
    "interface " VARLINK_SERVICE "\n\n"
    "method GetInfo() -> (vendor: string, product: string, version: string, url: string, "
    "interfaces: []string)\n\n"
    "method GetInterfaceDescription(interface: string) -> (description: string)\n\n"
    "error InterfaceNotFound (interface: string)\n\n"
    "error MethodNotFound (method: string)\n\n"
    "error MethodNotImplemented (method: string)\n\n"
    "error InvalidParameter (parameter: string)\n";

static const struct {
    const char *name;
    Rights needs;
} methods[] = {
    [CONTROL_START] = {CONTROL_INTERFACE ".Start", RIGHTS_ALL},
    [CONTROL_STOP] = {CONTROL_INTERFACE ".Stop", RIGHTS_ALL},
    [CONTROL_DUMP] = {CONTROL_INTERFACE ".Dump", RIGHTS_READ},
    [CONTROL_ROTATE] = {CONTROL_INTERFACE ".Rotate", RIGHTS_ALL},
    [CONTROL_STATUS] = {CONTROL_INTERFACE ".Status", RIGHTS_READ},
    [CONTROL_SHUTDOWN] = {CONTROL_INTERFACE ".Shutdown", RIGHTS_ALL},
    [CONTROL_RELOAD] = {CONTROL_INTERFACE ".Reload", RIGHTS_ALL},
    [CONTROL_SAVE] = {CONTROL_INTERFACE ".Save", RIGHTS_ALL},
    [CONTROL_FORGET] = {CONTROL_INTERFACE ".Forget", RIGHTS_ALL},
    [CONTROL_RESET] = {CONTROL_INTERFACE ".Reset", RIGHTS_ALL},
};

/* Returns false, for its callers to return. */
static bool refuse(GByteArray *output, const char *name, const char *field, const char *text) {
    g_autofree char *printable = text_printable(text);
    json_object *parameters = json_object_new_object();
    json_object_object_add(parameters, field, json_object_new_string(printable));
    varlink_append(output, "error", name, parameters);
    return false;
}

static bool refuse_parameter(GByteArray *output, const char *name) {
    return refuse(output, VARLINK_SERVICE ".InvalidParameter", "parameter", name);
}

static bool refuse_interface(GByteArray *output, const char *name) {
    return refuse(output, VARLINK_SERVICE ".InterfaceNotFound", "interface", name);
}

void control_request_fail(const GError *error, GByteArray *output) {
    refuse(output, error_is(error, ERROR_USAGE) ? CONTROL_ERROR_VALUE : CONTROL_ERROR_FAILED,
           "message", error->message);
}

static const char *description_of(const char *interface) {
    if (g_str_equal(interface, CONTROL_INTERFACE))
        return control_description;
    return g_str_equal(interface, VARLINK_SERVICE) ? service_description : NULL;
}

static void answer_info(GByteArray *output) {
    varlink_append(output, NULL, NULL,
                   json_tokener_parse("{\"vendor\": \"everprof\", \"product\": \"everprofd\", "
                                      "\"version\": \"" EVERPROF_VERSION "\", \"url\": "
                                      "\"man:everprofd(8)\", \"interfaces\": [\"" VARLINK_SERVICE
                                      "\", \"" CONTROL_INTERFACE "\"]}"));
}

static void answer_description(json_object *parameters, GByteArray *output) {
    const char *interface = varlink_string(json_object_object_get(parameters, "interface"));
    const char *description = interface ? description_of(interface) : NULL;
    if (description) {
        json_object *reply = json_object_new_object();
        json_object_object_add(reply, "description", json_object_new_string(description));
        varlink_append(output, NULL, NULL, reply);
    } else if (interface) {
        refuse_interface(output, interface);
    } else {
        refuse_parameter(output, "interface");
    }
}

static void answer_other(const char *method, json_object *parameters, GByteArray *output) {
    const char *dot = strrchr(method, '.');
    g_autofree char *interface = g_strndup(method, dot ? (size_t)(dot - method) : 0);
    if (g_str_equal(method, VARLINK_SERVICE ".GetInfo"))
        answer_info(output);
    else if (g_str_equal(method, VARLINK_SERVICE ".GetInterfaceDescription"))
        answer_description(parameters, output);
    else if (dot && !description_of(interface))
        refuse_interface(output, interface);
    else
        refuse(output, VARLINK_SERVICE ".MethodNotFound", "method", method);
}

static bool read_events(json_object *list, ControlCall *call, GByteArray *output) {
    if (!json_object_is_type(list, json_type_array))
        return refuse_parameter(output, "events");
    for (size_t i = 0; i < json_object_array_length(list); i++) {
        const char *text = varlink_string(json_object_array_get_idx(list, i));
        g_autoptr(GError) error = NULL;
        if (!text)
            return refuse_parameter(output, "events");
        if (!event_request_parse(text, call->events, &error))
            return refuse(output, CONTROL_ERROR_VALUE, "message", error->message);
    }
    return true;
}

static bool read_rate(json_object *number, ControlCall *call, GByteArray *output) {
    g_autoptr(GError) error = NULL;
    if (!json_object_is_type(number, json_type_int))
        return refuse_parameter(output, "rate");
    return rate_parse(json_object_get_string(number), &call->rate_hz, &error) ||
           refuse(output, CONTROL_ERROR_VALUE, "message", error->message);
}

static bool read_name(json_object *value, ControlCall *call, GByteArray *output) {
    const char *name = varlink_string(value);
    g_autoptr(GError) error = NULL;
    if (!name)
        return refuse_parameter(output, "name");
    g_strlcpy(call->name, name, sizeof call->name);
    return saved_check_name(name, &error) ||
           refuse(output, CONTROL_ERROR_VALUE, "message", error->message);
}

static bool read_time(const char *name, json_object *value, int64_t *ns, GByteArray *output) {
    const char *text = varlink_string(value);
    g_autoptr(GDateTime) time = text ? g_date_time_new_from_iso8601(text, NULL) : NULL;
    if (!time)
        return refuse_parameter(output, name);
    int64_t seconds = CLAMP(g_date_time_to_unix(time), 0, INT64_MAX / (int64_t)NS_PER_SECOND - 1);
    *ns = (seconds * G_USEC_PER_SEC + g_date_time_get_microsecond(time)) * (int64_t)NS_PER_US;
    return true;
}

static bool takes_name(const ControlCall *call) {
    return call->method == CONTROL_SAVE || call->method == CONTROL_FORGET;
}

static bool read_parameter(const char *name, json_object *value, ControlCall *call,
                           GByteArray *output) {
    if (call->method == CONTROL_START && g_str_equal(name, "events"))
        return !value || read_events(value, call, output);
    if (call->method == CONTROL_START && g_str_equal(name, "rate"))
        return !value || read_rate(value, call, output);
    if (takes_name(call) && g_str_equal(name, "name"))
        return read_name(value, call, output);
    if (call->method == CONTROL_SAVE && g_str_equal(name, "since"))
        return !value || read_time(name, value, &call->range.since_ns, output);
    if (call->method == CONTROL_SAVE && g_str_equal(name, "until"))
        return !value || read_time(name, value, &call->range.until_ns, output);
    return refuse_parameter(output, name);
}

static bool read_parameters(json_object *parameters, ControlCall *call, GByteArray *output) {
    if (!parameters)
        return true;
    json_object_iter field;
    json_object_object_foreachC(parameters, field) {
        if (!read_parameter(field.key, field.val, call, output))
            return false;
    }
    return true;
}

bool control_request_read(json_object *request, Rights rights, ControlCall *call,
                          GByteArray *output) {
    const char *method = varlink_string(json_object_object_get(request, "method"));
    json_object *parameters = json_object_object_get(request, "parameters");
    if (!method)
        return refuse_parameter(output, "method");
    if (parameters && !json_object_is_type(parameters, json_type_object))
        return refuse_parameter(output, "parameters");

    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++) {
        if (!g_str_equal(method, methods[i].name))
            continue;
        if (rights < methods[i].needs)
            return refuse(output, CONTROL_ERROR_DENIED, "message",
                          "permission denied: only root and the daemon's own user may control it; "
                          "use sudo");
        call->method = (ControlMethod)i;
        call->range = (SavedRange){INT64_MIN, INT64_MAX};
        return read_parameters(parameters, call, output) &&
               (!takes_name(call) || call->name[0] || refuse_parameter(output, "name"));
    }
    answer_other(method, parameters, output);
    return false;
}

void control_request_deny(GByteArray *output) {
    refuse(output, CONTROL_ERROR_DENIED, "message",
           "permission denied by the daemon; use sudo, or for status and dump join the "
           "group " SYSTEM_GROUP);
}
