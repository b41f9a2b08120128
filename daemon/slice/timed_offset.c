#include "daemon/slice/timed_offset.h"

/* Codes below FINE_TICKS are fine ticks, and the rest are coarse ones. The last of each kind stands
 * for all later times too. */
#define FINE_TICKS 61440
#define COARSE_TICKS 4096
#define FINE_TICK_MIN_NS NS_PER_MS
#define COARSE_TICK_MIN_NS (250 * NS_PER_MS)

static uint64_t n_ticks(Timing timing) {
    return timing == TIMED_FINELY ? FINE_TICKS : COARSE_TICKS;
}

/* A slice may close a little late. */
static uint64_t tick_ns(const OpenSlice *slice, Timing timing) {
    return MAX(slice->longest_ns / (n_ticks(timing) - n_ticks(timing) / 64),
               timing == TIMED_FINELY ? FINE_TICK_MIN_NS : COARSE_TICK_MIN_NS);
}

uint64_t timed_offset_make(const OpenSlice *slice, uint64_t offset, uint64_t time_ns,
                           Timing timing) {
    uint64_t tick = (time_ns - MIN(slice->start_ns, time_ns)) / tick_ns(slice, timing);
    uint64_t code = MIN(tick, n_ticks(timing) - 1) + (timing == TIMED_FINELY ? 0 : FINE_TICKS);
    return timed_offset_plain(offset) + code * TIMED_OFFSET_LIMIT;
}

TimeSpan timed_offset_span(const OpenSlice *slice, uint64_t timed) {
    uint64_t code = timed / TIMED_OFFSET_LIMIT, tick = code % FINE_TICKS;
    Timing timing = code < FINE_TICKS ? TIMED_FINELY : TIMED_COARSELY;
    uint64_t first_ns = slice->start_ns + tick * tick_ns(slice, timing);
    uint64_t last_ns = tick + 1 < n_ticks(timing) ? first_ns + tick_ns(slice, timing) : UINT64_MAX;
    return (TimeSpan){first_ns, MIN(last_ns, slice->end_ns)};
}
