#include "daemon/config/reload.h"

#include "daemon/config/filter.h"
#include "kernel-interface/events/events.h"
#include "lib/base/text.h"

static void keep_path(const char *key, char **path, const char *present, GPtrArray *need_restart) {
    if (!g_str_equal(*path, present))
        g_ptr_array_add(need_restart, (char *)key);
    g_free(*path);
    *path = g_strdup(present);
}

/* A filter knows what it has matched, and where its links have led. */
static void keep_filter(bool is_same, NameFilter **filter, NameFilter *present) {
    if (!is_same)
        return;
    name_filter_unref(*filter);
    *filter = name_filter_ref(present);
}

Config *reload_read(const Config *present, GPtrArray *need_restart, GError **error) {
    if (present->mode == RUN_FOR_RECORD) {
        error_set(error, ERROR_UNSUPPORTED, "a private collector has no configuration to reread");
        return NULL;
    }
    g_autoptr(Config) config = config_load(present->argv, error);
    if (!config || !config_check_events(config, error))
        return NULL;
    /* The first two were opened with privilege, and images that are known have no unwind data. */
    keep_path("store", &config->store, present->store, need_restart);
    keep_path("socket", &config->socket, present->socket, need_restart);
    if (config->stacks != present->stacks)
        g_ptr_array_add(need_restart, (char *)"stacks");
    config->stacks = present->stacks;
    /* The broker was told when it started. */
    if (config->runtimes != present->runtimes)
        g_ptr_array_add(need_restart, (char *)"runtimes");
    config->runtimes = present->runtimes;
    /* Running programs keep the commands that they were given. */
    if (config->arguments != present->arguments)
        g_ptr_array_add(need_restart, (char *)"arguments");
    config->arguments = present->arguments;
    keep_filter(text_lists_equal(config->images, present->images), &config->image_filter,
                present->image_filter);
    keep_filter(text_lists_equal(config->apps, present->apps), &config->app_filter,
                present->app_filter);
    keep_filter(text_lists_equal(config->cgroups, present->cgroups), &config->cgroup_filter,
                present->cgroup_filter);
    return g_steal_pointer(&config);
}

bool reload_same_events(const GArray *a, const GArray *b) {
    for (guint i = 0; a->len == b->len && i < a->len; i++) {
        const EventRequest *x = &g_array_index(a, EventRequest, i);
        const EventRequest *y = &g_array_index(b, EventRequest, i);
        if (!g_str_equal(x->name, y->name) || x->period != y->period || x->rate_hz != y->rate_hz ||
            x->group != y->group)
            return false;
    }
    return a->len == b->len;
}

bool reload_changes_sampling(const Config *a, const Config *b) {
    return !reload_same_events(a->events, b->events) || a->rate_hz != b->rate_hz ||
           !reload_same_events(a->counts, b->counts) || a->names_counts != b->names_counts ||
           a->waits_hz != b->waits_hz || a->stack_bytes != b->stack_bytes ||
           a->ring_memory_bytes != b->ring_memory_bytes || a->per_cpu != b->per_cpu ||
           a->slice_ns != b->slice_ns || !text_lists_equal(a->images, b->images) ||
           !text_lists_equal(a->apps, b->apps) || !text_lists_equal(a->cgroups, b->cgroups);
}

void reload_swap(Config *a, Config *b) {
    Config held = *a;
    *a = *b;
    *b = held;
}
