/* An offset together with the time of its sample, for code whose name depends on when it ran. The
 * time is kept in the top 16 bits, as ticks since the slice began. */
#pragma once

#include "daemon/slice/open_slice.h"

#define TIMED_OFFSET_LIMIT (UINT64_C(1) << 48)

typedef enum {
    TIMED_FINELY,   /* to a millisecond, in slices of up to a minute */
    TIMED_COARSELY, /* to a quarter of a second, so that stacks can still share their frames */
} Timing;

/* The sample was taken at one of these times or between them. */
typedef struct {
    uint64_t first_ns, last_ns;
} TimeSpan;

/* `offset` is taken modulo the limit. */
uint64_t timed_offset_make(const OpenSlice *slice, uint64_t offset, uint64_t time_ns,
                           Timing timing);
TimeSpan timed_offset_span(const OpenSlice *slice, uint64_t timed);

static inline uint64_t timed_offset_plain(uint64_t timed) {
    return timed % TIMED_OFFSET_LIMIT;
}
