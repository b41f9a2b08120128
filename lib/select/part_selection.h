/* What a selection keeps of one part. Queries, archiving and push read counts through this. It asks
 * the filters once about each slice, event, task and image, and then visits only the selected
 * counts. It notes which tasks and images those counts use, from which shown_paths.h tells what may
 * be shown. */
#pragma once

#include "lib/select/history.h"
#include "lib/select/subset.h"
#include "lib/select/symbol_verdicts.h"

#define REMEMBERED_CPUS 4096

typedef struct {
    const HistoryPart *part;
    const Manifest *manifest; /* of the layer that is read */
    Filter *const *filters;   /* indexed by Selector */

    /* For each of the manifest's. A meter is selected only in a selected slice, and an image only
     * if it can have selected samples. */
    bool *slices, *meters, *tasks, *keeps_image;
    Image **images; /* the catalog's, whether selected or not */
    bool has_slices, has_tasks;
    bool keeps_all_groups; /* no slice, meter, task, CPU or function is left out */
    bool has_functions;    /* a selected task may have a runtime's functions in its stacks */

    SymbolVerdicts *symbols;    /* the caller may set this, to select counts by symbol too */
    const SubsetWeight *subset; /* and this, to visit only a subset of them */
    StackTree *stacks;          /* NULL until they are read */

    Frame *functions; /* as part_functions_find() gives them, once they are read; or NULL */

    /* What the counts that were visited use. After part_selection_read_stacks(), the images of
     * their callers too. */
    bool *used_tasks, *used_images;
    uint64_t function_task_samples; /* those of the tasks that may have functions */

    /* Private. */
    SymbolVerdicts *native_functions;
    int8_t *function_verdicts; /* for each function of `stacks`; 0 until it is asked */
    bool *used_frames;
    GHashTable *used_programs; /* once they are needed */
    int8_t cpu_verdicts[REMEMBERED_CPUS];
} PartSelection;

/* `manifest` is the part's or that of another of its layers, and `wanted` is for its slices. Adds
 * all its images to the catalog. The filters learn its names, so this also serves as their survey.
 */
PartSelection *part_selection_new(const HistoryPart *part, const Manifest *manifest,
                                  const bool *wanted, Catalog *catalog, Filter *const *filters);
void part_selection_free(PartSelection *selection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PartSelection, part_selection_free)

/* Turns a folded part to its layer of stacks, and reads that manifest, whose slices, meters and
 * tasks are checked to be as many as those of `part->manifest`. */
Manifest *part_read_stacks_layer(const HistoryPart *part, GError **error);
bool part_selection_read_stacks(PartSelection *selection, GError **error);
/* Call this before visiting if SELECT_FUNCTION is used, or to have `functions`. It reads the stacks
 * if `has_functions`. `natives` are that filter's verdicts, or NULL if it is not used; the filter
 * must have met all names. */
bool part_selection_read_functions(PartSelection *selection, SymbolVerdicts *natives,
                                   GError **error);

/* The frame of the innermost function among the count's callers, or NULL. */
static inline const Frame *part_selection_function(const PartSelection *selection,
                                                   const Count *count) {
    const Frame *frame = selection->functions ? &selection->functions[count->caller] : NULL;
    return frame && frame_is_function(frame) ? frame : NULL;
}

void part_selection_drop_task(PartSelection *selection, uint32_t task);

/* Visit the selected counts of one of the manifest's images, if it is kept. A group's counts need
 * not follow those of the group before it. Threads may visit different images at once, unless there
 * are `symbols`, `stacks`, or a filter of CPUs or functions. */
bool part_selection_visit(PartSelection *selection, uint32_t image, CountVisitor *visit, void *data,
                          GError **error);
bool part_selection_visit_batches(PartSelection *selection, uint32_t image,
                                  CountBatchVisitor *visit, void *data, GError **error);

/* The index of the group's meter in the manifest. */
static inline uint32_t group_meter(const Manifest *manifest, const CountGroup *group) {
    return manifest_slice(manifest, group->slice)->first_meter + group->meter;
}
