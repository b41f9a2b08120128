/* EverprofQuery: takes a query one name at a time, and checks each as it comes. */
#include "lib/base/text.h"
#include "lib/base/wording.h"
#include "lib/control/paths.h"
#include "lib/public/rows.h"
#include "lib/views/fields.h"

struct EverprofQuery {
    GPtrArray *stores, *debug_dirs, *patterns[N_SELECTORS]; /* char *; NULL while empty */
    char *since, *until;
    Keys keys; /* none until the caller groups */
    SampleKind samples;
    uint64_t step_ns;
    char *error;
    bool mistaken;
};

const char *everprof_version(void) {
    return EVERPROF_VERSION;
}

static void list_add(GPtrArray **list, const char *item) {
    if (!*list)
        *list = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(*list, g_strdup(item));
    ptr_array_terminate(*list);
}

static const char *const *list_items(const GPtrArray *list) {
    return list ? (const char *const *)list->pdata : NULL;
}

static int64_t now_ns(void) {
    return g_get_real_time() * (int64_t)NS_PER_US;
}

/* A bound is checked alone, since the other may be about to move as well. */
static bool set_time(char **bound, const char *since, const char *until, GError **error) {
    TimeRange range;
    if (!time_range_parse(since, until, now_ns(), &range, error))
        return false;
    g_free(*bound);
    *bound = g_strdup(since ?: until);
    return true;
}

static bool set_selector(EverprofQuery *query, const char *name, const char *value,
                         GError **error) {
    if (g_str_equal(name, "since"))
        return set_time(&query->since, value, NULL, error);
    if (g_str_equal(name, "until"))
        return set_time(&query->until, NULL, value, error);
    g_autoptr(GString) names = g_string_new("since, until");
    for (Selector selector = 0; selector < N_SELECTORS; selector++) {
        if (g_str_equal(name, selector_flag(selector))) {
            g_autoptr(Filter) filter = filter_new(selector, (const char *[]){value, NULL}, error);
            list_add(&query->patterns[selector], value);
            return filter != NULL;
        }
        g_string_append_printf(names, ", %s", selector_flag(selector));
    }
    return FAIL(error, ERROR_USAGE, "there is no selector '%s'; choose from %s", name, names->str);
}

static bool set_option(EverprofQuery *query, const char *name, const char *value, GError **error) {
    if (g_str_equal(name, "store")) {
        g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
        bool is_folder = store_list_sources(value, paths, NULL);
        g_autoptr(Store) store = is_folder ? NULL : store_open_any(value, error);
        list_add(&query->stores, value);
        return is_folder || store;
    }
    if (g_str_equal(name, "debug-dir")) {
        list_add(&query->debug_dirs, value);
        return g_file_test(value, G_FILE_TEST_IS_DIR) ||
               FAIL(error, ERROR_USAGE, "debug-dir %s is not a folder", value);
    }
    if (g_str_equal(name, "step"))
        return duration_parse(value, &query->step_ns, error) &&
               (query->step_ns >= NS_PER_MS ||
                FAIL(error, ERROR_USAGE, "step must be 1ms or more"));
    if (g_str_equal(name, "waits")) {
        query->samples = g_str_equal(value, "yes") ? SAMPLES_OF_WAITS : SAMPLES_OF_CPUS;
        return g_str_equal(value, "yes") || g_str_equal(value, "no") ||
               FAIL(error, ERROR_USAGE, "waits must be yes or no, not '%s'", value);
    }
    return FAIL(error, ERROR_USAGE,
                "there is no option '%s'; choose from store, debug-dir, step, waits", name);
}

static bool set_keys(EverprofQuery *query, G_GNUC_UNUSED const char *name, const char *value,
                     GError **error) {
    query->keys.n = 0;
    return keys_parse(value, &query->keys, error) &&
           (!keys_have(&query->keys, KEY_LOOP) ||
            FAIL(error, ERROR_USAGE,
                 "the library has no disassembler to find loops with; use `everprof report`, which "
                 "has one"));
}

static void keep_error(EverprofQuery *query, const GError *error) {
    g_free(query->error);
    query->error = error ? text_printable_message(error->message) : NULL;
}

typedef bool Setter(EverprofQuery *query, const char *name, const char *value, GError **error);

static int apply(EverprofQuery *query, Setter *set, const char *name, const char *value) {
    if (query->mistaken)
        return -1;
    g_autoptr(GError) error = NULL;
    if (!name)
        error_set(&error, ERROR_USAGE, "a selector or an option needs a name, not NULL");
    else if (!value)
        error_set(&error, ERROR_USAGE, "'%s' needs a value, not NULL", name);
    else if (set(query, name, value, &error))
        return 0;
    query->mistaken = true;
    keep_error(query, error);
    return -1;
}

int everprof_select(EverprofQuery *query, const char *selector, const char *value) {
    return apply(query, set_selector, selector, value);
}

int everprof_group(EverprofQuery *query, const char *keys) {
    return apply(query, set_keys, "by", keys);
}

int everprof_option(EverprofQuery *query, const char *option, const char *value) {
    return apply(query, set_option, option, value);
}

EverprofQuery *everprof_open(const char *store) {
    wording_use_library();
    EverprofQuery *query = g_new0(EverprofQuery, 1);
    everprof_option(query, "store", store ?: SYSTEM_STORE);
    return query;
}

void everprof_close(EverprofQuery *query) {
    if (!query)
        return;
    g_clear_pointer(&query->stores, g_ptr_array_unref);
    g_clear_pointer(&query->debug_dirs, g_ptr_array_unref);
    for (Selector selector = 0; selector < N_SELECTORS; selector++)
        g_clear_pointer(&query->patterns[selector], g_ptr_array_unref);
    g_free(query->since);
    g_free(query->until);
    g_free(query->error);
    g_free(query);
}

EverprofRows *everprof_run(EverprofQuery *query) {
    if (query->mistaken)
        return NULL;
    Query plain = {.selection.stores = list_items(query->stores),
                   .selection.samples = query->samples,
                   .keys = query->keys,
                   .step_ns = keys_have(&query->keys, KEY_TIME) ? query->step_ns : 0,
                   .names.debug_dirs = list_items(query->debug_dirs)};
    for (Selector selector = 0; selector < N_SELECTORS; selector++)
        plain.selection.patterns[selector] = list_items(query->patterns[selector]);
    if (plain.keys.n == 0)
        keys_parse(query_is_of_waits(&plain) ? DEFAULT_WAIT_KEYS : DEFAULT_KEYS, &plain.keys, NULL);
    g_autoptr(GError) error = NULL;
    EverprofRows *rows = NULL;
    if (time_range_parse(query->since, query->until, now_ns(), &plain.selection.range, &error))
        rows = public_rows_new(&plain, &error);
    keep_error(query, error);
    return rows;
}

const char *everprof_error(const EverprofQuery *query) {
    return query->error;
}
