#include "lib/select/subset.h"

#include <xxhash.h>

/* The samples are laid end to end, each as long as 1 divided by its event's weight. One point is
 * drawn in each stretch of length 1. */
struct Subset {
    const SubsetWeight *weights;
    const Manifest *manifest;
    uint64_t seed, n_drawn;
    double end;   /* of the samples so far, from the start of the stretch that `point` is in */
    double point; /* from 0 to 1 */
};

static void draw_point(Subset *subset) {
    subset->n_drawn++;
    uint64_t bits = XXH3_64bits_withSeed(&subset->n_drawn, sizeof subset->n_drawn, subset->seed);
    subset->point = (double)(bits >> 11) * 0x1p-53;
}

Subset *subset_new(const SubsetWeight *weights, const Manifest *manifest, uint32_t image) {
    const Slice *first = manifest_slice(manifest, 0);
    uint64_t seed = XXH3_64bits_withSeed(first->run, sizeof first->run, first->sequence);
    const ImageId *id = &manifest_image(manifest, image)->id;
    Subset *subset = g_new(Subset, 1);
    *subset = (Subset){.weights = weights,
                       .manifest = manifest,
                       .seed = XXH3_64bits_withSeed(id, sizeof *id, seed)};
    draw_point(subset);
    return subset;
}

void subset_free(Subset *subset) {
    g_free(subset);
}

static uint64_t weight_of(const Subset *subset, const CountGroup *group) {
    const Slice *slice = manifest_slice(subset->manifest, group->slice);
    const char *event = manifest_meter(subset->manifest, slice, group->meter)->event;
    for (const SubsetWeight *at = subset->weights; at->weight; at++)
        if (g_strcmp0(at->event, event) == 0)
            return at->weight;
    return 1;
}

/* Returns whether anything is left of the count. */
static bool take_count(Subset *subset, Count *count, uint64_t weight) {
    if (count->samples >= weight)
        return true;
    uint32_t n_points = 0;
    subset->end += (double)count->samples / (double)weight;
    for (; subset->point < subset->end; subset->end -= 1, n_points++)
        draw_point(subset);
    if (n_points == 0)
        return false;
    double excess = (double)(int64_t)count->excess / (double)count->samples;
    count->kept = (uint32_t)MIN(n_points, count_kept(count));
    count->samples = n_points * weight;
    count->excess = (uint64_t)(int64_t)CLAMP(excess * (double)count->samples, -0x1p62, 0x1p62);
    return true;
}

size_t subset_take(Subset *subset, CountGroup *groups, size_t n_groups) {
    size_t n_taken = 0;
    for (CountGroup *group = groups; group < groups + n_groups; group++) {
        uint64_t weight = weight_of(subset, group);
        size_t n = 0;
        for (Count *count = group->counts; count < group->counts + group->n_counts; count++)
            if (take_count(subset, count, weight))
                group->counts[n++] = *count;
        group->n_counts = n;
        if (n > 0)
            groups[n_taken++] = *group;
    }
    return n_taken;
}
