/* The input is what a client sends to the control socket. */
#include "daemon/control/request.h"
#include "kernel-interface/events/events.h"
#include "lib/control/varlink.h"
#include "tests/fuzz/fuzz.h"

static void seed(const char *method, const char *parameters) {
    g_autofree char *text =
        g_strdup_printf("{\"method\":\"%s\",\"parameters\":{%s}}", method, parameters);
    fuzz_seed(text, strlen(text) + 1);
}

void fuzz_prepare(void) {
    seed(CONTROL_INTERFACE ".Start", "\"events\":[\"cycles:u@1000\",\"a,b@99Hz\"],\"rate\":99");
    seed(CONTROL_INTERFACE ".Status", "");
    seed(CONTROL_INTERFACE ".Dump", "");
    seed(VARLINK_SERVICE ".GetInfo", "");
    seed(VARLINK_SERVICE ".GetInterfaceDescription", "\"interface\":\"" CONTROL_INTERFACE "\"");
}

/* A request is a call that its sender may make, or else has exactly one sound answer. */
static void read_request(json_object *request, Rights rights) {
    g_autoptr(GArray) events = g_array_new(FALSE, FALSE, sizeof(EventRequest));
    g_autoptr(GByteArray) output = g_byte_array_new();
    ControlCall call = {.events = events};
    if (control_request_read(request, rights, &call, output)) {
        require(output->len == 0);
        require(rights == RIGHTS_ALL || (rights == RIGHTS_READ && (call.method == CONTROL_STATUS ||
                                                                   call.method == CONTROL_DUMP)));
        return;
    }
    auto_json json_object *answer = NULL;
    require(varlink_take(output, G_MAXINT, &answer, NULL) && answer && output->len == 0);
}

void fuzz_one(const uint8_t *data, size_t size) {
    g_autoptr(GByteArray) input = g_byte_array_append(g_byte_array_new(), data, size);
    for (;;) {
        auto_json json_object *request = NULL;
        if (!varlink_take(input, CONTROL_REQUEST_MAX_BYTES, &request, NULL) || !request)
            return;
        for (Rights rights = RIGHTS_NONE; rights <= RIGHTS_ALL; rights++)
            read_request(request, rights);
    }
}
