#include "lib/retention/plan.h"

#include <math.h>

#include "lib/retention/thin.h"

/* A larger thinned file is not written anew to take in more epochs. */
#define GROWING_MAX_BYTES (256 * KIB)
/* A question about any moment reads the stacks of one such file. */
#define FILE_MAX_NS (6.0 * NS_PER_HOUR)
#define BATCH_MAX_BYTES (256 * MIB)
/* A file is thinned again only if it takes this many times what it should. */
#define TOO_THICK 1.15
/* A busy time may take this many times the average, if quiet ones leave the room. */
#define MOST_OF_AVERAGE 4
/* The least that a count takes: in any file, and with a stack in one that is thinned to fit. */
#define COUNT_MIN_BYTES (3.0 / 16)
#define KEPT_MIN_BYTES 8
/* Until there is a thinned file to measure, a minute's least size is taken to be the sum of these.
 */
#define LEAST_MINUTE_BYTES (8.0 * KIB)
#define LEAST_OF_EPOCH 0.005
/* Each is kept free, or more under a large cap, and an eighth of a small one. The first is
 * six journals of the default rotate-size. */
#define RESERVE_BYTES (192 * MIB)
#define HEADROOM_BYTES (96 * MIB)
#define NAMES_HEADROOM_MIN_BYTES (8 * MIB)

static uint64_t less(uint64_t bytes, uint64_t taken) {
    return bytes - MIN(bytes, taken);
}

static uint64_t eighth(const RetentionLimits *limits) {
    return limits->max_bytes / 8;
}

uint64_t plan_reserve_bytes(const RetentionLimits *limits) {
    uint64_t most = CLAMP(RESERVE_BYTES, eighth(limits) / 2, eighth(limits));
    return CLAMP(8 * MIB, most, 2 * eighth(limits));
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
    uint64_t most = CLAMP(HEADROOM_BYTES, eighth(&survey->limits) / 4, eighth(&survey->limits));
    return MIN(most, MIN(unused, plan_unclaimed_bytes(survey)));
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

/* Whether one file can take the part with the one before. Another store's may repeat its numbers.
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

static double part_bytes(const Survey *survey, guint index) {
    return (double)g_array_index(survey->usage.parts, uint64_t, index);
}

static double part_ns(const Survey *survey, guint index) {
    const PartSummary *summary = part_summary(part_at(survey, index));
    return (double)(summary->end_ns - summary->first_start_ns);
}

/* Thinning would drop what a newer everprof has added to a part, so such a part stays as it is. */
static bool is_thinnable(const Survey *survey, guint index, FoldLevel folding) {
    return part_folding(part_at(survey, index)) == folding &&
           !part_has_unknown(part_at(survey, index));
}

static double unsaved_room_bytes(const Survey *survey) {
    return (double)less(history_room_bytes(survey), survey->usage.saved_bytes);
}

/* Epochs grow to an eighth of the cap before they are thinned. */
static double thinned_room_bytes(const Survey *survey) {
    double room = unsaved_room_bytes(survey);
    return MAX(room - (double)eighth(&survey->limits), room / 2);
}

/* What history would take a nanosecond on average, if none of it took more than `rate`. */
static double average_under(const Survey *survey, double rate) {
    double bytes = 0, ns = 0;
    for (guint i = 0, sealed = count_sealed(survey); i < sealed; i++) {
        const Part *part = part_at(survey, i);
        bool has_all = !part_folding(part) ||
                       (part_folding(part) == FOLDING_THINNED && !part_summary(part)->dropped);
        bytes += MIN(rate * part_ns(survey, i), has_all ? part_bytes(survey, i) : INFINITY);
        ns += part_ns(survey, i);
    }
    return ns > 0 ? bytes / ns : rate;
}

/* The most bytes a nanosecond at which all of max-age fits, if it goes on as it has so far. Epochs
 * are thinned to this at once, so most samples are written only one more time. */
static double thinned_rate(const Survey *survey) {
    double average = thinned_room_bytes(survey) / (double)survey->limits.max_age_ns;
    double fitting = average, too_much = MOST_OF_AVERAGE * average;
    while (too_much - fitting > average / 100) {
        double middle = (fitting + too_much) / 2;
        *(average_under(survey, middle) <= average ? &fitting : &too_much) = middle;
    }
    return fitting;
}

uint64_t plan_thinned_bytes(const Survey *survey, Step step) {
    double ns = 0;
    for (guint i = step.first; i < step.first + step.n; i++)
        ns += part_ns(survey, i);
    return step.action == STEP_MERGE
               ? THIN_NOTHING
               : (uint64_t)MIN(ns * thinned_rate(survey), thinned_room_bytes(survey));
}

/* At least as many as it has. */
static double most_counts(const Survey *survey, guint index) {
    const Part *part = part_at(survey, index);
    return MIN((double)(part_summary(part)->samples - part_summary(part)->dropped),
               (double)part_disk_bytes(part) / COUNT_MIN_BYTES);
}

/* With an `age_ns`, the epoch is to keep every sample, and must be small enough for that. */
static bool is_due(const Survey *survey, guint index, uint64_t age_ns) {
    return is_thinnable(survey, index, FOLDING_NONE) &&
           (!age_ns ||
            (is_older(survey, index, age_ns) && most_counts(survey, index) <= THIN_MAX_COUNTS));
}

/* Takes the oldest epochs that are due, until they amount to `enough_bytes` or fill a file. The
 * thinned file before them joins them if it is small. */
static Step take_epochs(const Survey *survey, uint64_t age_ns, uint64_t enough_bytes) {
    guint sealed = count_sealed(survey), first = 0;
    while (first < sealed && !is_due(survey, first, age_ns))
        first++;
    if (first == sealed)
        return (Step){.action = STEP_NONE};
    double rate = age_ns ? INFINITY : thinned_rate(survey), ns = 0, counts = 0;
    guint end = first;
    for (uint64_t bytes = 0; end < sealed && bytes < MIN(enough_bytes, BATCH_MAX_BYTES); end++) {
        double kept =
            MIN(most_counts(survey, end), rate * (part_ns(survey, end) + 1) / KEPT_MIN_BYTES);
        if (end > first && (!is_due(survey, end, age_ns) || !continues(survey, end) ||
                            ns + part_ns(survey, end) > FILE_MAX_NS + NS_PER_MINUTE ||
                            counts + kept > THIN_MAX_COUNTS))
            break;
        bytes += unsaved_bytes(survey, end);
        ns += part_ns(survey, end);
        counts += kept;
    }
    if (first > 0 && continues(survey, first) && is_thinnable(survey, first - 1, FOLDING_THINNED) &&
        part_bytes(survey, first - 1) < GROWING_MAX_BYTES &&
        ns + part_ns(survey, first - 1) <= FILE_MAX_NS + NS_PER_MINUTE)
        first--;
    return (Step){age_ns ? STEP_MERGE : STEP_THIN, first, end - first};
}

/* The thinned file that is furthest above the rate, as after the cap was lowered. It goes by their
 * lengths, which are all that thinning can decide. */
static Step take_thickest(const Survey *survey) {
    Step step = {.action = STEP_NONE};
    double rate = thinned_rate(survey), most = TOO_THICK;
    for (guint i = 0, sealed = count_sealed(survey); i < sealed; i++) {
        if (!is_thinnable(survey, i, FOLDING_THINNED) ||
            part_summary(part_at(survey, i))->is_thinnest)
            continue;
        double bytes = (double)MIN(unsaved_bytes(survey, i),
                                   g_array_index(survey->usage.lengths, uint64_t, i));
        double thickness = bytes / (rate * part_ns(survey, i) + 1);
        if (thickness > most) {
            most = thickness;
            step = (Step){STEP_THIN, i, 1};
        }
    }
    return step;
}

/* Epochs are thinned a sixteenth of the cap at a time, while they take over an eighth. Both
 * fractions are halved before any history is removed. */
static Step relieve(const Survey *survey) {
    uint64_t detail_bytes = 0, batch_bytes = eighth(&survey->limits) / 2;
    for (guint i = 0, sealed = count_sealed(survey); i < sealed; i++)
        detail_bytes += is_thinnable(survey, i, FOLDING_NONE) ? unsaved_bytes(survey, i) : 0;
    if (detail_bytes > 2 * batch_bytes)
        return take_epochs(survey, 0, batch_bytes);
    Step step = take_thickest(survey);
    if (step.action || count_sealed(survey) == 0 ||
        (!is_thinnable(survey, 0, FOLDING_NONE) && detail_bytes <= batch_bytes))
        return step;
    return take_epochs(survey, 0, less(detail_bytes, batch_bytes / 2) + 1);
}

Step plan_next(const Survey *survey, bool may_thin) {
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
    /* Waiting a little longer lets one file take several epochs. */
    uint64_t overdue_ns = limits->fold_age_ns + limits->fold_age_ns / 8;
    if (may_thin && take_epochs(survey, overdue_ns, UINT64_MAX).action)
        return take_epochs(survey, limits->fold_age_ns, UINT64_MAX);
    if (survey->usage.bytes <= history_room_bytes(survey))
        return (Step){.action = STEP_NONE};
    Step step = may_thin ? relieve(survey) : (Step){.action = STEP_NONE};
    return step.action ? step : (Step){STEP_REMOVE, .n = MIN(sealed, 1)};
}

/* What parts of one kind take, in bytes a nanosecond; 0 if there are none. */
static double measure_rate(const Survey *survey, FoldLevel folding, double bytes, double ns) {
    for (guint i = 0; i < survey->store->parts->len; i++) {
        if (part_folding(part_at(survey, i)) != folding)
            continue;
        bytes += part_bytes(survey, i);
        ns += part_ns(survey, i);
    }
    return ns > 0 ? bytes / ns : 0;
}

/* Whether the newest thinned file could not be made as small as it had to be. */
static bool is_at_least_size(const Survey *survey) {
    for (guint i = survey->store->parts->len; i-- > 0;)
        if (part_folding(part_at(survey, i)) == FOLDING_THINNED)
            return part_summary(part_at(survey, i))->is_thinnest;
    return false;
}

Forecast plan_forecast(const Survey *survey, uint64_t journal_bytes, uint64_t journal_ns) {
    double thinned = measure_rate(survey, FOLDING_THINNED, 0, 0);
    double rate = measure_rate(survey, FOLDING_NONE, (double)journal_bytes, (double)journal_ns);
    rate = rate > 0 ? rate : thinned;
    if (rate <= 0)
        return (Forecast){0};

    const RetentionLimits *limits = &survey->limits;
    double max_age = (double)limits->max_age_ns, room = unsaved_room_bytes(survey);
    double detail = MIN((double)MIN(limits->fold_age_ns, limits->max_age_ns), room / rate);
    bool is_least = is_at_least_size(survey);
    if (thinned <= 0) {
        double least = LEAST_MINUTE_BYTES / NS_PER_MINUTE + LEAST_OF_EPOCH * rate;
        double fitting = thinned_room_bytes(survey) / max_age;
        is_least = MIN(least, rate) > fitting;
        thinned = MIN(MAX(least, fitting), rate);
    }
    if (detail * rate + (max_age - detail) * thinned <= room)
        return (Forecast){limits->max_age_ns, (uint64_t)detail};
    /* Space is short, and these are what relieve() leaves. */
    double batch = (double)eighth(limits) / 2;
    if (!is_least)
        return (Forecast){
            limits->max_age_ns,
            (uint64_t)MIN(detail, MAX(room - max_age * thinned - batch, batch / 2) / rate)};
    detail = MIN(detail, batch / 2 / rate);
    double span = detail + MAX(room - MIN(2 * detail * rate, batch), 0) / thinned;
    return (Forecast){(uint64_t)MIN(span, max_age), (uint64_t)detail};
}
