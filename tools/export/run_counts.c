#include "tools/export/run_counts.h"

#include "tools/analysis/instructions.h"

#define USUAL_INSTRUCTION_BYTES 4

bool run_counts_have_blocks(const OneImage *image) {
    return image->subject->code && instructions_have_flow(image->subject->code, NULL);
}

/* For each instruction, and for the end, whether a block starts there. */
static bool *find_block_starts(const Instructions *instructions) {
    guint n = instructions->all->len;
    bool *starts = g_new0(bool, (size_t)n + 1);
    for (guint i = 0; i < n; i++) {
        const Instruction *at = instruction_at(instructions, i);
        int target = instruction_jumps(at) ? instructions_find(instructions, at->target) : -1;
        if (target >= 0)
            starts[target] = true;
        starts[i + 1] |= at->flow != FLOW_NEXT && at->flow != FLOW_PADDING && at->flow != FLOW_CALL;
    }
    starts[n] = true;
    return starts;
}

/* Padding has the line of whatever precedes it, so it is given no runs. */
static void spread_over_blocks(const Instructions *instructions, RunCount *counts) {
    g_autofree bool *starts = find_block_starts(instructions);
    double sum = 0;
    for (guint i = 0, first = 0, n_working = 0; i < instructions->all->len; i++) {
        sum += counts[i].runs;
        n_working += instruction_at(instructions, i)->flow != FLOW_PADDING;
        if (!starts[i + 1])
            continue;
        for (; first <= i; first++) {
            bool is_padding = instruction_at(instructions, first)->flow == FLOW_PADDING;
            counts[first].runs = is_padding ? 0 : sum / MAX(n_working, 1);
        }
        sum = n_working = 0;
    }
}

GArray *run_counts_estimate(const OneImage *image, const Routine *routine) {
    g_autoptr(Instructions) instructions = instructions_new();
    if (run_counts_have_blocks(image))
        instructions_decode(instructions, image->subject->code, routine->function->address,
                            routine->function->size, false);
    GArray *counts = g_array_new(FALSE, FALSE, sizeof(RunCount));
    for (guint i = 0; i < instructions->all->len; i++) {
        const Instruction *at = instruction_at(instructions, i);
        RunCount count = {.address = at->address,
                          .callee = at->flow == FLOW_CALL ? at->target : 0,
                          .size = at->size};
        g_array_append_val(counts, count);
    }
    for (guint i = 0; i < routine->rows->len; i++) {
        const Row *row = routine->rows->pdata[i];
        if (!row->place.has_address)
            continue;
        int index = instructions_find(instructions, row->place.address);
        if (index < 0) {
            RunCount alone = {.address = row->place.address, .size = USUAL_INSTRUCTION_BYTES};
            index = (int)g_array_append_val(counts, alone)->len - 1;
        }
        g_array_index(counts, RunCount, index).samples += row->amounts[0].samples;
        g_array_index(counts, RunCount, index).runs += one_image_weight(image, row);
    }
    spread_over_blocks(instructions, (RunCount *)counts->data);
    return counts;
}
