/* Tells what comes again and again from what happened once. */
#include <gsl/gsl_sort_double.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>

#include "lib/findings/inquiry.h"

#define LIKE 3 /* runs of one job differ in cost by at most this factor */
#define LEAST_REPEATS 3

static int compare_by_owner(const void *left, const void *right) {
    const Candidate *a = left, *b = right;
    return ORDER((uintptr_t)a->owner, (uintptr_t)b->owner)
               ?: ORDER(a->episode.is_lasting, b->episode.is_lasting)
               ?: ORDER(a->episode.from, b->episode.from);
}

/* In steps; 0 unless most of the starts are a whole number of one period apart. */
static double find_period(const Candidate *runs, size_t n) {
    if (n < LEAST_REPEATS)
        return 0;
    g_autofree double *intervals = g_new(double, n);
    for (size_t i = 1; i < n; i++)
        intervals[i - 1] = runs[i].episode.from - runs[i - 1].episode.from;
    double typical = gsl_stats_median(intervals, 1, n - 1), steps = 0, periods = 0;
    double slack = fmax(typical >= 4, typical / 20);
    size_t n_regular = 0;
    for (size_t i = 0; i + 1 < n; i++) {
        double times = round(intervals[i] / typical);
        if (times < 1 || times > 2 || fabs(intervals[i] - times * typical) > fmax(slack, n > 8))
            continue;
        n_regular++;
        steps += intervals[i];
        periods += times;
    }
    /* A stray run cuts one interval into two. */
    return 4 * n_regular >= 3 * (n - 1) && 3 * periods <= 4 * (double)n_regular ? steps / periods
                                                                                : 0;
}

/* People schedule by round times. */
static uint64_t round_period(double ns, uint64_t step_ns) {
    static const uint64_t units[] = {NS_PER_DAY, NS_PER_HOUR, 5 * NS_PER_MINUTE, NS_PER_MINUTE};
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        double rounded = round(ns / (double)units[i]) * (double)units[i];
        if (fabs(rounded - ns) <= ns / 25)
            return (uint64_t)rounded;
    }
    return (uint64_t)round(ns / (double)step_ns) * step_ns;
}

/* A job may pause between its stages. */
static void join_stages(Candidate *runs, size_t n) {
    for (Candidate *run = runs, *next = runs + 1; next < runs + n; next++) {
        Episode *a = &run->episode, *b = &next->episode;
        if (b->from > a->to + MAX(NEAR_STEPS, (a->to - a->from + b->to - b->from) / 4)) {
            run = next;
            continue;
        }
        double cost = episode_cost(a) + episode_cost(b);
        a->to = MAX(a->to, b->to);
        a->during = run->finding.during = a->before + cost / (a->to - a->from);
        a->is_ongoing = run->finding.is_ongoing = b->is_ongoing;
        run->finding.span.to_ns = MAX(run->finding.span.to_ns, next->finding.span.to_ns);
        next->is_dropped = true;
    }
}

/* One owner's spikes. Any that is much larger than the others stays a finding of its own. */
static void join_runs(const Inquiry *inquiry, Candidate *runs, size_t n) {
    double period = find_period(runs, n);
    if (period == 0)
        join_stages(runs, n);
    g_autofree double *costs = g_new(double, n);
    size_t n_left = 0;
    for (size_t i = 0; i < n; i++)
        if (!runs[i].is_dropped)
            costs[n_left++] = episode_cost(&runs[i].episode);
    if (n_left < LEAST_REPEATS)
        return;
    double usual = gsl_stats_median(costs, 1, n_left), most = LIKE * usual;
    if (period == 0 && n_left > 2 * (size_t)LEAST_REPEATS) {
        gsl_sort(costs, 1, n_left);
        most = LIKE * costs[n_left - 1 - MAX(n_left / 10, 1)];
    }
    Candidate *largest = NULL;
    unsigned n_times = 0;
    for (Candidate *run = runs; run < runs + n; run++) {
        if (run->is_dropped || run->episode.to <= inquiry->first_step ||
            episode_cost(&run->episode) > most)
            continue;
        run->is_dropped = true;
        n_times++;
        if (!largest || episode_cost(&run->episode) >= episode_cost(&largest->episode))
            largest = run;
    }
    if (!largest)
        return;
    uint64_t step_ns = inquiry->activity->step_ns;
    largest->is_dropped = false;
    largest->finding.n_times = n_times;
    largest->finding.period_ns = period > 0 ? round_period(period * (double)step_ns, step_ns) : 0;
}

/* A level that was reached earlier is no news. A job or a stall that began a little earlier is. */
static bool is_before_range(const Inquiry *inquiry, const Candidate *candidate) {
    const Episode *episode = &candidate->episode;
    uint32_t first = inquiry->first_step, length = inquiry->activity->n_steps - first;
    bool may_precede = episode->was_idle || candidate->finding.state != WAIT_NONE;
    return episode->to <= first ||
           (episode->is_lasting && episode->from + (may_precede ? length : 0) < first);
}

void inquiry_join_repeats(Inquiry *inquiry) {
    g_array_sort(inquiry->candidates, compare_by_owner);
    Candidate *all = (void *)inquiry->candidates->data;
    guint n = inquiry->candidates->len;
    for (guint from = 0, to = 0; from < n; from = to) {
        while (to < n && all[to].owner == all[from].owner &&
               all[to].episode.is_lasting == all[from].episode.is_lasting)
            to++;
        if (!all[from].episode.is_lasting)
            join_runs(inquiry, all + from, to - from);
    }
    for (guint i = 0; i < n; i++)
        all[i].is_dropped |= is_before_range(inquiry, &all[i]);
}

typedef struct {
    uint64_t period_ns, slack_ns;
    unsigned n_periods; /* that are looked at */
    unsigned least_hits;
} Schedule;

/* A daily job may move by an hour when the clocks change. */
static const Schedule schedules[] = {
    {NS_PER_HOUR, 3 * NS_PER_MINUTE, 3, 2},
    {NS_PER_DAY, 65 * NS_PER_MINUTE, 3, 1},
    {7 * NS_PER_DAY, 65 * NS_PER_MINUTE, 2, 2},
};

typedef struct {
    Candidate *candidate;
    unsigned n_watched, n_hits;
    bool is_covered; /* the earlier time is in the inquiry's own activity */
} Question;

typedef struct {
    Inquiry *inquiry;
    GArray *questions;
} LookBack;

static bool is_asked_about(const SeriesKey *series, void *data) {
    const LookBack *look = data;
    for (guint i = 0; series->command && i < look->questions->len; i++) {
        const OwnerKey *key = &g_array_index(look->questions, Question, i).candidate->owner->key;
        bool has_name = !key->name || series->command == key->name ||
                        (key->kind == OWNER_FAMILY && strstr(series->ancestors ?: "", key->name));
        if (has_name && key->state == series->state && key->host == series->host->name)
            return true;
    }
    return false;
}

/* A run that is still going on is compared by its height alone. */
static bool is_like(const Episode *now, uint64_t now_step_ns, const Episode *then,
                    uint64_t then_step_ns) {
    if (now->is_lasting || now->is_ongoing)
        return 2 * episode_added(then) >= episode_added(now) &&
               (then->is_ongoing || LIKE * (uint64_t)(then->to - then->from) * then_step_ns >=
                                        MIN((now->to - now->from) * now_step_ns, 12 * NS_PER_HOUR));
    return LIKE * episode_cost(then) * (double)then_step_ns >=
           episode_cost(now) * (double)now_step_ns;
}

static void answer(const Inquiry *inquiry, Question *question, const Activity *activity,
                   const Owners *owners, int64_t then_ns, uint64_t slack_ns) {
    const Candidate *candidate = question->candidate;
    const OwnerKey *key = &candidate->owner->key;
    uint32_t step = activity_step(activity, then_ns);
    bool was_watched = false;
    for (guint i = 0; i < activity->hosts->len; i++) {
        const HostActivity *host = activity->hosts->pdata[i];
        was_watched |=
            host->name == key->host && host_seconds(host, key->state, step - MIN(step, 1),
                                                    MIN(step + 1, activity->n_steps)) > 0;
    }
    const Owner *owner = owners_find(owners, key);
    uint64_t own_step_ns = inquiry->activity->step_ns;
    double length_ns = (double)span_ns(candidate->finding.span);
    double least_rise = episode_added(&candidate->episode) / (2 * LIKE) *
                        fmin(length_ns / (double)activity->step_ns, 1);
    g_autoptr(GArray) episodes = owner ? owner_episodes(owner, activity, least_rise) : NULL;
    bool is_hit = false;
    for (guint i = 0; episodes && i < episodes->len; i++) {
        const Episode *episode = &g_array_index(episodes, Episode, i);
        int64_t apart_ns = activity_time(activity, episode->from) - then_ns;
        is_hit |= (uint64_t)ABS(apart_ns) <= slack_ns + activity->step_ns &&
                  is_like(&candidate->episode, own_step_ns, episode, activity->step_ns);
    }
    question->n_watched += was_watched || is_hit;
    question->n_hits += is_hit;
}

static bool ask(LookBack *look, uint64_t ago_ns, uint64_t slack_ns, GError **error) {
    const Inquiry *inquiry = look->inquiry;
    const Activity *own = inquiry->activity;
    ActivityRequest request = {inquiry->query, inquiry->summary->strings,
                               .step_ns = MAX(own->step_ns, NS_PER_MINUTE), .wants = is_asked_about,
                               .data = look};
    int64_t margin_ns = (int64_t)(MAX(slack_ns + 24 * request.step_ns, 2 * slack_ns));
    Span needed = SPAN_EMPTY;
    for (guint i = 0; i < look->questions->len; i++) {
        Question *question = &g_array_index(look->questions, Question, i);
        const Finding *finding = &question->candidate->finding;
        int64_t then_ns = finding->span.from_ns - (int64_t)ago_ns;
        question->is_covered = then_ns - (int64_t)slack_ns >= activity_time(own, 8);
        if (question->is_covered)
            answer(inquiry, question, own, inquiry->owners, then_ns, slack_ns);
        else if (then_ns + (int64_t)slack_ns > inquiry->stored.from_ns)
            span_widen(&needed,
                       (Span){then_ns - margin_ns, MIN(finding->span.to_ns - (int64_t)ago_ns,
                                                       then_ns + (int64_t)(12 * NS_PER_HOUR)) +
                                                       margin_ns});
        request.with_waits |= !question->is_covered && finding->state != WAIT_NONE;
    }
    if (span_is_empty(needed))
        return true;
    request.range = (TimeRange){needed.from_ns, needed.to_ns};
    g_autoptr(Activity) earlier = activity_read(&request, error);
    g_autoptr(Owners) owners = earlier ? owners_new(earlier, request.strings) : NULL;
    for (guint i = 0; earlier && i < look->questions->len; i++) {
        Question *question = &g_array_index(look->questions, Question, i);
        int64_t then_ns = question->candidate->finding.span.from_ns - (int64_t)ago_ns;
        if (!question->is_covered && then_ns >= earlier->start_ns)
            answer(inquiry, question, earlier, owners, then_ns, slack_ns);
    }
    return earlier != NULL;
}

/* It recurs if it came at two in three of the earlier times that were watched. Drops the questions
 * that are settled, so that as few days as possible are read. */
static void settle(GArray *questions, const Schedule *schedule, unsigned n_left) {
    for (guint i = questions->len; i-- > 0;) {
        const Question *question = &g_array_index(questions, Question, i);
        unsigned hits = question->n_hits, most_watched = question->n_watched + n_left;
        if (hits >= schedule->least_hits && 3 * hits >= 2 * most_watched)
            question->candidate->finding.period_ns = schedule->period_ns;
        else if (hits + n_left >= schedule->least_hits && 3 * (hits + n_left) >= 2 * most_watched)
            continue;
        g_array_remove_index(questions, i);
    }
}

static bool may_follow(const Inquiry *inquiry, const Candidate *candidate,
                       const Schedule *schedule) {
    const Finding *finding = &candidate->finding;
    return candidate_is_change(candidate) && !finding->period_ns && finding->n_times == 1 &&
           8 * inquiry->activity->step_ns <= schedule->period_ns &&
           span_ns(finding->span) < schedule->period_ns &&
           (finding->was_idle || schedule->period_ns <= NS_PER_DAY);
}

/* A service that is busier for the same hours of each day is no news. A job that has run twice in
 * the range is one finding. */
static void drop_routine(Inquiry *inquiry, guint n) {
    for (guint i = 0; i < n; i++) {
        Candidate *candidate = inquiry_candidate(inquiry, i);
        Finding *finding = &candidate->finding;
        candidate->is_dropped |= finding->period_ns >= NS_PER_DAY && !finding->was_idle &&
                                 span_ns(finding->span) >= 2 * NS_PER_HOUR;
        for (guint j = 0; finding->period_ns && !candidate->is_dropped && j < n; j++) {
            Candidate *other = inquiry_candidate(inquiry, j);
            int64_t apart_ns = finding->span.from_ns - other->finding.span.from_ns;
            uint64_t off_ns =
                ((uint64_t)ABS(apart_ns) + finding->period_ns / 20) % finding->period_ns;
            if (j == i || other->owner != candidate->owner || !candidate_is_change(other) ||
                off_ns > finding->period_ns / 10 ||
                episode_cost(&other->episode) > LIKE * episode_cost(&candidate->episode) ||
                (other->finding.period_ns != finding->period_ns && apart_ns < 0))
                continue;
            finding->n_times += other->finding.n_times;
            other->is_dropped = true;
        }
    }
}

bool inquiry_look_back(Inquiry *inquiry, size_t most, GError **error) {
    guint n = (guint)MIN(inquiry->candidates->len, most);
    for (const Schedule *schedule = schedules; schedule < schedules + G_N_ELEMENTS(schedules);
         schedule++) {
        g_autoptr(GArray) questions = g_array_new(FALSE, FALSE, sizeof(Question));
        for (guint i = 0; i < n; i++)
            if (may_follow(inquiry, inquiry_candidate(inquiry, i), schedule))
                g_array_append_vals(questions,
                                    &(Question){.candidate = inquiry_candidate(inquiry, i)}, 1);
        for (unsigned k = 1; k <= schedule->n_periods && questions->len > 0; k++) {
            if (!ask(&(LookBack){inquiry, questions}, k * schedule->period_ns, schedule->slack_ns,
                     error))
                return false;
            settle(questions, schedule, schedule->n_periods - k);
        }
    }
    drop_routine(inquiry, n);
    return true;
}
