/* The time by which history ages. It is the wall clock, except that a leap of more than a day
 * forward is believed only once it has lasted a day, so that a clock which is wrong for a while
 * costs no history. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t now_ns;   /* at first the end of the last stored slice, or 0 */
    uint64_t read_ns; /* when that was, since boot; 0 at first */
    bool doubts;
    uint64_t doubted_ns;
} AgeClock;

/* Logs when it begins to doubt. */
int64_t age_clock_read(AgeClock *clock);
