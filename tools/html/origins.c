#include "tools/html/origins.h"

#include "lib/base/numbering.h"
#include "lib/query/named_stacks.h"
#include "tools/html/list.h"

#define NO_INDEX (-1)

/* A profile has each text once, so these tell apart what the page does without reading any. */
typedef struct {
    const Host *host;
    const char *app;
    int64_t pid, born_ms;
} ProcessKey;

typedef struct {
    const Host *host;
    const char *unit, *command, *state;
    int64_t process;
} OriginKey;

struct HtmlOrigins {
    HtmlList hosts, units, commands, states;
    json_object *processes, *origins;
    Numbering *process_keys, *origin_keys;
    uint32_t *indexes; /* by Origin.number */
};

static int64_t add_process(HtmlOrigins *origins, const Origin *origin) {
    ProcessKey key = {origin->host, origin->app, origin->pid, origin->born_ms};
    uint32_t index = numbering_add(origins->process_keys, &key) - 1;
    if (index == json_object_array_length(origins->processes)) {
        json_object *process = json_add_element(origins->processes);
        json_add_text(process, "name", origin->comm ?: UNKNOWN_NAME);
        json_add_number(process, "pid", origin->pid);
        json_add_text(process, "app", origin->app ?: UNKNOWN_NAME);
    }
    return index;
}

static int64_t add_name(HtmlList *list, const char *name) {
    return html_list_add_text(list, name ?: UNKNOWN_NAME, name ?: UNKNOWN_NAME);
}

static void add_index(json_object *object, const char *key, int64_t index) {
    json_object_object_add(object, key, json_object_new_int64(index));
}

static uint32_t add_origin(HtmlOrigins *origins, const Origin *origin, int64_t process) {
    OriginKey key = {origin->host, origin->unit, origin->command, origin->state, process};
    uint32_t index = numbering_add(origins->origin_keys, &key) - 1;
    if (index == json_object_array_length(origins->origins)) {
        json_object *object = json_add_element(origins->origins);
        add_index(object, "process", process);
        add_index(object, "unit", add_name(&origins->units, origin->unit));
        add_index(object, "command", add_name(&origins->commands, origin->command));
        add_index(object, "host", add_name(&origins->hosts, origin->host->name));
        add_index(object, "state",
                  origin->state ? add_name(&origins->states, origin->state) : NO_INDEX);
    }
    return index;
}

static int compare_latest_first(const void *a, const void *b) {
    const Origin *left = *(Origin *const *)a, *right = *(Origin *const *)b;
    return ORDER(right->time_ns, left->time_ns) ?: ORDER(right->number, left->number);
}

/* The latest come first, so that a process goes by its last name, as in reports. */
static void add_stacks_origins(HtmlOrigins *origins, const Profile *profile) {
    g_autoptr(GPtrArray) used = g_ptr_array_new();
    g_autofree bool *is_used = g_new0(bool, profile->origins->len);
    for (guint i = 0; i < profile->stacks->counts->len; i++) {
        const Origin *origin = stacks_count(profile->stacks, i)->origin;
        if (!is_used[origin->number])
            g_ptr_array_add(used, (Origin *)origin);
        is_used[origin->number] = true;
    }
    g_ptr_array_sort(used, compare_latest_first);
    for (guint i = 0; i < used->len; i++) {
        const Origin *origin = used->pdata[i];
        origins->indexes[origin->number] =
            add_origin(origins, origin, add_process(origins, origin));
    }
}

HtmlOrigins *html_origins_new(const Profile *profile, json_object *data) {
    HtmlOrigins *origins = g_new(HtmlOrigins, 1);
    *origins = (HtmlOrigins){.process_keys = numbering_new(sizeof(ProcessKey)),
                             .origin_keys = numbering_new(sizeof(OriginKey)),
                             .indexes = g_new0(uint32_t, profile->origins->len)};
    html_list_init(&origins->hosts, data, "hosts");
    html_list_init(&origins->units, data, "units");
    html_list_init(&origins->commands, data, "commands");
    html_list_init(&origins->states, data, "states");
    origins->processes = json_add_array(data, "processes");
    origins->origins = json_add_array(data, "origins");
    for (guint i = 0; i < profile->hosts->len; i++)
        add_name(&origins->hosts, ((const Host *)profile->hosts->pdata[i])->name);
    add_stacks_origins(origins, profile);
    return origins;
}

void html_origins_free(HtmlOrigins *origins) {
    if (!origins)
        return;
    html_list_clear(&origins->hosts);
    html_list_clear(&origins->units);
    html_list_clear(&origins->commands);
    html_list_clear(&origins->states);
    numbering_free(origins->process_keys);
    numbering_free(origins->origin_keys);
    g_free(origins->indexes);
    g_free(origins);
}

uint32_t html_origins_find(const HtmlOrigins *origins, const Origin *origin) {
    return origins->indexes[origin->number];
}

uint32_t html_origins_add_owner(HtmlOrigins *origins, const Origin *origin) {
    return add_origin(origins, origin, NO_INDEX);
}
