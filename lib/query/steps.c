#include "lib/query/steps.h"

#define TICK_NS (10 * NS_PER_MS)
#define MOST_TICKS (NS_PER_HOUR / TICK_NS)

struct StepChooser {
    Span span;
    GHashTable *lengths; /* twice a length in ticks, plus 1 if aligned -> how many slices */
    uint64_t ticks;      /* the sum of those lengths */
    uint64_t bucket_ns;  /* the width of the widest folded bucket */
};

StepChooser *step_chooser_new(void) {
    StepChooser *chooser = g_new(StepChooser, 1);
    *chooser = (StepChooser){.span = SPAN_EMPTY, .lengths = g_hash_table_new(NULL, NULL)};
    return chooser;
}

void step_chooser_free(StepChooser *chooser) {
    g_hash_table_unref(chooser->lengths);
    g_free(chooser);
}

void step_chooser_add(StepChooser *chooser, const Slice *slice, FoldLevel folding) {
    span_widen(&chooser->span, slice_span(slice));
    if (slice_is_bucket(slice)) {
        uint64_t width_ns = slice->flags & (SLICE_NO_OFFSETS | SLICE_THINNED) ? NS_PER_MINUTE
                            : folding == FOLDING_DAILY                        ? NS_PER_DAY
                                                                              : NS_PER_HOUR;
        chooser->bucket_ns = MAX(chooser->bucket_ns, width_ns);
        return;
    }
    /* Slices close a little late, so lengths are rounded: long ones to 100 ms. */
    uint64_t unit = slice->duration_ns < 2 * NS_PER_SECOND ? 1 : 10;
    uint64_t ticks = (slice->duration_ns / (TICK_NS / 2) + unit) / (2 * unit) * unit;
    ticks = MIN(ticks, MOST_TICKS);
    /* A whole slice starts on a multiple of its length. Two that were cut may be equal by chance.
     */
    bool is_aligned =
        ticks && (uint64_t)slice->start_ns % (ticks * TICK_NS) <= ticks * TICK_NS / 200;
    void *key = GSIZE_TO_POINTER(2 * ticks + is_aligned);
    size_t n = GPOINTER_TO_SIZE(g_hash_table_lookup(chooser->lengths, key));
    g_hash_table_insert(chooser->lengths, key, GSIZE_TO_POINTER(n + 1));
    chooser->ticks += ticks;
}

static uint64_t round_up(uint64_t ns, uint64_t unit_ns) {
    return (MIN(ns, (uint64_t)INT64_MAX) + unit_ns - 1) / unit_ns * unit_ns;
}

static uint64_t round_width_ns(uint64_t least_ns) {
    static const uint32_t tenths[] = {1,     2,     5,     10,     20,     50,    100,
                                      200,   300,   600,   1200,   3000,   6000,  12000,
                                      18000, 36000, 72000, 108000, 216000, 432000};
    for (size_t i = 0; i < G_N_ELEMENTS(tenths); i++)
        if (tenths[i] * (NS_PER_SECOND / 10) >= least_ns)
            return tenths[i] * (NS_PER_SECOND / 10);
    return round_up(least_ns, NS_PER_DAY);
}

/* The configured length is not stored. A dump cuts a slice short and a stall makes one long, so it
 * is taken to be the longest that fills a tenth of the time. Cut slices give only a bound. */
static uint64_t slice_length_ns(const StepChooser *chooser) {
    uint64_t longest_ns = 1;
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, chooser->lengths);
    for (void *key, *value; g_hash_table_iter_next(&iter, &key, &value);) {
        uint64_t ticks = GPOINTER_TO_SIZE(key) / 2, n = GPOINTER_TO_SIZE(value);
        bool are_whole = n > 1 && GPOINTER_TO_SIZE(key) % 2;
        uint64_t length_ns = are_whole ? ticks * TICK_NS : round_width_ns(ticks * TICK_NS * 4 / 5);
        if (10 * n * ticks >= chooser->ticks)
            longest_ns = MAX(longest_ns, length_ns);
    }
    return longest_ns;
}

uint64_t step_round_width(Span span) {
    return round_width_ns(MAX(span_ns(span) / (MOST_ROUND_STEPS - 1), NS_PER_SECOND));
}

uint64_t step_chooser_pick(const StepChooser *chooser, uint64_t asked_ns) {
    uint64_t unit_ns = MAX(slice_length_ns(chooser), chooser->bucket_ns);
    return round_up(asked_ns ?: step_round_width(chooser->span), unit_ns);
}
