/* The data of the differential flame graph: both sides' stacks, merged by name into one tree.
 * tools/html/assets/data.d.ts describes it. */
#include "tools/html/page.h"
#include "lib/base/hash.h"
#include "lib/base/numbering.h"
#include "lib/format/stack_tree.h"
#include "lib/query/named_stacks.h"
#include "tools/diff/output.h"

/* A call path is drawn if it has at least this share of either side. */
#define LEAST_SHARE 1e-4

typedef struct {
    Amount totals[N_SIDES];
    uint32_t drawn_as; /* its number on the page; 0 if it is left out, or the root */
} Path;

typedef struct {
    GHashTable *texts;
    Numbering *names; /* const char *, from `texts` */
    StackTree *tree;  /* a frame's offset is its name */
    GArray *paths;    /* Path, for the root and each frame of `tree` */
} Merger;

static Path *path_at(const Merger *merger, uint32_t number) {
    return &g_array_index(merger->paths, Path, number);
}

static uint32_t name_of(Merger *merger, const NamedFrame *frame) {
    Place place = frame->place;
    place.function = place.function && place.function->is_unpaired ? NULL : place.function;
    g_autofree char *full = place_name(&place);
    g_autofree char *name =
        frame->place.image->language ? g_strdup(full) : symbol_without_clone(full);
    const char *kept = text_set_intern(merger->texts, name);
    return numbering_add(merger->names, &kept);
}

static void merge_side(Merger *merger, const Stacks *stacks, Side side, uint32_t event) {
    g_autofree uint32_t *names = g_new(uint32_t, stacks->frames->len);
    for (guint i = 0; i < stacks->frames->len; i++)
        names[i] = name_of(merger, stacks->frames->pdata[i]);
    g_autofree uint32_t *merged = g_new0(uint32_t, stacks->nodes->len + 1);
    for (uint32_t i = 1; i < stacks->nodes->len; i++) {
        const StackNode *node = stacks_node(stacks, i);
        Frame frame = {names[node->frame->number], 0, merged[node->caller]};
        merged[i] = stack_tree_add(merger->tree, &frame);
    }
    g_array_set_size(merger->paths, stack_tree_size(merger->tree) + 1);
    for (guint i = 0; i < stacks->counts->len; i++) {
        const StackCount *count = stacks_count(stacks, i);
        if (count->event == event)
            amount_add(&path_at(merger, merged[count->node])->totals[side], count->amount);
    }
}

static void sum_callees(const Merger *merger) {
    for (uint32_t i = stack_tree_size(merger->tree); i > 0; i--)
        for (Side side = 0; side < N_SIDES; side++)
            amount_add(&path_at(merger, stack_tree_frame(merger->tree, i)->caller)->totals[side],
                       path_at(merger, i)->totals[side]);
}

/* Numbers those that are, and returns how many. */
static uint32_t choose_drawn(const Merger *merger) {
    uint32_t n = 0;
    for (uint32_t i = 1; i <= stack_tree_size(merger->tree); i++) {
        Path *path = path_at(merger, i);
        for (Side side = 0; side < N_SIDES && !path->drawn_as; side++)
            if ((double)path->totals[side].count >
                LEAST_SHARE * (double)path_at(merger, 0)->totals[side].count)
                path->drawn_as = ++n;
    }
    return n;
}

/* `comparison` is NULL if nothing was selected. */
static json_object *node_json(const Merger *merger, const Comparison *comparison, uint32_t number,
                              uint32_t n_drawn) {
    const Path *path = path_at(merger, number);
    const Frame *frame = number ? stack_tree_frame(merger->tree, number) : NULL;
    Change change =
        comparison ? comparison_measure(comparison, path->totals) : (Change){.p_value = 1};
    json_object *node = json_object_new_object();
    json_add_text(node, "name",
                  frame ? *(char *const *)numbering_key(merger->names, frame->offset) : "all");
    json_add_count(node, "up",
                   frame ? path->drawn_as - path_at(merger, frame->caller)->drawn_as : 0);
    json_add_real(node, "base", change.percent[SIDE_BASE]);
    json_add_real(node, "new", change.percent[SIDE_BASE] + change.rise);
    json_object_object_add(
        node, "significant",
        json_object_new_boolean(change.p_value * MAX(n_drawn, 1) <= CHANGE_FALSE_ALARM_RATE));
    return node;
}

json_object *diff_page_data_new(const Diff *diff) {
    g_autoptr(GHashTable) texts = text_set_new();
    g_autoptr(Numbering) names = numbering_new(sizeof(const char *));
    g_autoptr(StackTree) tree = stack_tree_new();
    g_autoptr(GArray) paths = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(Path)), 1);
    Merger merger = {texts, names, tree, paths};
    const Comparison *first =
        diff->comparisons->len ? &g_array_index(diff->comparisons, Comparison, 0) : NULL;
    for (Side side = 0; first && side < N_SIDES; side++)
        merge_side(&merger, diff->profiles[side]->stacks, side, first->event_index[side]);
    sum_callees(&merger);
    uint32_t n_drawn = choose_drawn(&merger);

    json_object *data = diff_json_new(diff);
    json_add_text(data, "event", first ? first->event : "");
    g_autofree char *whole = first ? diff_describe_whole(first) : NULL;
    json_add_text(data, "whole", whole);
    json_add_count(data, "n_rows", first ? first->changes->len : 0);
    json_add_text(data, "cost_unit", first ? diff_cost_unit(first) : "");
    json_object *sides = json_add_array(data, "sides"), *nodes = json_add_array(data, "nodes");
    for (Side side = 0; side < N_SIDES; side++) {
        g_autofree char *text = diff_describe_side(diff, side);
        json_object *object = json_add_element(sides);
        json_add_text(object, "text", text);
        json_add_real(object, "cost_scale", first ? diff_cost_scale(first, side) : 1);
    }
    for (uint32_t i = 0; i <= stack_tree_size(tree); i++)
        if (i == 0 || path_at(&merger, i)->drawn_as)
            json_object_array_add(nodes, node_json(&merger, first, i, n_drawn));
    return data;
}

bool diff_write_html(const Diff *diff, FILE *out, GError **error) {
    g_autoptr(json_object) data = diff_page_data_new(diff);
    return html_write_page(HTML_DIFF, data, out, error);
}
