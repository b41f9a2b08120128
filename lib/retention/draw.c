#include "lib/retention/draw.h"

#include <xxhash.h>

static uint64_t fraction_of(uint64_t amount, uint64_t part, uint64_t whole) {
    return part == whole ? amount : (uint64_t)((unsigned __int128)amount * part / whole);
}

/* True `part` times in `whole`. */
static bool is_drawn(Draw *draw, uint64_t part, uint64_t whole) {
    draw->n_draws++;
    uint64_t random = XXH3_64bits_withSeed(&draw->n_draws, sizeof draw->n_draws, draw->seed);
    return (uint64_t)((unsigned __int128)random * whole >> 64) < part;
}

void draw_offer(Draw *draw, Pool *pool, CountRow row) {
    while (row.kept > 0) {
        if (pool->zone_left == 0) {
            if (pool->zones >= pool->offered || pool->zones == 0) {
                g_array_append_val(draw->rows, row);
                return;
            }
            pool->zone_left = pool->offered / pool->zones--;
            pool->offered -= pool->zone_left;
            pool->zone_row = draw->rows->len;
            CountRow first = row;
            first.samples = first.events = 0;
            first.kept = 1;
            g_array_append_val(draw->rows, first);
        }
        uint64_t kept = MIN(row.kept, pool->zone_left);
        uint64_t samples = fraction_of(row.samples, kept, row.kept);
        uint64_t events = fraction_of(row.events, samples, row.samples);
        CountRow *zone = &g_array_index(draw->rows, CountRow, pool->zone_row);
        zone->samples += samples;
        zone->events += events;
        if (zone->events ? is_drawn(draw, events, zone->events)
                         : is_drawn(draw, samples, zone->samples))
            memcpy(zone, &row, offsetof(CountRow, samples));
        pool->zone_left -= kept;
        row.kept -= kept;
        row.samples -= samples;
        row.events -= events;
    }
}
