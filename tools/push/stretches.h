/* Sets of slices, as GArrays of stretches. A slice is known by its run and its sequence number;
 * times only describe it. Strings are interned, so equal ones are equal pointers. */
#pragma once

#include "lib/select/history.h"

/* Consecutive slices of one run of the daemon. */
typedef struct {
    const char *run;  /* in hex */
    const char *host; /* printable */
    const char *note; /* may be empty; stretches with different notes stay apart */
    uint64_t first, last;
    Span span;
} Stretch;

Stretch stretch_of_slice(const Manifest *manifest, const Slice *slice);

GArray *stretches_new(void);

static inline Stretch *stretches_at(const GArray *set, size_t index) {
    return &g_array_index(set, Stretch, index);
}

/* Lengthens a stretch that this one continues, or else appends it. */
void stretches_add(GArray *set, const Stretch *stretch);
void stretches_add_all(GArray *set, const GArray *more);
/* What is left of a stretch starts or ends at the time of what was cut from it. */
void stretches_remove(GArray *set, const Stretch *cut);
void stretches_remove_all(GArray *set, const GArray *cuts);
/* A new set: the slices of `set` that are not in `cuts`. */
GArray *stretches_without(const GArray *set, const GArray *cuts);
