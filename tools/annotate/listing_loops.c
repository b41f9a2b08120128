/* The loops of a listing: their list, and the bars beside their code. */
#include <inttypes.h>

#include "tools/annotate/listing.h"
#include "tools/report/report.h"

#define MOST_BARS 8

typedef struct {
    const Loop *loop;
    Amount amounts[]; /* own, for each event; then with the loops within it */
} LoopCounts;

static int compare_loops(const void *a, const void *b) {
    return loop_compare((*(LoopCounts *const *)a)->loop, (*(LoopCounts *const *)b)->loop);
}

static GPtrArray *count_loops(const Subject *subject, const GPtrArray *rows, size_t n_events) {
    GPtrArray *all = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) by_loop = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < rows->len; i++) {
        const Row *row = rows->pdata[i];
        const Loop *own = row->place.has_address ? subject_loop(subject, row->place.address) : NULL;
        for (const Loop *loop = own; loop; loop = loop->parent) {
            LoopCounts *counts = g_hash_table_lookup(by_loop, loop);
            if (!counts) {
                counts = g_malloc0(sizeof *counts + 2 * n_events * sizeof(Amount));
                counts->loop = loop;
                g_hash_table_insert(by_loop, (Loop *)loop, counts);
                g_ptr_array_add(all, counts);
            }
            if (loop == own)
                amounts_add(counts->amounts, row->amounts, n_events);
            amounts_add(counts->amounts + n_events, row->amounts, n_events);
        }
    }
    g_ptr_array_sort(all, compare_loops);
    return all;
}

static void write_loop(const Listing *listing, const LoopCounts *counts) {
    guint n_events = listing->profile->events->len;
    g_autofree char *name = report_describe_loop(counts->loop);
    g_autoptr(GString) shares = g_string_new(NULL);
    for (guint e = 0; e < n_events; e++) {
        const Event *event = profile_event(listing->profile, e);
        g_string_append_printf(
            shares, "%s %.1f%% in all, %.1f%% its own%s%s", e ? ";" : ":",
            percent_of(counts->amounts[n_events + e].count, event->selected.count),
            percent_of(counts->amounts[e].count, event->selected.count), n_events > 1 ? " of " : "",
            n_events > 1 ? event->name : "");
    }
    listing_line(listing, NULL, "%*sloop %s%s", 2 * ((int)counts->loop->depth - 1), "", name,
                 shares->str);
}

GPtrArray *listing_write_loops(const Listing *listing, const Subject *subject,
                               const GPtrArray *rows, const char *file) {
    g_autoptr(GPtrArray) all = count_loops(subject, rows, listing->profile->events->len);
    GPtrArray *loops = g_ptr_array_new();
    for (guint i = 0; i < all->len; i++) {
        const LoopCounts *counts = all->pdata[i];
        if (file && counts->loop->file != file)
            continue;
        write_loop(listing, counts);
        g_ptr_array_add(loops, (Loop *)counts->loop);
    }
    return loops;
}

char *listing_bars(uint32_t depth, uint32_t deepest) {
    char *bars = g_strnfill(deepest ? MIN(deepest, MOST_BARS) + 1 : 0, ' ');
    return memset(bars, '|', MIN(MIN(depth, deepest), MOST_BARS));
}
