#include "lib/query/raw_stacks.h"

#include "lib/base/read_memory.h"
#include "lib/query/runtime_functions.h"
#include "lib/select/archived_selection.h"

/* A cell's offset is its node, shifted to make room for this. */
#define ABSENT_BIT 1
#define NODE_BYTES 48
#define NAMED_NODE_BYTES 32
#define SITE_BYTES 128
#define CELL_BYTES 64

struct RawStacks {
    Profile *profile;
    StackTree *tree; /* images are numbered as in the catalog */
    Sites *sites;
    GPtrArray *node_sites; /* Site *, for each frame of `tree` */
    OffsetSums offset_sums;
    bool with_functions;

    /* Of the part that is being read. */
    const StackTree *part_tree; /* NULL if it is damaged */
    Image *const *part_images;
    uint32_t *part_nodes; /* for each of its frames: the same in `tree`, or 0 */
    GArray *path;         /* uint32_t */
};

RawStacks *raw_stacks_new(Profile *profile, Sites *sites, bool with_functions) {
    profile->stacks = g_new0(Stacks, 1);
    profile->stacks->frames = g_ptr_array_ref(sites->frames);
    profile->stacks->nodes = g_array_new(FALSE, TRUE, sizeof(StackNode));
    profile->stacks->counts = g_array_new(FALSE, FALSE, sizeof(StackCount));
    RawStacks *raw = g_new(RawStacks, 1);
    *raw = (RawStacks){.profile = profile,
                       .tree = stack_tree_new(),
                       .sites = sites,
                       .with_functions = with_functions,
                       .node_sites = g_ptr_array_new(),
                       .path = g_array_new(FALSE, FALSE, sizeof(uint32_t))};
    return raw;
}

void raw_stacks_free(RawStacks *raw) {
    if (!raw)
        return;
    g_free(raw->part_nodes);
    stack_tree_free(raw->tree);
    g_ptr_array_unref(raw->node_sites);
    offset_sums_clear(&raw->offset_sums);
    g_array_unref(raw->path);
    g_free(raw);
}

static bool was_archived_without_stacks(const HistoryPart *part) {
    g_auto(GStrv) flags = g_strsplit(part->limits ? part->limits->rows : "", "\n", -1);
    return g_strv_contains((const char *const *)flags, LIMIT_NO_STACKS);
}

bool raw_stacks_begin_part(RawStacks *raw, PartSelection *selection, GError **error) {
    GError *failure = NULL;
    g_clear_pointer(&raw->part_nodes, g_free);
    raw->profile->stacks->some_damaged |= !part_selection_read_stacks(selection, &failure);
    raw->profile->stacks->some_not_archived |= was_archived_without_stacks(selection->part);
    raw->part_images = selection->images;
    if (!(raw->part_tree = selection->stacks))
        return history_tolerate(failure, raw->profile->warnings, error);
    raw->part_nodes = g_new0(uint32_t, (size_t)selection->manifest->n_frames + 1);
    return true;
}

static Site *site_of_node(const RawStacks *raw, uint32_t node) {
    return raw->node_sites->pdata[node - 1];
}

static uint32_t add_node(RawStacks *raw, Image *image, uint64_t offset, uint32_t caller) {
    uint32_t node = stack_tree_add(raw->tree, &(Frame){offset, image->number, caller});
    if (node > raw->node_sites->len)
        g_ptr_array_add(raw->node_sites, sites_add(raw->sites, image, offset));
    return node;
}

/* Leaves in `path` the frames from `number` outwards that have no entry in `done`, and returns the
 * entry of the first that has one. No recursion, since a damaged tree may be of any depth. */
static uint32_t walk_out(const StackTree *tree, uint32_t number, const uint32_t *done,
                         GArray *path) {
    g_array_set_size(path, 0);
    for (; number && !done[number]; number = stack_tree_frame(tree, number)->caller)
        g_array_append_val(path, number);
    return done[number];
}

static uint32_t merge_part_frame(RawStacks *raw, uint32_t innermost) {
    uint32_t node = walk_out(raw->part_tree, innermost, raw->part_nodes, raw->path);
    for (guint i = raw->path->len; i-- > 0;) {
        uint32_t number = g_array_index(raw->path, uint32_t, i);
        const Frame *frame = stack_tree_frame(raw->part_tree, number);
        if (!frame_is_function(frame)) {
            node = add_node(raw, raw->part_images[frame->image], frame->offset, node);
        } else if (raw->with_functions) {
            uint64_t offset;
            Image *image = runtime_functions_locate(raw->profile, raw->part_tree, frame, &offset);
            node = add_node(raw, image, offset, node);
        }
        raw->part_nodes[number] = node;
    }
    return node;
}

void raw_stacks_add(RawStacks *raw, Image *image, Cell cell, uint32_t caller, bool stacks_were_on) {
    bool absent = caller ? !raw->part_tree : !stacks_were_on;
    uint32_t node =
        add_node(raw, image, cell.offset, caller && !absent ? merge_part_frame(raw, caller) : 0);
    site_of_node(raw, node)->is_leaf = true;
    cell.offset = (uint64_t)node << 1 | (absent ? ABSENT_BIT : 0);
    offset_sums_add(&raw->offset_sums, &cell);
}

/* In `named`, a frame's offset is the number of a NamedFrame. */
static uint32_t merge_named(RawStacks *raw, uint32_t innermost, StackTree *named, uint32_t *done) {
    uint32_t node = walk_out(raw->tree, innermost, done, raw->path);
    for (guint i = raw->path->len; i-- > 0;) {
        uint32_t number = g_array_index(raw->path, uint32_t, i);
        const Site *site = site_of_node(raw, number);
        uint32_t caller = stack_tree_frame(raw->tree, number)->caller;
        bool is_hidden = caller && site_is_code_of(raw->sites, site, site_of_node(raw, caller));
        for (uint32_t k = 0; !is_hidden && k < site->n_frames; k++) {
            const NamedFrame *frame = site_frame(raw->sites, site, k);
            node = stack_tree_add(named, &(Frame){.offset = frame->number, .caller = node});
        }
        done[number] = node;
    }
    return node;
}

static bool is_label(const Image *image, const char *label) {
    return image && image->kind == IMAGE_LABEL && g_strcmp0(image->path, label) == 0;
}

static void count_incomplete(Stacks *stacks) {
    g_autofree const Image **roots = g_new0(const Image *, stacks->nodes->len);
    g_autofree bool *has_gap = g_new0(bool, stacks->nodes->len);
    for (uint32_t i = 1; i < stacks->nodes->len; i++) {
        const StackNode *node = stacks_node(stacks, i);
        const Image *image = node->frame->place.image;
        roots[i] = node->caller ? roots[node->caller] : image;
        has_gap[i] = has_gap[node->caller] || is_label(image, STACK_GAP);
    }
    for (guint i = 0; i < stacks->counts->len; i++) {
        const StackCount *count = stacks_count(stacks, i);
        const Image *root = roots[count->node];
        stacks->cut += is_label(root, STACK_CUT) ? count->amount.samples : 0;
        stacks->failed += is_label(root, STACK_FAILED) ? count->amount.samples : 0;
        stacks->with_gap += has_gap[count->node] ? count->amount.samples : 0;
    }
}

uint64_t raw_stacks_memory_bytes(const RawStacks *raw) {
    return (uint64_t)stack_tree_size(raw->tree) * NODE_BYTES +
           (uint64_t)raw->sites->all->len * SITE_BYTES + raw->offset_sums.n_cells * CELL_BYTES;
}

/* Inlined functions make many nodes of one. */
bool raw_stacks_finish(RawStacks *raw, uint64_t disk_bytes, GError **error) {
    Stacks *stacks = raw->profile->stacks;
    g_autoptr(StackTree) named = stack_tree_new();
    g_autofree uint32_t *done = g_new0(uint32_t, (size_t)stack_tree_size(raw->tree) + 1);
    /* The place of a wait only selects it. Its caller is its whole stack; see wait_record.h. */
    bool is_of_waits = raw->profile->coverage.flags & SLICE_WAITS;
    OffsetSums sums = {0};
    offset_sums_sort(&raw->offset_sums);
    for (size_t i = 0; i < raw->offset_sums.n_cells; i++) {
        Cell cell = raw->offset_sums.cells[i];
        uint32_t leaf = (uint32_t)(cell.offset >> 1);
        if (!site_of_node(raw, leaf)->selected)
            continue;
        stacks->absent += cell.offset & ABSENT_BIT ? cell.amount.samples : 0;
        uint32_t caller = stack_tree_frame(raw->tree, leaf)->caller;
        cell.offset = merge_named(raw, is_of_waits && caller ? caller : leaf, named, done);
        offset_sums_add(&sums, &cell);
        if (!read_memory_check(READ_STACKS_MEMORY_BYTES,
                               (uint64_t)stack_tree_size(named) * NAMED_NODE_BYTES, disk_bytes,
                               error)) {
            g_prefix_error(error, "the selection's stacks ");
            offset_sums_clear(&sums);
            return false;
        }
    }

    g_array_set_size(stacks->nodes, 1);
    for (uint32_t number = 1; number <= stack_tree_size(named); number++) {
        const Frame *frame = stack_tree_frame(named, number);
        StackNode node = {stacks->frames->pdata[frame->offset], frame->caller};
        Image *image = raw->profile->catalog.images->pdata[node.frame->place.image->number];
        image->in_stacks = true;
        g_array_append_val(stacks->nodes, node);
    }
    offset_sums_sort(&sums);
    for (size_t i = 0; i < sums.n_cells; i++) {
        const Cell *cell = &sums.cells[i];
        StackCount count = {raw->profile->origins->pdata[cell->origin], (uint32_t)cell->offset,
                            cell->event, cell->amount};
        g_array_append_val(stacks->counts, count);
    }
    offset_sums_clear(&sums);
    count_incomplete(stacks);
    return true;
}
