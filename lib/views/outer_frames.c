#include "lib/views/outer_frames.h"

#include "lib/format/waits.h"

#define MOST_OWN_PERCENT 1

typedef struct {
    uint64_t total, own, largest_callee;
    bool passes;   /* and so do all its callers */
    bool leads_on; /* to a frame of the program's own */
} Flow;

static bool is_system(const Image *image) {
    return image->kind == IMAGE_FILE && path_is_system_library(image->path ?: "");
}

static bool is_program(const Image *image) {
    return image->language || image->kind == IMAGE_JIT ||
           (image->kind == IMAGE_FILE && !is_system(image));
}

static bool passes_on(const Flow *flow, const Image *image) {
    return image->kind == IMAGE_FILE && percent_of(flow->own, flow->total) < MOST_OWN_PERCENT &&
           (is_system(image) ||
            percent_of(flow->largest_callee, flow->total) >= LEAST_PASSED_PERCENT);
}

uint64_t *outer_frames_find(const Stacks *stacks) {
    guint n = stacks->nodes->len;
    g_autofree Flow *flows = g_new0(Flow, n + 1);
    for (guint i = 0; i < stacks->counts->len; i++)
        flows[stacks_count(stacks, i)->node].own += stacks_count(stacks, i)->amount.samples;
    for (uint32_t i = n; i-- > 1;) {
        Flow *caller = &flows[stacks_node(stacks, i)->caller];
        flows[i].total += flows[i].own;
        caller->total += flows[i].total;
        caller->largest_callee = MAX(caller->largest_callee, flows[i].total);
    }
    flows[0].passes = true;
    for (uint32_t i = 1; i < n; i++) {
        const StackNode *node = stacks_node(stacks, i);
        flows[i].passes =
            flows[node->caller].passes && passes_on(&flows[i], node->frame->place.image);
    }
    uint64_t *passed = g_new0(uint64_t, n + 1);
    for (uint32_t i = n; i-- > 1;) {
        const StackNode *node = stacks_node(stacks, i);
        Flow *caller = &flows[node->caller];
        passed[i] = flows[i].passes && flows[i].leads_on ? flows[i].total : 0;
        if (flows[i].total == caller->largest_callee)
            caller->leads_on |= passed[i] || is_program(node->frame->place.image);
    }
    return passed;
}
