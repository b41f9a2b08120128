/* The page's counts: for each event, the samples by step, origin and node. */
#include <inttypes.h>

#include "tools/html/facts.h"
#include "tools/html/list.h"
#include "tools/html/page.h"
#include "tools/html/steps.h"
#include "tools/html/tree.h"

typedef struct {
    uint32_t event, step, origin, node;
    double weight; /* events per sample */
    uint64_t samples;
} PageCount;

typedef struct {
    HtmlList processes, units, origins;
} OriginLists;

void html_prepare(Query *query) {
    query->step_ns = html_steps_choose(&query->selection);
    query->step_is_exact = query->step_ns > 0;
}

static uint32_t add_process(HtmlList *processes, const Origin *origin) {
    json_object *process = json_object_new_object();
    json_add_text(process, "name", origin->comm ?: UNKNOWN_NAME);
    json_add_number(process, "pid", origin->pid);
    json_add_text(process, "app", origin->app ?: UNKNOWN_NAME);
    g_autofree char *identity = g_strdup_printf("%p %p %" PRId32 " %" PRId64, origin->host,
                                                origin->app, origin->pid, origin->born_ms);
    return html_list_add(processes, process, identity);
}

static uint32_t add_origin(OriginLists *lists, const Origin *origin) {
    json_object *pair = json_object_new_object();
    json_add_number(pair, "process", add_process(&lists->processes, origin));
    json_add_number(pair, "unit",
                    html_list_add_text(&lists->units, origin->unit ?: UNKNOWN_NAME, NULL));
    return html_list_add(&lists->origins, pair, NULL);
}

static int compare_latest_first(const void *a, const void *b) {
    const Origin *left = a, *right = b;
    return ORDER(right->time_ns, left->time_ns) ?: ORDER(right->number, left->number);
}

/* Returns Origin -> its index in the page. The latest come first, so that a process goes by its
 * last name, as in reports. */
static GHashTable *add_origins(json_object *data, const Stacks *stacks) {
    GHashTable *indexes = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < stacks->counts->len; i++)
        g_hash_table_add(indexes, (Origin *)stacks_count(stacks, i)->origin);
    OriginLists lists;
    html_list_init(&lists.processes, data, "processes");
    html_list_init(&lists.units, data, "units");
    html_list_init(&lists.origins, data, "origins");
    g_autoptr(GList) origins = g_list_sort(g_hash_table_get_keys(indexes), compare_latest_first);
    for (GList *at = origins; at; at = at->next)
        g_hash_table_insert(indexes, at->data, GUINT_TO_POINTER(add_origin(&lists, at->data)));
    html_list_clear(&lists.processes);
    html_list_clear(&lists.units);
    html_list_clear(&lists.origins);
    return indexes;
}

static void add_steps(json_object *data, const GArray *steps) {
    json_object *array = json_add_array(data, "steps");
    for (guint i = 0; i < steps->len; i++) {
        Span span = g_array_index(steps, HtmlStep, i).span;
        json_object *step = json_add_element(array);
        json_object_object_add(step, "from_ms", json_object_new_int64(span.from_ns / 1000000));
        json_object_object_add(step, "to_ms", json_object_new_int64(span.to_ns / 1000000));
    }
}

static int compare_runs(const PageCount *a, const PageCount *b) {
    return ORDER(a->step, b->step) ?: ORDER(a->origin, b->origin) ?: ORDER(a->weight, b->weight);
}

static int compare_counts(const void *left, const void *right) {
    const PageCount *a = left, *b = right;
    return ORDER(a->event, b->event) ?: compare_runs(a, b) ?: ORDER(a->node, b->node);
}

static GArray *place_counts(const Stacks *stacks, const GArray *steps, GHashTable *origins,
                            HtmlTree *tree) {
    GArray *counts = g_array_sized_new(FALSE, FALSE, sizeof(PageCount), stacks->counts->len);
    for (guint i = 0; i < stacks->counts->len; i++) {
        const StackCount *count = stacks_count(stacks, i);
        PageCount placed = {.event = count->event,
                            .step = html_steps_find(steps, count->origin),
                            .origin = GPOINTER_TO_UINT(g_hash_table_lookup(origins, count->origin)),
                            .node = html_tree_add(tree, count),
                            .weight = (double)count->amount.count / (double)count->amount.samples,
                            .samples = count->amount.samples};
        if (placed.samples)
            g_array_append_val(counts, placed);
    }
    g_array_sort(counts, compare_counts);
    return counts;
}

/* Writes the run that starts at `first`, and returns its end. */
static const PageCount *write_run(GString *runs, const PageCount *first, const PageCount *end) {
    char weight[G_ASCII_DTOSTR_BUF_SIZE];
    g_string_append_printf(runs, "[%" PRIu32 ",%" PRIu32 ",%s", first->step, first->origin,
                           g_ascii_dtostr(weight, sizeof weight, first->weight));
    const PageCount *at = first;
    for (uint32_t previous = 0; at < end && compare_runs(first, at) == 0; previous = at[-1].node) {
        uint64_t samples = 0;
        for (const PageCount *same = at; at < end && compare_counts(same, at) == 0; at++)
            samples += at->samples;
        g_string_append_printf(runs, ",%" PRIu32 ",%" PRIu64, at[-1].node - previous, samples);
    }
    g_string_append(runs, "],");
    return at;
}

/* An event without selected samples is left out. */
static void add_events(json_object *data, const Profile *profile, const GArray *counts,
                       HtmlTree *tree) {
    json_object *events = json_add_array(data, "events");
    const PageCount *at = &g_array_index(counts, PageCount, 0), *all_end = at + counts->len;
    while (at < all_end) {
        const PageCount *end = at;
        while (end < all_end && end->event == at->event)
            end++;
        const char *name = profile_event(profile, at->event)->name;
        bool is_wait = profile->coverage.flags & SLICE_WAITS;
        json_object *event = json_add_element(events);
        json_add_text(event, "name", name);
        json_object_object_add(event, "is_time",
                               json_object_new_boolean(event_counts_time(name) || is_wait));
        json_object_object_add(event, "is_wait", json_object_new_boolean(is_wait));
        html_tree_write_pruning(tree, at->event, event);
        GString *runs = g_string_new(NULL);
        while (at < end)
            at = write_run(runs, at, end);
        html_add_written_array(event, "runs", runs);
    }
}

json_object *html_data_new(const Query *query, const Profile *profile, GError **error) {
    g_autoptr(GArray) steps = html_steps_new(&query->selection, profile, error);
    if (!steps)
        return NULL;
    json_object *data = json_object_new_object();
    html_add_facts(data, query, profile);
    add_steps(data, steps);
    g_autoptr(GHashTable) origins = add_origins(data, profile->stacks);
    g_autoptr(HtmlTree) tree = html_tree_new(profile, data);
    g_autoptr(GArray) counts = place_counts(profile->stacks, steps, origins, tree);
    html_tree_write_nodes(tree, data);
    add_events(data, profile, counts, tree);
    return data;
}
