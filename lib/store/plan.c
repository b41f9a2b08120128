#include "lib/store/plan.h"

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

uint64_t plan_headroom_bytes(const Survey *survey) {
    uint64_t unused = less(2 * plan_images_share_bytes(&survey->limits), survey->images.bytes);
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

static bool is_older(const Survey *survey, guint index, uint64_t age_ns) {
    return part_summary(part_at(survey, index))->end_ns < survey->now_ns - (int64_t)age_ns;
}

static uint64_t unsaved_bytes(const Survey *survey, guint index) {
    return g_array_index(survey->usage.unsaved, uint64_t, index);
}

/* Folds the oldest epochs of one day that are past `age_ns`, until they amount to `enough_bytes`,
 * together with what is folded of that day already. */
static Step fold_epochs(const Survey *survey, uint64_t age_ns, uint64_t enough_bytes) {
    guint sealed = count_sealed(survey), first = 0;
    while (first < sealed &&
           (part_folding(part_at(survey, first)) || (age_ns && !is_older(survey, first, age_ns))))
        first++;
    guint end = first;
    for (uint64_t bytes = 0; end < sealed && bytes < enough_bytes; end++) {
        if (part_folding(part_at(survey, end)) || day_of(survey, end) != day_of(survey, first) ||
            (age_ns && !is_older(survey, end, age_ns)))
            break;
        bytes += unsaved_bytes(survey, end);
    }
    if (end == first)
        return (Step){STEP_NONE};
    if (first > 0 && day_of(survey, first - 1) == day_of(survey, first) &&
        part_folding(part_at(survey, first - 1)) == FOLDING_HOURLY)
        first--;
    return (Step){STEP_FOLD, FOLDING_HOURLY, first, end - first};
}

/* The oldest day that is complete, folded, and still by the hour. */
static Step fold_day(const Survey *survey) {
    guint sealed = count_sealed(survey);
    for (guint first = 0, end = 0; first < sealed; first = end) {
        bool folded = true, hourly = false;
        for (; end < sealed && day_of(survey, end) == day_of(survey, first); end++) {
            folded &= part_folding(part_at(survey, end)) != FOLDING_NONE;
            hourly |= part_folding(part_at(survey, end)) == FOLDING_HOURLY;
        }
        if (folded && hourly && end < sealed)
            return (Step){STEP_FOLD, FOLDING_DAILY, first, end - first};
    }
    return (Step){STEP_NONE};
}

/* Epochs may take a quarter of the cap before older history suffers for them, and are then folded
 * down to an eighth, so that a day's file is not written anew for each. */
static Step relieve(const Survey *survey) {
    uint64_t detail_bytes = 0, least_bytes = eighth(&survey->limits);
    for (guint i = 0, sealed = count_sealed(survey); i < sealed; i++)
        detail_bytes += part_folding(part_at(survey, i)) ? 0 : unsaved_bytes(survey, i);
    if (detail_bytes > 2 * least_bytes)
        return fold_epochs(survey, 0, detail_bytes - least_bytes);
    Step step = fold_day(survey);
    if (step.action || count_sealed(survey) == 0 || part_folding(part_at(survey, 0)))
        return step;
    return fold_epochs(survey, 0, less(detail_bytes, least_bytes) + 1);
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
        return (Step){STEP_NONE};
    Step step = may_fold ? relieve(survey) : (Step){STEP_NONE};
    return step.action ? step : (Step){STEP_REMOVE, .n = MIN(sealed, 1)};
}

/* Over all of max-age, half of the cap by the hour, and an eighth by the day. */
uint64_t plan_stacks_bytes(const Survey *survey, Step step) {
    double span_ns = 0;
    for (guint i = step.first; i < step.first + step.n; i++) {
        const PartSummary *summary = part_summary(part_at(survey, i));
        span_ns += (double)(summary->end_ns - summary->first_start_ns);
    }
    double share = MIN(span_ns / (double)survey->limits.max_age_ns, 1.0 / 8);
    return (uint64_t)(share * (double)survey->limits.max_bytes) /
           (step.folding == FOLDING_DAILY ? 8 : 2);
}

Forecast plan_forecast(const Survey *survey, uint64_t journal_bytes, uint64_t journal_ns) {
    double bytes[FOLDING_DAILY + 1] = {(double)journal_bytes};
    double ns[FOLDING_DAILY + 1] = {(double)journal_ns};
    for (guint i = 0; i < survey->store->parts->len; i++) {
        const PartSummary *summary = part_summary(part_at(survey, i));
        FoldLevel folding = part_folding(part_at(survey, i));
        bytes[folding] += (double)g_array_index(survey->usage.parts, uint64_t, i);
        ns[folding] += (double)(summary->end_ns - summary->first_start_ns);
    }
    FoldLevel coarsest = ns[FOLDING_DAILY] > 0    ? FOLDING_DAILY
                         : ns[FOLDING_HOURLY] > 0 ? FOLDING_HOURLY
                                                  : FOLDING_NONE;
    if (ns[coarsest] <= 0 || bytes[coarsest] <= 0)
        return (Forecast){0};
    double folded_rate = bytes[coarsest] / ns[coarsest];
    double rate = ns[0] > 0 && bytes[0] > 0 ? bytes[0] / ns[0] : folded_rate;

    const RetentionLimits *limits = &survey->limits;
    double max_age = (double)limits->max_age_ns;
    double room = (double)less(history_room_bytes(survey), survey->usage.saved_bytes);
    double wanted = MIN((double)MIN(limits->fold_age_ns, limits->max_age_ns), room / rate);
    double spare = MAX(room - folded_rate * (max_age - wanted), (double)eighth(limits));
    double detail = coarsest == FOLDING_NONE ? wanted : MIN(wanted, spare / rate);
    double span = detail + MAX(room - detail * rate, 0) / folded_rate;
    return (Forecast){(uint64_t)MIN(span, max_age), (uint64_t)detail};
}
