#include "lib/views/exact_totals.h"

#include <math.h>

#include "lib/base/hash.h"
#include "lib/query/steps.h"

#define MOST_EVENTS_SUMMED 128
#define MOST_CELLS (4 << 20) /* rows times events and ratios */
/* Two counters are read at slightly different moments. */
#define READING_SKEW_US 2000

/* One event's counts in the slice in hand, by rising CPU. */
typedef struct {
    const ExactCount *at, *end;
} EventCounts;

typedef struct {
    const Query *query;
    ExactTotals *totals;
    Filter *filters[N_SELECTORS];
    GHashTable *rows;        /* a set */
    GPtrArray *stored_names; /* of the totals' events, with their scales */
    StepChooser *steps;
    GArray *counts; /* ExactCount */
    ExactRow key;   /* of the slice in hand, but for the CPU */
    ExactRow *last_row;
    bool by_cpu, has_cpus, has_slices, has_limits, is_widened;
    Span without_cpus;
} Summing;

static guint exact_row_hash(gconstpointer data) {
    const ExactRow *row = data;
    return (g_direct_hash(row->host) * 31 + g_int64_hash(&row->time_ns)) * 4099 + (guint)row->cpu;
}

static gboolean exact_row_equal(gconstpointer left, gconstpointer right) {
    const ExactRow *a = left, *b = right;
    return a->host == b->host && a->time_ns == b->time_ns && a->cpu == b->cpu;
}

static void row_free(void *data) {
    ExactRow *row = data;
    g_array_unref(row->events);
    g_array_unref(row->ratios);
    g_free(row);
}

static ExactRow *row_for(Summing *summing, int32_t cpu) {
    ExactRow key = summing->key;
    key.cpu = summing->by_cpu ? cpu : EXACT_ALL_CPUS;
    if (summing->last_row && exact_row_equal(summing->last_row, &key))
        return summing->last_row;
    ExactRow *row = g_hash_table_lookup(summing->rows, &key);
    if (!row) {
        key.events = g_array_new(FALSE, TRUE, sizeof(EventTotal));
        key.ratios = g_array_new(FALSE, TRUE, sizeof(RatioTotal));
        row = g_memdup2(&key, sizeof key);
        g_hash_table_add(summing->rows, row);
        g_ptr_array_add(summing->totals->rows, row);
    }
    return summing->last_row = row;
}

static void *cell_at(GArray *cells, guint index) {
    if (index >= cells->len)
        g_array_set_size(cells, index + 1);
    return cells->data + (size_t)index * g_array_get_element_size(cells);
}

static guint number_of(GPtrArray *names, const char *interned) {
    guint number;
    if (g_ptr_array_find(names, interned, &number))
        return number;
    g_ptr_array_add(names, (void *)interned);
    return names->len - 1;
}

static char *name_without_scale(const char *stored) {
    return g_strndup(stored, (size_t)(strchrnul(stored, EXACT_SCALE_MARK) - stored));
}

static bool keeps_event(const Summing *summing, const char *stored) {
    g_autofree char *name = summing->filters[SELECT_EVENT] ? name_without_scale(stored) : NULL;
    return filter_keeps(summing->filters[SELECT_EVENT], name);
}

static guint number_event(Summing *summing, const char *stored) {
    ExactTotals *totals = summing->totals;
    guint event = number_of(summing->stored_names, text_set_intern(totals->strings, stored));
    if (event < totals->events->len)
        return event;
    g_autofree char *name = name_without_scale(stored);
    g_ptr_array_add(totals->events, (void *)text_set_intern(totals->strings, name));
    const char *mark = strchr(summing->stored_names->pdata[event], EXACT_SCALE_MARK);
    char *end = NULL;
    double factor = mark ? g_ascii_strtod(mark + 1, &end) : 0;
    bool is_sound = end && factor > 0 && isfinite(factor * (double)UINT64_MAX) && *end == ' ';
    g_array_append_vals(totals->scales,
                        is_sound ? &(EventScale){factor, end + 1} : &(EventScale){0}, 1);
    return event;
}

static void add_event(Summing *summing, guint event, EventCounts counts, uint64_t duration_ns) {
    for (const ExactCount *count = counts.at; count < counts.end; count++) {
        EventTotal *total = cell_at(row_for(summing, count->cpu)->events, event);
        exact_value_add(&total->value, &count->value);
        total->duration_ns += summing->by_cpu || count == counts.at ? duration_ns : 0;
    }
}

static bool cover_one_time(const ExactValue *a, const ExactValue *b) {
    uint64_t a_us = a->enabled_us - a->uncounted_us, b_us = b->enabled_us - b->uncounted_us;
    uint64_t least_us = MIN(a_us, b_us);
    return least_us > 0 && MAX(a_us, b_us) - least_us <= least_us / 100 + READING_SKEW_US;
}

static void add_ratio(Summing *summing, guint ratio, EventCounts above, EventCounts below) {
    while (above.at < above.end && below.at < below.end) {
        int order = ORDER(above.at->cpu, below.at->cpu);
        if (order == 0 && cover_one_time(&above.at->value, &below.at->value)) {
            RatioTotal *total = cell_at(row_for(summing, above.at->cpu)->ratios, ratio);
            exact_value_add(&total->paired[0], &above.at->value);
            exact_value_add(&total->paired[1], &below.at->value);
        }
        above.at += order <= 0;
        below.at += order >= 0;
    }
}

/* Leaves the selected ones in `counts`. */
static void select_counts(Summing *summing, const Slice *slice) {
    ExactCount *all = (ExactCount *)summing->counts->data;
    const char *event = NULL;
    bool is_kept = false;
    guint n = 0;
    for (guint i = 0; i < summing->counts->len; i++) {
        if (all[i].event != event)
            is_kept = keeps_event(summing, event = all[i].event);
        if (!is_kept)
            continue;
        if (all[i].cpu == EXACT_ALL_CPUS)
            span_widen(&summing->without_cpus, slice_span(slice));
        summing->has_cpus |= all[i].cpu != EXACT_ALL_CPUS;
        if (!summing->filters[SELECT_CPU] ||
            filter_keeps_number(summing->filters[SELECT_CPU], all[i].cpu))
            all[n++] = all[i];
    }
    g_array_set_size(summing->counts, n);
}

static bool add_counts(Summing *summing, const Slice *slice, GError **error) {
    ExactTotals *totals = summing->totals;
    EventCounts events[MOST_EVENTS_SUMMED] = {0};
    guint n_known = totals->events->len;
    const ExactCount *all = (const ExactCount *)summing->counts->data;
    for (guint first = 0, end = 0; first < summing->counts->len; first = end) {
        while (end < summing->counts->len && all[end].event == all[first].event)
            end++;
        guint event = number_event(summing, all[first].event);
        if (event == MOST_EVENTS_SUMMED)
            return FAIL(error, ERROR_TOO_MANY,
                        "more than %d events were counted; choose some with --event",
                        MOST_EVENTS_SUMMED);
        events[event] = (EventCounts){&all[first], &all[end]};
        add_event(summing, event, events[event], slice->duration_ns);
        if ((uint64_t)totals->rows->len * (totals->events->len + totals->ratios->len) > MOST_CELLS)
            return FAIL(error, ERROR_TOO_MANY,
                        "that makes too many rows; give a wider --step, a shorter range or fewer "
                        "keys");
    }
    if (totals->events->len > n_known)
        ratios_add(totals->ratios, (const char *const *)totals->events->pdata, totals->events->len);
    for (guint i = 0; i < totals->ratios->len; i++) {
        const Ratio *ratio = &g_array_index(totals->ratios, Ratio, i);
        add_ratio(summing, i, events[ratio->numerator], events[ratio->denominator]);
    }
    return true;
}

static bool add_slice(Summing *summing, const HistoryPart *part, const Slice *slice,
                      GError **error) {
    ExactTotals *totals = summing->totals;
    const char *host = manifest_host(part->manifest, slice->host)->name;
    if (!filter_keeps(summing->filters[SELECT_HOST], host))
        return true;
    GError *failure = NULL;
    if (!exact_counts_get(slice, g_array_set_size(summing->counts, 0), &failure)) {
        g_prefix_error(&failure, "a slice of %s ", part->store);
        return history_tolerate(failure, totals->warnings, error);
    }
    select_counts(summing, slice);
    if (summing->counts->len == 0)
        return true;
    host = text_set_intern(totals->strings, host);
    number_of(totals->hosts, host);
    span_widen(&totals->span, slice_span(slice));
    totals->duration_ns += slice->duration_ns;
    *(slice->flags & SLICE_COMMAND ? &totals->is_of_commands : &totals->is_of_machines) = true;
    summing->is_widened |=
        slice_is_bucket(slice) && (slice->start_ns < part->range.since_ns ||
                                   slice_last_start_ns(slice) >= part->range.until_ns);
    summing->key =
        (ExactRow){.host = keys_have(&summing->query->keys, KEY_HOST) ? host : NULL,
                   .time_ns = totals->step_ns ? time_floor(slice->start_ns, totals->step_ns) : 0};
    return add_counts(summing, slice, error);
}

static void show_progress(const Summing *summing, const char *stage, const HistoryPart *part) {
    if (summing->query->progress)
        summing->query->progress(stage, part->progress, summing->query->progress_data);
}

static bool add_part(const HistoryPart *part, void *data, GError **error) {
    Summing *summing = data;
    show_progress(summing, "reading", part);
    for (uint32_t i = 0; !part->is_counted && i < part->manifest->slices->len; i++)
        if (part->wanted[i] && !add_slice(summing, part, manifest_slice(part->manifest, i), error))
            return false;
    return true;
}

static bool survey_part(const HistoryPart *part, void *data, G_GNUC_UNUSED GError **error) {
    Summing *summing = data;
    show_progress(summing, "surveying", part);
    summing->has_slices = true;
    summing->has_limits |= part->limits && (*part->limits->images || *part->limits->rows);
    for (uint32_t i = 0; i < part->manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(part->manifest, i);
        if (!part->wanted[i])
            continue;
        step_chooser_add(summing->steps, slice, part_folding(part->part));
        filter_keeps(summing->filters[SELECT_HOST],
                     manifest_host(part->manifest, slice->host)->name);
        if (!summing->filters[SELECT_EVENT])
            continue;
        exact_counts_get(slice, g_array_set_size(summing->counts, 0), NULL);
        const ExactCount *counts = (const ExactCount *)summing->counts->data;
        for (guint c = 0; c < summing->counts->len; c++)
            if (c == 0 || counts[c].event != counts[c - 1].event)
                keeps_event(summing, counts[c].event);
    }
    return true;
}

static char *explain_emptiness(Summing *summing) {
    Span stored = SPAN_EMPTY;
    Selection selection = summing->query->selection;
    selection.samples = SAMPLES_BESIDE_EXACT_COUNTS;
    history_walk(&selection, survey_part, summing, &stored, NULL, NULL);
    for (Selector s = 0; summing->has_slices && s < N_SELECTORS; s++)
        if (summing->filters[s] && !filter_has_matched(summing->filters[s]))
            return filter_describe_misses(summing->filters[s]);
    if (summing->has_slices)
        return g_strdup("no exact counts match all the selectors");
    selection.samples = SAMPLES_OF_CPUS;
    history_walk(&selection, survey_part, summing, &stored, NULL, NULL);
    if (summing->has_limits)
        return g_strdup(
            "this archive has no exact counts, since those are of whole CPUs and it "
            "selects among the samples; write it with no selectors but of time and host");
    if (summing->has_slices)
        return g_strdup(
            "these slices have no exact counts: everprof 0.1.0 wrote them, or nothing was counted; "
            "`everprof report` estimates counts from their samples");
    if (span_is_empty(stored))
        return g_strdup("the store has no slices yet; `everprof dump` writes the first");
    g_autofree char *span = time_format_span(stored.from_ns, stored.to_ns, "%T");
    return g_strdup_printf("nothing is stored for that range; the store covers %s", span);
}

static bool check_cpus(Summing *summing, GError **error) {
    if (span_is_empty(summing->without_cpus) || !(summing->by_cpu || summing->filters[SELECT_CPU]))
        return true;
    g_autofree char *span =
        time_format_span(summing->without_cpus.from_ns, summing->without_cpus.to_ns, "%T");
    g_autofree char *fact = g_strdup_printf(
        "the counts of %s are sums over all CPUs, as those of a recorded command are, and of old "
        "history in a full store",
        span);
    if (summing->filters[SELECT_CPU] || !summing->has_cpus)
        return FAIL(error, ERROR_UNSUPPORTED, "%s; leave out %s, or that time", fact,
                    summing->filters[SELECT_CPU] ? "--cpu" : "--by cpu");
    g_ptr_array_add(summing->totals->notices, g_steal_pointer(&fact));
    return true;
}

static int compare_rows(const void *left, const void *right, void *data) {
    const ExactRow *a = *(ExactRow *const *)left, *b = *(ExactRow *const *)right;
    const Keys *keys = data;
    int order = 0;
    for (size_t i = 0; order == 0 && i < keys->n; i++)
        order = keys->at[i] == KEY_TIME   ? ORDER(a->time_ns, b->time_ns)
                : keys->at[i] == KEY_HOST ? g_strcmp0(a->host, b->host)
                                          : ORDER((uint32_t)a->cpu, (uint32_t)b->cpu);
    return order;
}

static bool sum(Summing *summing, GError **error) {
    const Query *query = summing->query;
    ExactTotals *totals = summing->totals;
    for (Selector s = 0; s < N_SELECTORS; s++)
        if (query->selection.patterns[s] &&
            !(summing->filters[s] = filter_new(s, query->selection.patterns[s], error)))
            return false;
    Selection selection = query->selection;
    selection.ignores_processes = true;
    selection.samples = SAMPLES_BESIDE_EXACT_COUNTS;
    Span stored = SPAN_EMPTY;
    bool by_time = keys_have(&query->keys, KEY_TIME);
    if ((by_time || filter_needs_survey(summing->filters[SELECT_HOST]) ||
         filter_needs_survey(summing->filters[SELECT_EVENT])) &&
        !history_walk(&selection, survey_part, summing, &stored, NULL, error))
        return false;
    totals->step_ns = by_time ? step_chooser_pick(summing->steps, query->step_ns) : 0;
    if (!history_walk(&selection, add_part, summing, &stored, totals->warnings, error) ||
        !check_cpus(summing, error))
        return false;
    g_ptr_array_sort_with_data(totals->rows, compare_rows, (void *)&query->keys);
    if (totals->rows->len == 0)
        totals->why_empty = explain_emptiness(summing);
    for (Selector s = 0; totals->rows->len > 0 && s < N_SELECTORS; s++) {
        char *misses = summing->filters[s] ? filter_describe_misses(summing->filters[s]) : NULL;
        if (misses)
            g_ptr_array_add(totals->notices, misses);
    }
    if (summing->is_widened)
        g_ptr_array_add(totals->notices,
                        g_strdup("the range is widened to the whole minutes of old history"));
    return true;
}

static ExactTotals *attempt(const Query *query, GError **error) {
    g_autoptr(ExactTotals) totals = g_new(ExactTotals, 1);
    *totals = (ExactTotals){.events = g_ptr_array_new(),
                            .scales = g_array_new(FALSE, FALSE, sizeof(EventScale)),
                            .ratios = ratios_new(),
                            .rows = g_ptr_array_new_with_free_func(row_free),
                            .hosts = g_ptr_array_new(),
                            .span = SPAN_EMPTY,
                            .warnings = g_ptr_array_new_with_free_func(g_free),
                            .notices = g_ptr_array_new_with_free_func(g_free),
                            .strings = text_set_new()};
    g_autoptr(GHashTable) rows = g_hash_table_new(exact_row_hash, exact_row_equal);
    g_autoptr(GPtrArray) stored_names = g_ptr_array_new();
    g_autoptr(StepChooser) steps = step_chooser_new();
    g_autoptr(GArray) counts = g_array_new(FALSE, FALSE, sizeof(ExactCount));
    Summing summing = {.query = query,
                       .totals = totals,
                       .rows = rows,
                       .stored_names = stored_names,
                       .steps = steps,
                       .counts = counts,
                       .by_cpu = keys_have(&query->keys, KEY_CPU),
                       .without_cpus = SPAN_EMPTY};
    bool summed = sum(&summing, error);
    for (Selector s = 0; s < N_SELECTORS; s++)
        filter_free(summing.filters[s]);
    return summed ? g_steal_pointer(&totals) : NULL;
}

static bool check_query(const Query *query, GError **error) {
    if (query_is_of_waits(query))
        return FAIL(error, ERROR_USAGE,
                    "waits have no exact counts; use `everprof report --waits`");
    for (Selector s = 0; s < N_SELECTORS; s++)
        if (query->selection.patterns[s] && !exact_totals_take(s))
            return FAIL(error, ERROR_USAGE,
                        "exact counts are of whole CPUs, so --%s cannot select among them; "
                        "`everprof report --%s` estimates from samples, and `everprof record` "
                        "counts one command",
                        selector_flag(s), selector_flag(s));
    for (size_t i = 0; i < query->keys.n; i++) {
        Key key = query->keys.at[i];
        if (key != KEY_TIME && key != KEY_CPU && key != KEY_HOST)
            return FAIL(error, ERROR_USAGE,
                        "exact counts are kept only by time, cpu and host; `everprof report` "
                        "groups samples by other keys");
    }
    return true;
}

ExactTotals *exact_totals_new(const Query *query, GError **error) {
    if (!check_query(query, error))
        return NULL;
    ExactTotals *totals;
    for (Retry retry = {0}; !(totals = attempt(query, &retry.failure));)
        if (!retry_if_changed(&retry, error))
            return NULL;
    return totals;
}

void exact_totals_free(ExactTotals *totals) {
    if (!totals)
        return;
    g_ptr_array_unref(totals->events);
    g_array_unref(totals->scales);
    g_array_unref(totals->ratios);
    g_ptr_array_unref(totals->rows);
    g_ptr_array_unref(totals->hosts);
    g_ptr_array_unref(totals->warnings);
    g_ptr_array_unref(totals->notices);
    g_free(totals->why_empty);
    g_hash_table_unref(totals->strings);
    g_free(totals);
}

const char *exact_totals_scope(const ExactTotals *totals) {
    if (totals->is_of_commands)
        return totals->is_of_machines ? "mixed" : "command";
    return totals->is_of_machines ? "machine" : NULL;
}

const EventTotal *exact_row_event(const ExactRow *row, uint32_t event) {
    const EventTotal *total =
        event < row->events->len ? &g_array_index(row->events, EventTotal, event) : NULL;
    return total && total->value.enabled_us > 0 ? total : NULL;
}

double exact_running_percent(const ExactValue *value) {
    return percent_of(value->running_us, value->enabled_us);
}

bool exact_row_ratio(const ExactTotals *totals, const ExactRow *row, uint32_t ratio,
                     ExactRatio *result) {
    const Ratio *definition = &g_array_index(totals->ratios, Ratio, ratio);
    const ExactValue *paired =
        ratio < row->ratios->len ? g_array_index(row->ratios, RatioTotal, ratio).paired : NULL;
    if (!paired || paired[1].count == 0)
        return false;
    const EventTotal *above = exact_row_event(row, definition->numerator);
    const EventTotal *below = exact_row_event(row, definition->denominator);
    *result = (ExactRatio){
        .value = definition->scale * (double)paired[0].count / (double)paired[1].count,
        .running_percent = MIN(percent_of(paired[0].running_us, above->value.enabled_us),
                               percent_of(paired[1].running_us, below->value.enabled_us))};
    return true;
}
