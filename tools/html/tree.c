#include "tools/html/tree.h"

#include <inttypes.h>
#include <stdlib.h>

#include "lib/base/runtime_kind.h"
#include "lib/format/stack_tree.h"
#include "tools/html/list.h"

#define NO_INDEX (-1)

/* A NamedFrame's places in the page's lists. */
typedef struct {
    bool is_listed, has_frame;
    int32_t image, symbol;
    uint32_t frame;
} Listing;

/* Where a node of the stacks went last time. Most are reached from one program only. */
typedef struct {
    uint32_t base, node;
} Placement;

struct HtmlTree {
    const Profile *profile;
    const Stacks *stacks;
    bool has_stacks;
    HtmlList images, image_ids, symbols, frames;
    StackTree *nodes;      /* a Frame's image is an index into `frames` */
    GHashTable *programs;  /* an interned path -> its node */
    Listing *listings;     /* for each NamedFrame */
    Placement *placements; /* for each StackNode, as is `kept` */
    bool *kept;
    uint64_t *pruned; /* samples, for each event */
    uint32_t pruned_frame;
    GArray *path; /* scratch */
};

static int compare_falling(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left < right) - (left > right);
}

/* By shares, so that an event with few samples is not crowded out. */
static bool *choose_kept(const Profile *profile) {
    const Stacks *stacks = profile->stacks;
    guint n_nodes = stacks->nodes->len;
    g_autofree double *shares = g_new0(double, n_nodes);
    for (guint i = 0; i < stacks->counts->len; i++) {
        const StackCount *count = stacks_count(stacks, i);
        shares[count->node] += percent_of(count->amount.samples,
                                          profile_event(profile, count->event)->selected.samples);
    }
    for (guint node = n_nodes - 1; node > 0; node--)
        shares[stacks_node(stacks, node)->caller] += shares[node];

    double greatest_dropped = -1;
    if (n_nodes > HTML_MOST_PATHS + 1) {
        g_autofree double *sorted = g_memdup2(shares, n_nodes * sizeof *shares);
        qsort(sorted, n_nodes, sizeof *sorted, compare_falling);
        greatest_dropped = sorted[HTML_MOST_PATHS + 1];
    }
    bool *kept = g_new(bool, n_nodes);
    for (guint node = 0; node < n_nodes; node++)
        kept[node] = node == 0 || shares[node] > greatest_dropped;
    return kept;
}

static uint32_t add_frame(HtmlTree *tree, const char *name, const char *kind, int32_t image,
                          int32_t symbol, bool inlined) {
    json_object *frame = json_object_new_object();
    json_add_text(frame, "name", name);
    json_add_text(frame, "kind", kind);
    json_object_object_add(frame, "image", json_object_new_int(image));
    json_object_object_add(frame, "symbol", json_object_new_int(symbol));
    json_object_object_add(frame, "inlined", json_object_new_boolean(inlined));
    return html_list_add(&tree->frames, frame, NULL);
}

static uint32_t add_node(HtmlTree *tree, uint32_t parent, uint32_t frame) {
    return stack_tree_add(tree->nodes, &(Frame){.image = frame, .caller = parent});
}

HtmlTree *html_tree_new(const Profile *profile, json_object *data) {
    const Stacks *stacks = profile->stacks;
    HtmlTree *tree = g_new(HtmlTree, 1);
    *tree = (HtmlTree){.profile = profile,
                       .stacks = stacks,
                       .has_stacks = stacks->absent < profile->selected,
                       .nodes = stack_tree_new(),
                       .programs = g_hash_table_new(NULL, NULL),
                       .listings = g_new0(Listing, stacks->frames->len),
                       .placements = g_new0(Placement, stacks->nodes->len),
                       .kept = choose_kept(profile),
                       .pruned = g_new0(uint64_t, profile->events->len),
                       .path = g_array_new(FALSE, FALSE, sizeof(uint32_t))};
    json_object_object_add(data, "has_stacks", json_object_new_boolean(tree->has_stacks));
    html_list_init(&tree->images, data, "images");
    html_list_init(&tree->image_ids, data, "image_ids");
    html_list_init(&tree->symbols, data, "symbols");
    html_list_init(&tree->frames, data, "frames");
    add_frame(tree, "all", "root", NO_INDEX, NO_INDEX, false);
    return tree;
}

void html_tree_free(HtmlTree *tree) {
    if (!tree)
        return;
    html_list_clear(&tree->images);
    html_list_clear(&tree->image_ids);
    html_list_clear(&tree->symbols);
    html_list_clear(&tree->frames);
    stack_tree_free(tree->nodes);
    g_hash_table_unref(tree->programs);
    g_array_unref(tree->path);
    g_free(tree->listings);
    g_free(tree->placements);
    g_free(tree->kept);
    g_free(tree->pruned);
    g_free(tree);
}

static bool marks_missing_callers(const Image *image) {
    return image->kind == IMAGE_LABEL &&
           (g_strcmp0(image->path, STACK_CUT) == 0 || g_strcmp0(image->path, STACK_FAILED) == 0 ||
            g_strcmp0(image->path, STACK_GAP) == 0);
}

static const char *kind_of(const Image *image) {
    if (marks_missing_callers(image))
        return "missing";
    if (image->language)
        return language_name(image->language);
    if (image->kind == IMAGE_KERNEL || image->kind == IMAGE_MODULE ||
        (image->kind == IMAGE_LABEL && g_str_has_prefix(image->path ?: "", "[kernel]")))
        return "kernel";
    return image->kind == IMAGE_JIT ? "jit" : "user";
}

/* A function of a runtime is one box, and has its own samples, however it was compiled. */
static bool is_inlined(const NamedFrame *frame) {
    return frame->inlined && !frame->place.image->language;
}

static Listing *listing_of(HtmlTree *tree, const NamedFrame *frame) {
    Listing *listing = &tree->listings[frame->number];
    const Image *image = frame->place.image;
    if (listing->is_listed)
        return listing;
    *listing = (Listing){.is_listed = true, .image = NO_INDEX, .symbol = NO_INDEX};
    if (marks_missing_callers(image))
        return listing;
    ImageIdText id = image_id_text(&image->id);
    listing->image =
        (int32_t)html_list_add_text(&tree->images, image->path ?: UNKNOWN_NAME, id.text);
    html_list_add_text(&tree->image_ids, id.text, id.text);
    g_autofree char *name = place_name(&frame->place);
    json_object *symbol = json_object_new_object();
    json_add_text(symbol, "name", name);
    json_add_number(symbol, "image", listing->image);
    listing->symbol = (int32_t)html_list_add(&tree->symbols, symbol, NULL);
    return listing;
}

static uint32_t frame_of(HtmlTree *tree, uint32_t stack_node) {
    const NamedFrame *frame = stacks_node(tree->stacks, stack_node)->frame;
    Listing *listing = listing_of(tree, frame);
    if (!listing->has_frame) {
        g_autofree char *name = place_name(&frame->place);
        listing->frame = add_frame(tree, name, kind_of(frame->place.image), listing->image,
                                   listing->symbol, is_inlined(frame));
        listing->has_frame = true;
    }
    return listing->frame;
}

static uint32_t place_program(HtmlTree *tree, const char *app) {
    uint32_t node = GPOINTER_TO_UINT(g_hash_table_lookup(tree->programs, app));
    if (!node) {
        const char *name = app ? path_base(app) : UNKNOWN_NAME;
        node = add_node(tree, 0, add_frame(tree, name, "program", NO_INDEX, NO_INDEX, false));
        g_hash_table_insert(tree->programs, (char *)app, GUINT_TO_POINTER(node));
    }
    return node;
}

static uint32_t place_image(HtmlTree *tree, uint32_t program, const NamedFrame *leaf) {
    const char *name = path_base(leaf->place.image->path ?: UNKNOWN_NAME);
    int32_t image = listing_of(tree, leaf)->image;
    return add_node(tree, program, add_frame(tree, name, "image", image, NO_INDEX, false));
}

/* Hangs a whole path of the stacks below `base`, which is never the root. */
static uint32_t place_path(HtmlTree *tree, uint32_t base, uint32_t stack_node) {
    g_array_set_size(tree->path, 0);
    for (; stack_node && tree->placements[stack_node].base != base;
         stack_node = stacks_node(tree->stacks, stack_node)->caller)
        g_array_append_val(tree->path, stack_node);
    uint32_t node = stack_node ? tree->placements[stack_node].node : base;
    for (guint i = tree->path->len; i > 0; i--) {
        stack_node = g_array_index(tree->path, uint32_t, i - 1);
        node = add_node(tree, node, frame_of(tree, stack_node));
        tree->placements[stack_node] = (Placement){base, node};
    }
    return node;
}

uint32_t html_tree_add(HtmlTree *tree, const StackCount *count) {
    const Stacks *stacks = tree->stacks;
    uint32_t leaf = count->node, base = place_program(tree, count->origin->app);
    while (is_inlined(stacks_node(stacks, leaf)->frame))
        leaf = stacks_node(stacks, leaf)->caller;
    if (!tree->has_stacks)
        base = place_image(tree, base, stacks_node(stacks, leaf)->frame);
    uint32_t caller = stacks_node(stacks, leaf)->caller;
    if (tree->kept[caller])
        return place_path(tree, base, count->node);

    while (!tree->kept[caller])
        caller = stacks_node(stacks, caller)->caller;
    tree->pruned[count->event] += count->amount.samples;
    if (!tree->pruned_frame)
        tree->pruned_frame = add_frame(tree, "[pruned]", "missing", NO_INDEX, NO_INDEX, false);
    uint32_t mark = add_node(tree, place_path(tree, base, caller), tree->pruned_frame);
    return add_node(tree, mark, frame_of(tree, leaf));
}

static void write_runtime_images(const HtmlTree *tree, json_object *data) {
    json_object *indexes = json_add_array(data, "runtime_images");
    for (size_t i = 0; i < json_object_array_length(tree->images.array); i++)
        if (runtime_kind_of_path(
                json_object_get_string(json_object_array_get_idx(tree->images.array, i))))
            json_object_array_add(indexes, json_object_new_int((int32_t)i));
}

void html_tree_write_nodes(const HtmlTree *tree, json_object *data) {
    write_runtime_images(tree, data);
    GString *ups = g_string_new("0,"), *frames = g_string_new("0,");
    for (uint32_t number = 1; number <= stack_tree_size(tree->nodes); number++) {
        const Frame *node = stack_tree_frame(tree->nodes, number);
        g_string_append_printf(ups, "%" PRIu32 ",", number - node->caller);
        g_string_append_printf(frames, "%" PRIu32 ",", node->image);
    }
    json_object *nodes = json_object_new_object();
    html_add_written_array(nodes, "up", ups);
    html_add_written_array(nodes, "frame", frames);
    json_object_object_add(data, "nodes", nodes);
}

/* A symbol's or an image's total, to which each count adds once however often its stack has it. */
typedef struct {
    Amount amount;
    const StackCount *latest;
} Total;

static void add_once(Total *totals, int32_t index, const StackCount *count) {
    if (index == NO_INDEX || totals[index].latest == count)
        return;
    totals[index].latest = count;
    amount_add(&totals[index].amount, count->amount);
}

static void write_totals(json_object *object, const char *key, const Total *totals,
                         const HtmlList *list) {
    GString *items = g_string_new(NULL);
    for (size_t i = 0; i < json_object_array_length(list->array); i++)
        g_string_append_printf(items, "[%" PRIu64 ",%" PRIu64 "],", totals[i].amount.samples,
                               totals[i].amount.count);
    html_add_written_array(object, key, items);
}

void html_tree_write_pruning(HtmlTree *tree, uint32_t event, json_object *object) {
    const Stacks *stacks = tree->stacks;
    json_add_count(object, "pruned", tree->pruned[event]);
    if (!tree->pruned[event])
        return;
    for (guint node = 1; node < stacks->nodes->len; node++)
        listing_of(tree, stacks_node(stacks, node)->frame);
    g_autofree Total *symbols = g_new0(Total, json_object_array_length(tree->symbols.array));
    g_autofree Total *images = g_new0(Total, json_object_array_length(tree->images.array));
    for (guint i = 0; i < stacks->counts->len; i++) {
        const StackCount *count = stacks_count(stacks, i);
        for (uint32_t node = count->event == event ? count->node : 0; node;
             node = stacks_node(stacks, node)->caller) {
            const Listing *listing = &tree->listings[stacks_node(stacks, node)->frame->number];
            add_once(symbols, listing->symbol, count);
            add_once(images, listing->image, count);
        }
    }
    json_object *exact = json_object_new_object();
    write_totals(exact, "symbols", symbols, &tree->symbols);
    write_totals(exact, "images", images, &tree->images);
    json_object_object_add(object, "exact", exact);
}
