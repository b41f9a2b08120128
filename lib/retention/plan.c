#include "lib/retention/plan.h"

/* A larger folded file is not written anew to take in more epochs. */
#define GROWING_MAX_BYTES (4 * MIB)
#define NAMES_HEADROOM_MIN_BYTES (8 * MIB)
/* About what one bucket of a day takes of what its hours do. */
#define DAY_OF_ITS_HOURS 0.25

static uint64_t less(uint64_t bytes, uint64_t taken) {
    return bytes - MIN(bytes, taken);
}

static uint64_t eighth(const RetentionLimits *limits) {
    return limits->max_bytes / 8;
}

uint64_t plan_reserve_bytes(const RetentionLimits *limits) {
    return CLAMP(8 * MIB, eighth(limits), 2 * eighth(limits));
}

uint64_t plan_images_share_bytes(const RetentionLimits *limits) {
    return limits->max_bytes / 4;
}

uint64_t plan_unclaimed_bytes(const Survey *survey) {
    const RetentionLimits *limits = &survey->limits;
    return less(limits->max_bytes, plan_reserve_bytes(limits) + eighth(limits) +
                                       survey->images.bytes + survey->usage.saved_bytes);
}

/* Indexes come a few megabytes at a time, and a kept binary reuses the space of one that it
 * evicts. */
uint64_t plan_headroom_bytes(const Survey *survey) {
    const ImagesUsage *images = &survey->images;
    uint64_t share = plan_images_share_bytes(&survey->limits);
    uint64_t unused = less(share, images->binaries_bytes) +
                      MIN(less(share, images->bytes - images->binaries_bytes),
                          MAX(share / 8, NAMES_HEADROOM_MIN_BYTES));
    return MIN(eighth(&survey->limits), MIN(unused, plan_unclaimed_bytes(survey)));
}

/* For all but images/. */
static uint64_t history_room_bytes(const Survey *survey) {
    return less(survey->limits.max_bytes, plan_reserve_bytes(&survey->limits) +
                                              plan_headroom_bytes(survey) + survey->images.bytes);
}

static const Part *part_at(const Survey *survey, guint index) {
    return survey->store->parts->pdata[index];
}

/* The journal's records come last. */
static guint count_sealed(const Survey *survey) {
    guint n = 0;
    while (n < survey->store->parts->len && part_epoch_name(part_at(survey, n)))
        n++;
    return n;
}

static int64_t day_of(const Survey *survey, guint index) {
    return part_summary(part_at(survey, index))->first_start_ns / (int64_t)NS_PER_DAY;
}

/* Whether one fold can take the part with the one before. Another store's may repeat its numbers.
 */
static bool continues(const Survey *survey, guint index) {
    return day_of(survey, index) == day_of(survey, index - 1) &&
           part_summary(part_at(survey, index))->first_sequence >
               part_summary(part_at(survey, index - 1))->last_sequence;
}

static bool is_older(const Survey *survey, guint index, uint64_t age_ns) {
    return part_summary(part_at(survey, index))->end_ns < survey->now_ns - (int64_t)age_ns;
}

static uint64_t unsaved_bytes(const Survey *survey, guint index) {
    return g_array_index(survey->usage.unsaved, uint64_t, index);
}

/* Folding would drop what a newer everprof has added to a part, so such a part stays as it is. */
static bool is_foldable_epoch(const Survey *survey, guint index) {
    return !part_folding(part_at(survey, index)) && !part_has_unknown(part_at(survey, index));
}

/* Folds the oldest epochs of one day that are past `age_ns`, until they amount to `enough_bytes`,
 * together with the day's last folded file if that is small. */
static Step fold_epochs(const Survey *survey, uint64_t age_ns, uint64_t enough_bytes) {
    guint sealed = count_sealed(survey), first = 0;
    while (first < sealed &&
           (!is_foldable_epoch(survey, first) || (age_ns && !is_older(survey, first, age_ns))))
        first++;
    guint end = first;
    for (uint64_t bytes = 0; end < sealed && bytes < enough_bytes; end++) {
        if (!is_foldable_epoch(survey, end) || (end > first && !continues(survey, end)) ||
            (age_ns && !is_older(survey, end, age_ns)))
            break;
        bytes += unsaved_bytes(survey, end);
    }
    if (end == first)
        return (Step){.action = STEP_NONE};
    if (first > 0 && continues(survey, first) &&
        part_folding(part_at(survey, first - 1)) == FOLDING_HOURLY &&
        !part_has_unknown(part_at(survey, first - 1)) &&
        g_array_index(survey->usage.parts, uint64_t, first - 1) < GROWING_MAX_BYTES)
        first--;
    return (Step){STEP_FOLD, FOLDING_HOURLY, first, end - first};
}

/* The oldest day that is complete, folded, and still by the hour. */
static Step fold_day(const Survey *survey) {
    guint sealed = count_sealed(survey);
    for (guint first = 0, end = 0; first < sealed; first = end) {
        bool folded = true, hourly = false;
        for (; end < sealed && (end == first || continues(survey, end)); end++) {
            folded &= part_folding(part_at(survey, end)) && !part_has_unknown(part_at(survey, end));
            hourly |= part_folding(part_at(survey, end)) == FOLDING_HOURLY;
        }
        if (folded && hourly && end < sealed)
            return (Step){STEP_FOLD, FOLDING_DAILY, first, end - first};
    }
    return (Step){.action = STEP_NONE};
}

/* Older history is reduced only while epochs take at most a quarter of the cap. Past that, epochs
 * are folded until they take an eighth, so that one fold covers several. Both fractions are halved
 * before any history is removed. */
static Step relieve(const Survey *survey) {
    uint64_t detail_bytes = 0, least_bytes = eighth(&survey->limits);
    for (guint i = 0, sealed = count_sealed(survey); i < sealed; i++)
        detail_bytes += is_foldable_epoch(survey, i) ? unsaved_bytes(survey, i) : 0;
    if (detail_bytes > 2 * least_bytes)
        return fold_epochs(survey, 0, detail_bytes - least_bytes);
    Step step = fold_day(survey);
    if (step.action || count_sealed(survey) == 0 ||
        (!is_foldable_epoch(survey, 0) && detail_bytes <= least_bytes))
        return step;
    return fold_epochs(survey, 0, less(detail_bytes, least_bytes / 2) + 1);
}

Step plan_next(const Survey *survey, bool may_fold) {
    const RetentionLimits *limits = &survey->limits;
    guint sealed = count_sealed(survey);
    /* After the clock was set back, an expired part may follow one that is not. */
    for (guint first = 0; first < sealed; first++) {
        guint end = first;
        while (end < sealed && is_older(survey, end, limits->max_age_ns))
            end++;
        if (end > first)
            return (Step){STEP_REMOVE, .first = first, .n = end - first};
    }
    /* Waiting a little longer lets one fold take several epochs. */
    uint64_t overdue_ns = limits->fold_age_ns + limits->fold_age_ns / 8;
    if (may_fold && fold_epochs(survey, overdue_ns, UINT64_MAX).action)
        return fold_epochs(survey, limits->fold_age_ns, UINT64_MAX);
    if (survey->usage.bytes <= history_room_bytes(survey))
        return (Step){.action = STEP_NONE};
    Step step = may_fold ? relieve(survey) : (Step){.action = STEP_NONE};
    return step.action ? step : (Step){STEP_REMOVE, .n = MIN(sealed, 1)};
}

/* What parts of one kind take, in bytes a nanosecond; all 0 if there are none. */
typedef struct {
    double all;
    double layers[N_LAYERS];
} Rate;

static double part_span_ns(const Part *part) {
    return (double)(part_summary(part)->end_ns - part_summary(part)->first_start_ns);
}

static Rate measure_rate(const Survey *survey, FoldLevel folding, double bytes, double ns) {
    Rate rate = {0};
    for (guint i = 0; i < survey->store->parts->len; i++) {
        Part *part = survey->store->parts->pdata[i];
        if (part_folding(part) != folding)
            continue;
        bytes += (double)g_array_index(survey->usage.parts, uint64_t, i);
        ns += part_span_ns(part);
        for (Layer layer = 0; layer < N_LAYERS && part_choose_layer(part, layer); layer++)
            rate.layers[layer] +=
                (double)(part_summary(part)->tables_size + part_summary(part)->body_size);
        part_choose_layer(part, LAYER_ADDRESSES);
    }
    if (ns <= 0)
        return (Rate){0};
    rate.all = bytes / ns;
    for (Layer layer = 0; layer < N_LAYERS; layer++)
        rate.layers[layer] /= ns;
    return rate;
}

/* Until there is a day to measure, a guess from the hours. */
static Rate daily_rate(const Survey *survey) {
    Rate rate = measure_rate(survey, FOLDING_DAILY, 0, 0);
    if (rate.all > 0)
        return rate;
    rate = measure_rate(survey, FOLDING_HOURLY, 0, 0);
    for (Layer layer = LAYER_ADDRESSES; layer < N_LAYERS; layer++) {
        rate.all -= rate.layers[layer] * (1 - DAY_OF_ITS_HOURS);
        rate.layers[layer] *= DAY_OF_ITS_HOURS;
    }
    return rate;
}

static double unsaved_room_bytes(const Survey *survey) {
    return (double)less(history_room_bytes(survey), survey->usage.saved_bytes);
}

/* Over all of max-age, half of the cap by the hour, and an eighth by the day. Days give up to three
 * quarters of that, if it lets all of them fit beside the epochs and the hours of the newest. */
static double stacks_rate(const Survey *survey, FoldLevel folding) {
    double max_age_ns = (double)survey->limits.max_age_ns;
    double most = (double)eighth(&survey->limits) / max_age_ns;
    if (folding == FOLDING_HOURLY)
        return 4 * most;
    Rate daily = daily_rate(survey);
    double fitting = unsaved_room_bytes(survey) / max_age_ns - 2 * most -
                     (daily.all - daily.layers[LAYER_STACKS]);
    return CLAMP(fitting, most / 4, most);
}

uint64_t plan_stacks_bytes(const Survey *survey, Step step) {
    double ns = 0;
    for (guint i = step.first; i < step.first + step.n; i++)
        ns += part_span_ns(part_at(survey, i));
    return (uint64_t)(MIN(ns, (double)survey->limits.max_age_ns / 8) *
                      stacks_rate(survey, step.folding));
}

Forecast plan_forecast(const Survey *survey, uint64_t journal_bytes, uint64_t journal_ns) {
    double rate = measure_rate(survey, FOLDING_NONE, (double)journal_bytes, (double)journal_ns).all;
    double daily = daily_rate(survey).all;
    double hourly = measure_rate(survey, FOLDING_HOURLY, 0, 0).all;
    hourly = MAX(hourly, daily);
    rate = rate > 0 ? rate : hourly;
    if (rate <= 0)
        return (Forecast){0};

    const RetentionLimits *limits = &survey->limits;
    double max_age = (double)limits->max_age_ns, room = unsaved_room_bytes(survey);
    double detail = MIN((double)MIN(limits->fold_age_ns, limits->max_age_ns), room / rate);
    if (daily <= 0)
        return (Forecast){(uint64_t)MIN(room / rate, max_age), (uint64_t)detail};
    /* When space is short, this is the least that relieve() leaves. */
    double least = (double)eighth(limits) / rate;
    if (detail * rate + (max_age - detail) * daily > room)
        detail = MIN(detail, 2 * least * rate + max_age * daily > room ? least / 2 : least);
    else if (detail * rate + (max_age - detail) * hourly > room && detail > 2 * least)
        detail = least;
    /* Epochs grow to twice the least, and the newest folded day is still by the hour. */
    double left = MAX(room - MAX(detail, MIN(2 * detail, least)) * rate, 0);
    double by_hour = MIN(left / hourly, (double)NS_PER_DAY);
    double span = detail + by_hour + MAX(left - by_hour * hourly, 0) / daily;
    return (Forecast){(uint64_t)MIN(span, max_age), (uint64_t)detail};
}
