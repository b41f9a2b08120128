#include "kernel-interface/events/lockstep.h"

#include <glib.h>

#include "lib/base/units.h"

#define MAX_STRETCH 0.009
#define CANDIDATES 512
#define GOLDEN_FRACTION 0.6180339887498949
/* A pattern that takes more repeats than this to close has covered the work finely enough. */
#define MAX_REPEATS 64

/* Timers, the kernel's ticks, frames of video and blocks of sound. */
static const uint32_t common_rates_hz[] = {1,  2,  4,   5,   10,  20,  24,  25,  30,   40,
                                           50, 60, 100, 120, 200, 250, 300, 500, 1000, 10000};
static const uint32_t common_seconds[] = {2, 5, 10, 15, 30, 60, 300, 3600};

/* How far two periods are from keeping step: the least of q × |q × longer / shorter - p|, over
 * whole p and q. It is 0 for a simple ratio, and about 0.4 at best. The remainders of Euclid's
 * algorithm give the pairs that come nearest. */
static double distance_from_step(uint64_t a_ns, uint64_t b_ns) {
    uint64_t shorter = MIN(a_ns, b_ns), divisor = shorter, remainder = MAX(a_ns, b_ns) % shorter;
    double least = 1;
    for (uint64_t q = 1, earlier_q = 0; q <= MAX_REPEATS;) {
        least = MIN(least, (double)q * (double)remainder / (double)shorter);
        if (remainder == 0)
            break;
        uint64_t next_q = divisor / remainder * q + earlier_q, next = divisor % remainder;
        earlier_q = q;
        q = next_q;
        divisor = remainder;
        remainder = next;
    }
    return least;
}

/* A product, so that one period that keeps step spoils it, whatever the others do. */
static double merit(uint64_t interval_ns, uint64_t plain_ns) {
    double product = distance_from_step(interval_ns, plain_ns);
    for (size_t i = 0; i < G_N_ELEMENTS(common_rates_hz); i++)
        product *= distance_from_step(interval_ns, NS_PER_SECOND / common_rates_hz[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(common_seconds); i++)
        product *= distance_from_step(interval_ns, NS_PER_SECOND * common_seconds[i]);
    return product;
}

uint64_t lockstep_free_interval_ns(uint32_t rate_hz) {
    uint64_t plain_ns = (NS_PER_SECOND + rate_hz - 1) / rate_hz, best_ns = plain_ns;
    double best = 0, fraction = 0;
    for (int i = 0; i < CANDIDATES; i++) {
        /* Evenly spaced candidates would themselves keep step with the long periods. */
        fraction += GOLDEN_FRACTION;
        fraction -= fraction >= 1;
        uint64_t interval_ns = plain_ns + (uint64_t)((double)plain_ns * MAX_STRETCH * fraction);
        double value = merit(interval_ns, plain_ns);
        if (value > best) {
            best = value;
            best_ns = interval_ns;
        }
    }
    return best_ns;
}
