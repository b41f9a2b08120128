#include "lib/store/functions.h"

#include "lib/store/images.h"

#define REMEMBERED_SYMBOLS_MAX (1U << 20)

struct FunctionTree {
    int store_fd;
    Manifest *folded;
    StackTree *frames;
    GHashTable *indexes; /* ImageId -> SymbolIndex, without the names */
    size_t n_symbols;
};

/* One part's stacks. */
typedef struct {
    StackTree *frames; /* as functions, with the part's images */
    uint32_t *numbers; /* for each frame of the part, its number in `frames` */
    uint64_t *samples; /* for each of `frames`: in it, and in all that it called */
} Branches;

static void branches_clear(Branches *branches) {
    stack_tree_free(branches->frames);
    g_free(branches->numbers);
    g_free(branches->samples);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Branches, branches_clear)

FunctionTree *function_tree_new(int store_fd, Manifest *folded) {
    FunctionTree *tree = g_new(FunctionTree, 1);
    *tree = (FunctionTree){
        .store_fd = store_fd,
        .folded = folded,
        .frames = stack_tree_new(),
        .indexes = g_hash_table_new_full(image_id_hash, image_id_equal, g_free,
                                         (GDestroyNotify)symbol_index_free),
    };
    return tree;
}

void function_tree_free(FunctionTree *tree) {
    if (!tree)
        return;
    stack_tree_free(tree->frames);
    g_hash_table_unref(tree->indexes);
    g_free(tree);
}

const StackTree *function_tree_frames(const FunctionTree *tree) {
    return tree->frames;
}

/* Lasts until the next call. Has no symbols if the store has none. */
static const SymbolIndex *index_of(FunctionTree *tree, const ImageEntry *image) {
    SymbolIndex *index = g_hash_table_lookup(tree->indexes, &image->id);
    if (index)
        return index;
    if (tree->n_symbols > REMEMBERED_SYMBOLS_MAX) {
        g_hash_table_remove_all(tree->indexes);
        tree->n_symbols = 0;
    }
    if (image_kind_has_index(image->kind))
        index = store_index_load(tree->store_fd, &image->id, NULL);
    index = index ?: symbol_index_new();
    g_string_free(index->names, TRUE);
    index->names = g_string_new(NULL);
    tree->n_symbols += index->symbols->len + 32;
    g_hash_table_insert(tree->indexes, g_memdup2(&image->id, sizeof image->id), index);
    return index;
}

static uint64_t function_start(const SymbolIndex *index, uint64_t offset) {
    uint64_t address, start_address;
    const Symbol *symbol =
        symbol_index_address(index, offset, &address) ? symbol_index_find(index, address) : NULL;
    if (!symbol)
        return offset;
    uint64_t start = offset - (address - symbol->address);
    bool same_segment =
        symbol_index_address(index, start, &start_address) && start_address == symbol->address;
    return same_segment ? start : offset;
}

void function_tree_round(FunctionTree *tree, const ImageEntry *image, CountGroup *group) {
    const SymbolIndex *index = index_of(tree, image);
    for (Count *count = group->counts; count < group->counts + group->n_counts; count++)
        count->offset = function_start(index, count->offset);
}

/* Goes image by image, so that each index is loaded once. */
static uint64_t *round_frames(FunctionTree *tree, const StackTree *raw, const Manifest *manifest) {
    size_t n = stack_tree_size(raw);
    g_autofree uint32_t *latest = g_new0(uint32_t, manifest->images->len + 1);
    g_autofree uint32_t *earlier = g_new(uint32_t, n + 1);
    for (uint32_t number = 1; number <= n; number++) {
        uint32_t image = stack_tree_frame(raw, number)->image;
        earlier[number] = latest[image];
        latest[image] = number;
    }
    uint64_t *offsets = g_new0(uint64_t, n + 1);
    for (uint32_t i = 0; i < manifest->images->len; i++) {
        const SymbolIndex *index = latest[i] ? index_of(tree, manifest_image(manifest, i)) : NULL;
        for (uint32_t number = latest[i]; number; number = earlier[number])
            offsets[number] = function_start(index, stack_tree_frame(raw, number)->offset);
    }
    return offsets;
}

static bool read_branches(FunctionTree *tree, Part *part, const Manifest *manifest,
                          Branches *branches, GError **error) {
    g_autoptr(StackTree) raw = part_read_stacks(part, manifest, error);
    if (!raw)
        return false;
    g_autofree uint64_t *offsets = round_frames(tree, raw, manifest);
    for (uint32_t number = 1; number <= stack_tree_size(raw); number++) {
        const Frame *frame = stack_tree_frame(raw, number);
        Frame own = {offsets[number], frame->image, branches->numbers[frame->caller]};
        branches->numbers[number] = stack_tree_add(branches->frames, &own);
    }
    return true;
}

static void weigh_group(CountGroup *group, void *data) {
    Branches *branches = data;
    for (const Count *count = group->counts; count < group->counts + group->n_counts; count++)
        branches->samples[branches->numbers[count->caller]] += count->samples;
}

/* Counts that cannot be read are reported when they are copied. */
static void weigh(Branches *branches, Part *part, const Manifest *manifest) {
    uint32_t n = stack_tree_size(branches->frames);
    branches->samples = g_new0(uint64_t, (size_t)n + 1);
    for (uint32_t i = 0; n > 0 && i < manifest->images->len; i++)
        part_read_counts(part, manifest, i, weigh_group, branches, NULL);
    for (uint32_t number = n; number > 0; number--)
        branches->samples[stack_tree_frame(branches->frames, number)->caller] +=
            branches->samples[number];
}

/* The fewest samples with which at most `most` frames are kept. */
static uint64_t least_kept(const Branches *branches, uint32_t most) {
    for (uint64_t least = 1;; least += least / 4 + 1) {
        uint32_t kept = 0;
        for (uint32_t number = 1; number <= stack_tree_size(branches->frames); number++)
            kept += branches->samples[number] >= least;
        if (kept <= most || least > UINT64_MAX / 2)
            return least;
    }
}

/* Returns the tree's number for each frame of the branches. */
static uint32_t *graft(FunctionTree *tree, const Branches *branches, const Manifest *manifest,
                       uint64_t least) {
    size_t n = stack_tree_size(branches->frames);
    uint32_t *numbers = g_new0(uint32_t, n + 1);
    g_autofree bool *rare = g_new0(bool, n + 1);
    uint32_t rare_image = UINT32_MAX;
    for (uint32_t number = 1; number <= n; number++) {
        const Frame *frame = stack_tree_frame(branches->frames, number);
        rare[number] = rare[frame->caller] || branches->samples[number] < least;
        numbers[number] = numbers[frame->caller];
        if (rare[frame->caller])
            continue;
        if (rare[number] && rare_image == UINT32_MAX)
            rare_image = manifest_add_label(tree->folded, RARE_CALLS);
        Frame own = {0, rare_image, numbers[frame->caller]};
        if (!rare[number]) {
            const ImageEntry *image = manifest_image(manifest, frame->image);
            own.offset = frame->offset;
            own.image = manifest_add_image(tree->folded, &image->id, image->kind, NULL);
        }
        numbers[number] = stack_tree_add(tree->frames, &own);
    }
    return numbers;
}

uint32_t *function_tree_add(FunctionTree *tree, Part *part, const Manifest *manifest,
                            uint32_t most_new, GPtrArray *warnings, GError **error) {
    g_auto(Branches) branches = {stack_tree_new(), g_new0(uint32_t, (size_t)manifest->n_frames + 1),
                                 NULL};
    GError *problem = NULL;
    if (!read_branches(tree, part, manifest, &branches, &problem))
        return damage_tolerate(problem, warnings, error) ? g_steal_pointer(&branches.numbers)
                                                         : NULL;
    weigh(&branches, part, manifest);
    g_autofree uint32_t *grafted =
        graft(tree, &branches, manifest, least_kept(&branches, most_new));
    for (size_t number = 1; number <= manifest->n_frames; number++)
        branches.numbers[number] = grafted[branches.numbers[number]];
    return g_steal_pointer(&branches.numbers);
}
