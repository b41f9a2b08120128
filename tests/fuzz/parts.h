/* Reads all of a part, and checks what readers rely on. */
#pragma once

#include "lib/exact/exact_counts.h"
#include "lib/format/part.h"
#include "tests/fuzz/fuzz.h"

static inline void check_group(CountGroup *group, void *data) {
    const Manifest *manifest = data;
    require(group->slice < manifest->slices->len && group->task < manifest->tasks->len);
    require(group->meter < manifest_slice(manifest, group->slice)->n_meters);
    for (size_t i = 0; i < group->n_counts; i++)
        require(group->counts[i].caller <= manifest->n_frames);
}

static inline void check_stacks(const StackTree *stacks, const Manifest *manifest) {
    require(stack_tree_size(stacks) == manifest->n_frames);
    for (uint32_t number = 1; number <= manifest->n_frames; number++) {
        const Frame *frame = stack_tree_frame(stacks, number);
        require(frame->caller < number);
        if (!frame_is_function(frame)) {
            require(frame->image < manifest->images->len);
            continue;
        }
        require(frame_function(frame) < function_table_size(stack_tree_functions(stacks)));
        const RuntimeFunction *function = stack_tree_function(stacks, frame);
        require(function->language > LANGUAGE_NATIVE && function->language < N_LANGUAGES);
        require(*function->name && strlen(function->name) <= FUNCTION_TEXT_MAX_BYTES);
    }
}

static inline void check_manifest(const Manifest *manifest) {
    for (uint32_t i = 0; i < manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(manifest, i);
        require(slice->host < manifest->hosts->len);
        require(slice->first_meter + slice->n_meters <= manifest->meters->len);
        for (uint32_t m = 0; m < slice->n_meters; m++)
            require(manifest_meter(manifest, slice, m)->event);
        for (uint32_t p = 0; p < slice->n_programs; p++)
            require(manifest_program(manifest, slice, p)->meter < slice->n_meters);
        g_autoptr(GArray) counts = g_array_new(FALSE, FALSE, sizeof(ExactCount));
        exact_counts_get(slice, counts, NULL);
        for (guint c = 0; c < counts->len; c++) {
            const ExactValue *value = &g_array_index(counts, ExactCount, c).value;
            require(value->running_us <= value->enabled_us);
            require(value->uncounted_us <= value->enabled_us - value->running_us);
        }
    }
}

/* Whether all of it is sound. */
static inline bool read_part(Part *part) {
    g_autoptr(Manifest) manifest = part_read_manifest(part, NULL);
    if (!manifest)
        return false;
    check_manifest(manifest);
    g_autoptr(StackTree) stacks = part_read_stacks(part, manifest, NULL);
    if (stacks)
        check_stacks(stacks, manifest);
    bool sound = stacks != NULL;
    for (uint32_t i = 0; i < manifest->images->len; i++)
        sound &= part_read_counts(part, manifest, i, check_group, manifest, NULL);
    return sound;
}
