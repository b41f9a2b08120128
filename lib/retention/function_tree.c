#include "lib/retention/function_tree.h"

#include "lib/retention/function_starts.h"

#define IS_RARE (1U << 31) /* marks a frame's number: all that it called is rare too */

struct FunctionTree {
    Manifest *folded;
    Starts *starts; /* NULL once pruned */
    uint32_t rare_image;

    StackTree *frames;
    GArray *samples; /* uint64_t: a frame's own, and once pruned those of all that it called too */

    /* Of the part that was added last. */
    uint32_t *numbers; /* for each of its frames; NULL if they are damaged */
    uint32_t counted_image;
};

FunctionTree *function_tree_new(int store_fd, Manifest *folded) {
    FunctionTree *tree = g_new(FunctionTree, 1);
    *tree = (FunctionTree){
        .folded = folded,
        .starts = starts_new(store_fd),
        .rare_image = NO_IMAGE,
        .frames = stack_tree_new(),
        .samples = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(uint64_t)), 1),
    };
    return tree;
}

void function_tree_free(FunctionTree *tree) {
    if (!tree)
        return;
    starts_free(tree->starts);
    stack_tree_free(tree->frames);
    g_array_unref(tree->samples);
    g_free(tree->numbers);
    g_free(tree);
}

uint32_t function_tree_size(const FunctionTree *tree) {
    return stack_tree_size(tree->frames);
}

static uint32_t add_capped(uint32_t samples, uint64_t more) {
    return samples + (uint32_t)MIN(more, UINT32_MAX - samples);
}

static void weigh_group(CountGroup *group, void *data) {
    uint32_t *samples = data;
    for (const Count *count = group->counts; count < group->counts + group->n_counts; count++)
        samples[count->caller] = add_capped(samples[count->caller], count->samples);
}

/* Fills in the samples in and under each frame, and returns the fewest to keep. Counts that
 * cannot be read are reported when they are copied. */
static uint64_t weigh(Part *part, const Manifest *manifest, const StackTree *raw, uint32_t *samples,
                      uint32_t most) {
    for (uint32_t i = 0; manifest->n_frames > 0 && i < manifest->images->len; i++)
        part_read_counts(part, manifest, i, weigh_group, samples, NULL);
    Ranking ranking = {0};
    for (uint32_t number = manifest->n_frames; number > 0; number--) {
        uint32_t caller = stack_tree_frame(raw, number)->caller;
        samples[caller] = add_capped(samples[caller], samples[number]);
        ranking_add(&ranking, samples[number]);
    }
    return ranking_least(&ranking, most);
}

/* For each frame, how far it lies into its function. Until then the array chains each image's
 * frames. Fills in the tree's index for each image that has any. */
static uint32_t *round_frames(FunctionTree *tree, const StackTree *raw, const Manifest *manifest,
                              uint32_t *images) {
    g_autofree uint32_t *latest = g_new0(uint32_t, manifest->images->len + 1);
    uint32_t *distances = g_new0(uint32_t, (size_t)manifest->n_frames + 1);
    for (uint32_t number = 1; number <= manifest->n_frames; number++) {
        uint32_t image = stack_tree_frame(raw, number)->image;
        if (image == FRAME_FUNCTION)
            continue;
        distances[number] = latest[image];
        latest[image] = number;
    }
    for (uint32_t i = 0; i < manifest->images->len; i++) {
        if (!latest[i])
            continue;
        const ImageEntry *image = manifest_image(manifest, i);
        images[i] = manifest_copy_image(tree->folded, image);
        starts_choose_image(tree->starts, image);
        for (uint32_t number = latest[i], earlier; number; number = earlier) {
            earlier = distances[number];
            distances[number] =
                starts_distance(tree->starts, stack_tree_frame(raw, number)->offset);
        }
    }
    return distances;
}

static Frame round_function(FunctionTree *tree, const StackTree *raw, const Frame *frame) {
    Frame whole = frame_of_function(frame_function(frame), 0, false);
    return stack_tree_adopt(tree->frames, raw, &whole);
}

bool function_tree_add(FunctionTree *tree, Part *part, const Manifest *manifest, uint32_t most_new,
                       GPtrArray *warnings, GError **error) {
    tree->counted_image = NO_IMAGE;
    GError *problem = NULL;
    g_autoptr(StackTree) raw = part_read_stacks(part, manifest, &problem);
    if (!raw)
        return damage_tolerate(problem, warnings, error);
    g_autofree uint32_t *samples = g_new0(uint32_t, (size_t)manifest->n_frames + 1);
    uint64_t least = weigh(part, manifest, raw, samples, most_new);
    g_autofree uint32_t *images = g_new0(uint32_t, manifest->images->len + 1);
    /* The array is reused: each distance is replaced by the frame's number. */
    uint32_t *numbers = tree->numbers = round_frames(tree, raw, manifest, images);
    for (uint32_t i = 1; i <= manifest->n_frames; i++) {
        const Frame *frame = stack_tree_frame(raw, i);
        Frame own = frame_is_function(frame)
                        ? round_function(tree, raw, frame)
                        : (Frame){frame->offset - numbers[i], images[frame->image], 0};
        own.caller = numbers[frame->caller];
        numbers[i] = own.caller & IS_RARE  ? own.caller
                     : samples[i] >= least ? stack_tree_add(tree->frames, &own)
                                           : stack_tree_find(tree->frames, &own);
        if (numbers[i] == 0) {
            own = rare_frame(tree->folded, &tree->rare_image, own.caller);
            numbers[i] = stack_tree_add(tree->frames, &own) | IS_RARE;
        }
    }
    g_array_set_size(tree->samples, function_tree_size(tree) + 1);
    return true;
}

void function_tree_count(FunctionTree *tree, uint32_t image, CountGroup *group) {
    if (image != tree->counted_image)
        starts_choose_image(tree->starts, manifest_image(tree->folded, image));
    tree->counted_image = image;
    for (Count *count = group->counts; count < group->counts + group->n_counts; count++) {
        count->offset -= starts_distance(tree->starts, count->offset);
        count->caller = tree->numbers ? tree->numbers[count->caller] & ~IS_RARE : 0;
        g_array_index(tree->samples, uint64_t, count->caller) += count->samples;
    }
}

void function_tree_end_part(FunctionTree *tree) {
    g_clear_pointer(&tree->numbers, g_free);
}

Pruning *function_tree_prune(FunctionTree *tree, uint32_t most) {
    uint64_t *samples = (void *)tree->samples->data;
    for (uint32_t i = function_tree_size(tree); tree->starts && i > 0; i--)
        samples[stack_tree_frame(tree->frames, i)->caller] += samples[i];
    g_clear_pointer(&tree->starts, starts_free);
    stack_tree_shrink(tree->frames);
    return pruning_new(tree->folded, tree->frames, samples, most);
}
