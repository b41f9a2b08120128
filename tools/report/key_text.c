/* The values of keys, as text shows them. */
#include <inttypes.h>

#include "lib/select/cgroups.h"
#include "tools/report/report.h"

static char *name_text(const char *name) {
    return g_strdup(name ?: UNKNOWN_NAME);
}

static char *task_text(const Origin *origin, bool with_thread) {
    if (origin->pid < 0)
        return name_text(origin->comm);
    if (!with_thread)
        return g_strdup_printf("%s (%d)", origin->comm ?: UNKNOWN_NAME, origin->pid);
    return g_strdup_printf("%s (%d/%d)", origin->thread_comm ?: origin->comm ?: UNKNOWN_NAME,
                           origin->pid, origin->tid);
}

static char *container_text(const Origin *origin) {
    g_autofree char *id = container_short_name(origin->container ?: UNKNOWN_NAME);
    return origin->container_name ? g_strdup_printf("%s (%s)", origin->container_name, id)
                                  : g_steal_pointer(&id);
}

char *report_describe_user(const char *name, int64_t uid) {
    return name || uid < 0 ? name_text(name) : g_strdup_printf("%" PRId64, uid);
}

char *report_describe_loop(const Loop *loop) {
    if (!loop || !loop->depth)
        return name_text(loop ? "(no loop)" : NULL);
    GString *text = g_string_new(NULL);
    if (loop->file)
        g_string_printf(text, loop->last_line > loop->first_line ? "%s:%u-%u " : "%s:%u ",
                        path_base(loop->file), loop->first_line, loop->last_line);
    g_string_append_printf(text, "(depth %u, at 0x%" PRIx64 "%s)", loop->depth, loop->address,
                           loop->n_entries > 1 ? ", irreducible" : "");
    return g_string_free(text, FALSE);
}

char *report_describe_key(const Row *row, Key key) {
    const Place *place = &row->place;
    const Origin *origin = row->origin;
    switch (key) {
    case KEY_LINE:
        return place->file ? g_strdup_printf("%s:%u", place->file, place->line) : name_text(NULL);
    case KEY_ADDRESS:
        return place->has_address ? g_strdup_printf("0x%" PRIx64, place->address) : name_text(NULL);
    case KEY_LOOP:
        return report_describe_loop(place->loop);
    case KEY_APP:
        return name_text(origin->app);
    case KEY_PROCESS:
    case KEY_THREAD:
        return task_text(origin, key == KEY_THREAD);
    case KEY_CPU:
        return origin->cpu < 0 ? name_text(NULL) : g_strdup_printf("%d", origin->cpu);
    case KEY_CGROUP:
        return name_text(origin->cgroup);
    case KEY_UNIT:
        return name_text(origin->unit);
    case KEY_CONTAINER:
        return container_text(origin);
    case KEY_POD:
        return name_text(origin->pod);
    case KEY_USER:
        return report_describe_user(origin->user, origin->uid);
    case KEY_PARENT:
        return name_text(origin->parent);
    case KEY_JOB:
        return name_text(origin->job);
    case KEY_RANK:
        return origin->rank < 0 ? name_text(NULL) : g_strdup_printf("%d", origin->rank);
    case KEY_HOST:
        return name_text(origin->host->name);
    case KEY_COMMAND:
        return name_text(origin->command);
    case KEY_STATE:
        return name_text(origin->state);
    default:
        return name_text(NULL);
    }
}
