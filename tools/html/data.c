/* The page's counts: for each event, the samples by step, origin and node. */
#include <inttypes.h>

#include "lib/base/text.h"
#include "tools/html/facts.h"
#include "tools/html/list.h"
#include "tools/html/origins.h"
#include "tools/html/page.h"
#include "tools/html/steps.h"
#include "tools/html/tree.h"

typedef struct {
    uint32_t event, step, origin, node;
    double weight; /* events per sample */
    uint64_t samples;
} PageCount;

void html_prepare(Query *query) {
    html_prepare_steps(query, html_survey(&query->selection).step_ns);
}

void html_prepare_steps(Query *query, uint64_t step_ns) {
    query->keys = (Keys)KEYS(KEY_PROCESS, KEY_UNIT, KEY_COMMAND, KEY_HOST, KEY_TIME);
    if (query_is_of_waits(query))
        keys_add(&query->keys, KEY_STATE);
    query->step_ns = step_ns;
    query->step_is_exact = step_ns > 0;
    query->lists_slices = true;
}

static void add_steps(json_object *data, const GArray *steps) {
    json_object *array = json_add_array(data, "steps");
    for (guint i = 0; i < steps->len; i++)
        html_add_span(json_add_element(array), g_array_index(steps, HtmlStep, i).span);
}

static int compare_runs(const PageCount *a, const PageCount *b) {
    return ORDER(a->step, b->step) ?: ORDER(a->origin, b->origin) ?: ORDER(a->weight, b->weight);
}

static int compare_counts(const void *left, const void *right) {
    const PageCount *a = left, *b = right;
    return ORDER(a->event, b->event) ?: compare_runs(a, b) ?: ORDER(a->node, b->node);
}

static GArray *place_counts(const Stacks *stacks, const GArray *steps, HtmlOrigins *origins,
                            HtmlTree *tree) {
    GArray *counts = g_array_sized_new(FALSE, FALSE, sizeof(PageCount), stacks->counts->len);
    for (guint i = 0; i < stacks->counts->len; i++) {
        const StackCount *count = stacks_count(stacks, i);
        PageCount placed = {.event = count->event,
                            .step = html_steps_find(steps, count->origin),
                            .origin = html_origins_find(origins, count->origin),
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

static void write_totals(json_object *event, const Profile *totals, const GArray *steps,
                         HtmlOrigins *origins) {
    const char *name = json_object_get_string(json_object_object_get(event, "name"));
    GString *items = g_string_new(NULL);
    for (guint e = 0; e < totals->events->len; e++) {
        g_autofree char *printable = text_printable(profile_event(totals, e)->name);
        for (guint i = 0; g_str_equal(printable, name) && i < totals->rows->len; i++) {
            const Row *row = totals->rows->pdata[i];
            if (row->amounts[e].samples)
                g_string_append_printf(items, "[%" PRIu32 ",%" PRIu32 ",%" PRIu64 ",%" PRIu64 "],",
                                       html_steps_find(steps, row->origin),
                                       html_origins_add_owner(origins, row->origin),
                                       row->amounts[e].samples, row->amounts[e].count);
        }
    }
    html_add_written_array(event, "totals", items);
}

json_object *html_data_new(const Query *query, const Profile *profile, const Profile *totals) {
    g_autoptr(GArray) steps = html_steps_new(profile, totals);
    json_object *data = json_object_new_object();
    html_add_facts(data, query, profile, totals);
    add_steps(data, steps);
    g_autoptr(HtmlOrigins) origins = html_origins_new(profile, data);
    g_autoptr(HtmlTree) tree = html_tree_new(profile, data);
    g_autoptr(GArray) counts = place_counts(profile->stacks, steps, origins, tree);
    html_tree_write_nodes(tree, data);
    add_events(data, profile, counts, tree);
    json_object *events = json_object_object_get(data, "events");
    for (size_t i = 0; totals && i < json_object_array_length(events); i++)
        write_totals(json_object_array_get_idx(events, i), totals, steps, origins);
    return data;
}
