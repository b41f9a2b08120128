#include "tools/browse/request.h"

#include "lib/base/units.h"

#define MOST_VIEW_BYTES 4096
#define LATEST_MS (TIME_LATEST / (int64_t)NS_PER_MS)

/* Each list ends with NULL. */
static const struct {
    const char *path;
    const char *optional[6], *required[3];
} asks[N_ASKS] = {
    [ASK_PAGE] = {.path = "/"},
    [ASK_EXTENT] = {.path = "/extent"},
    [ASK_DATA] = {.path = "/data", .optional = {"since", "until", "waits"}},
    [ASK_FINDINGS] = {.path = "/findings", .optional = {"since", "until"}},
    [ASK_SOURCE] = {"/source", {"since", "until", "waits"}, {"symbol", "image"}},
    [ASK_DIFF] = {"/diff",
                  {"until", "waits", "base_since", "save", "view"},
                  {"since", "base_until"}},
    [ASK_SAVE] = {.path = "/save", .optional = {"since", "until", "waits", "view"}},
};

static bool check_names(Ask ask, GHashTable *parameters, GError **error) {
    g_autoptr(GList) names = g_hash_table_get_keys(parameters);
    for (GList *at = names; at; at = at->next)
        if (!g_strv_contains(asks[ask].optional, at->data) &&
            !g_strv_contains(asks[ask].required, at->data))
            return FAIL(error, ERROR_USAGE, "%s has no parameter '%.40s'", asks[ask].path,
                        (const char *)at->data);
    for (const char *const *name = asks[ask].required; *name; name++)
        if (!g_hash_table_contains(parameters, *name))
            return FAIL(error, ERROR_USAGE, "%s needs the parameter %s", asks[ask].path, *name);
    return true;
}

/* These leave the value as it is if the parameter is absent. */

static bool parse_time(GHashTable *parameters, const char *name, int64_t *ns, GError **error) {
    const char *text = g_hash_table_lookup(parameters, name);
    gint64 ms;
    if (!text)
        return true;
    if (!g_ascii_string_to_signed(text, 10, 0, LATEST_MS, &ms, NULL))
        return FAIL(error, ERROR_USAGE, "%s takes whole milliseconds since 1970", name);
    *ns = ms * (int64_t)NS_PER_MS;
    return true;
}

static bool parse_switch(GHashTable *parameters, const char *name, int *value, GError **error) {
    const char *text = g_hash_table_lookup(parameters, name);
    if (!text)
        return true;
    *value = g_str_equal(text, "1");
    return *value || g_str_equal(text, "0") || FAIL(error, ERROR_USAGE, "%s takes 0 or 1", name);
}

static bool parse_range(GHashTable *parameters, const char *since, const char *until,
                        TimeRange *range, GError **error) {
    *range = (TimeRange){TIME_EARLIEST, TIME_LATEST};
    return parse_time(parameters, since, &range->since_ns, error) &&
           parse_time(parameters, until, &range->until_ns, error) &&
           (range->since_ns < range->until_ns ||
            FAIL(error, ERROR_USAGE, "%s must be earlier than %s", since, until));
}

bool request_parse(const char *path, GHashTable *parameters, Request *request, GError **error) {
    *request = (Request){.waits = -1,
                         .symbol = g_hash_table_lookup(parameters, "symbol"),
                         .view = g_hash_table_lookup(parameters, "view")};
    while (request->ask < N_ASKS && !g_str_equal(path, asks[request->ask].path))
        request->ask++;
    if (request->ask == N_ASKS)
        return FAIL(error, ERROR_NOT_FOUND, "there is no such page");
    const char *image = g_hash_table_lookup(parameters, "image");
    if (image && !image_id_parse(image, &request->image))
        return FAIL(error, ERROR_USAGE, "image takes an id of 32 hex digits");
    if (request->view && strlen(request->view) > MOST_VIEW_BYTES)
        return FAIL(error, ERROR_USAGE, "view takes at most %d bytes", MOST_VIEW_BYTES);
    int saves = request->ask == ASK_SAVE;
    bool is_sound = check_names(request->ask, parameters, error) &&
                    parse_range(parameters, "since", "until", &request->range, error) &&
                    parse_range(parameters, "base_since", "base_until", &request->base, error) &&
                    parse_switch(parameters, "waits", &request->waits, error) &&
                    parse_switch(parameters, "save", &saves, error);
    request->saves = saves;
    return is_sound;
}
