/* The selected samples' call stacks, as one tree of named frames.
 *
 * Frames are told apart by image, by function and by whether they are inlined; also by line and
 * by address if the query has those keys. The query's other keys tell counts apart. Each selected
 * sample is in exactly one count. One that has no stack is a stack of its leaf alone, and a stack
 * that did not reach its root starts with a label, STACK_CUT or STACK_FAILED.
 *
 * A function of a runtime is a frame in the image of its language. Generated code that has no name
 * of its own gets no frame beneath such a function, since it is that function's code. Apart from
 * that, the innermost frame that is not inlined is where a flat profile has the sample. */
#pragma once

#include "lib/query/profile.h"

typedef struct {
    Place place;      /* always has its image; in a caller, the line and address are the call's */
    uint32_t inlined; /* into its caller, whose address it shares; its function has no address */
    uint32_t number;  /* in Stacks.frames */
    uint32_t start_line; /* of its function, if the query has lines and addresses; 0 if unknown */
} NamedFrame;

/* A path from a root. Node 0 stands for no frame, and a node's number is above its caller's. */
typedef struct {
    const NamedFrame *frame;
    uint32_t caller;
} StackNode;

typedef struct {
    const Origin *origin;
    uint32_t node; /* the innermost */
    uint32_t event;
    Amount amount;
} StackCount;

struct Stacks {
    GPtrArray *frames; /* NamedFrame *; with --symbol, some may be in no node */
    GArray *nodes;     /* StackNode */
    GArray *counts;    /* StackCount, by node; one for a node, origin and event */

    /* Of the selected samples. */
    uint64_t cut, failed, with_gap;
    uint64_t absent; /* taken while stacks were off, or their stacks are damaged */

    /* Of the parts that were read. */
    bool some_damaged, some_not_archived;
};

static inline const StackNode *stacks_node(const Stacks *stacks, uint32_t number) {
    return &g_array_index(stacks->nodes, StackNode, number);
}

static inline const StackCount *stacks_count(const Stacks *stacks, size_t index) {
    return &g_array_index(stacks->counts, StackCount, index);
}

/* const StackCount *, with those of one origin together. */
GPtrArray *stacks_counts_by_origin(const Stacks *stacks);

/* A name for where there is no room for the image: the function's label, else "[libc.so.6]", a
 * label, or UNKNOWN_NAME. As users' programs gave it. */
char *place_name(const Place *place);
