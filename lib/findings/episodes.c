#include "lib/findings/episodes.h"

#include <gsl/gsl_statistics_double.h>
#include <math.h>

/* In standard deviations. A day has a million boundaries to test, over all owners and widths. A
 * fall only ends an episode or begins a dip, so it needs less. */
#define RISE_SIGMAS 6.0
#define FALL_SIGMAS 4.0
#define LEAST_RATIO 1.2
#define LEAST_SPIKE_RATIO 1.5
#define IDLE_RATIO 30
#define WIDEST 32       /* steps */
#define BASE_STEPS 16   /* from which the level before an edge is taken */
#define LEAST_BEFORE 4  /* steps before the first edge */
#define LEAST_LASTING 5 /* steps */
#define SMOOTHING 5.0   /* samples added to each side of a ratio, so that a few do not sway it */
#define BACK 0.3        /* an episode has ended when this much of what it added is left */
#define LONGEST_SPIKE_NS NS_PER_HOUR
#define LONGEST_HOLE_NS (30 * NS_PER_MINUTE) /* across a longer gap, no change is abrupt */

/* Sums over the watched steps before one. Positions count only those. */
typedef struct {
    double seconds, samples, watched;
    double units; /* the load that a sample stands for around there, times `watched` */
    uint32_t step, n_holes;
} Sum;

typedef struct {
    uint32_t at, width;
    bool is_rise;
} Edge;

typedef struct {
    const Curve *curve;
    Sum *sums;
    uint32_t n;
    double *scratch; /* room for n */
    GArray *edges;
    double narrowest_wander; /* negative until it is needed */
} Search;

static Sum window(const Search *search, uint32_t from, uint32_t to) {
    Sum a = search->sums[from], b = search->sums[to];
    return (Sum){.seconds = fmax(b.seconds - a.seconds, 0),
                 .samples = fmax(b.samples - a.samples, 0),
                 .watched = b.watched - a.watched,
                 .units = b.units - a.units};
}

static double level_of(Sum sum) {
    return sum.watched > 0 ? sum.seconds / sum.watched : 0;
}

static double level(const Search *search, uint32_t from, uint32_t to) {
    return level_of(window(search, from, MIN(to, search->n)));
}

static uint32_t back(uint32_t at, uint32_t steps) {
    return at - MIN(at, steps);
}

static double median_level(const Search *search, uint32_t from, uint32_t to) {
    for (uint32_t i = from; i < to; i++)
        search->scratch[i - from] = level(search, i, i + 1);
    return gsl_stats_median(search->scratch, 1, to - from);
}

static double unit_of(Sum sum) {
    return fmax(sum.samples > 0 ? sum.seconds / sum.samples : 0, sum.units / sum.watched);
}

/* The load that one sample stands for, on the side where that is more. */
static double sample_seconds(Sum a, Sum b) {
    return fmax(unit_of(a), unit_of(b));
}

static double log_ratio(Sum high, Sum low) {
    double smoothing = SMOOTHING * sample_seconds(high, low) / fmin(high.watched, low.watched);
    return log((level_of(high) + smoothing) / (level_of(low) + smoothing));
}

/* A G-test of two Poisson counts, as the square of a number of standard deviations. */
static double sampling_evidence(Sum high, Sum low) {
    double unit = sample_seconds(high, low), a = high.seconds / unit, b = low.seconds / unit;
    double share = high.watched / (high.watched + low.watched);
    return 2 *
           (a * log(a / ((a + b) * share)) + (b > 0 ? b * log(b / ((a + b) * (1 - share))) : 0));
}

/* The standard deviation of the log ratio of neighbouring windows that both have samples, from its
 * median. That of the whole curve is widened for the error of an estimate from few windows. */
static double wander(const Search *search, uint32_t width, uint32_t from, uint32_t to) {
    uint32_t stride = MAX(width / 4, 1), n = 0;
    for (uint32_t at = MAX(from, width); at + width <= MIN(to, search->n); at += stride) {
        Sum before = window(search, at - width, at), after = window(search, at, at + width);
        if (before.seconds > 0 && after.seconds > 0 && sample_seconds(before, after) > 0)
            search->scratch[n++] = fabs(log_ratio(after, before));
    }
    if (n == 0)
        return 0;
    double error = from == 0 && to >= search->n ? 2.5 / sqrt((double)n * stride / width) : 0;
    return 1.4826 * gsl_stats_median(search->scratch, 1, n) * (1 + error);
}

static bool is_idle(Sum high, Sum low, uint32_t width) {
    return level_of(high) >= IDLE_RATIO * level_of(low) &&
           low.seconds <= 2 * width * sample_seconds(high, low);
}

static bool differs(const Search *search, Sum high, Sum low) {
    return level_of(high) - level_of(low) >= search->curve->least_rise &&
           level_of(high) >= LEAST_RATIO * level_of(low) && sample_seconds(high, low) > 0;
}

/* `usual` is the wander at the edge's width over the whole curve; negative until it is needed. */
static bool is_beyond_noise(Search *search, Edge edge, Sum high, Sum low, double *usual) {
    if (!differs(search, high, low))
        return false;
    uint32_t width = edge.width, reach = MAX(48, 8 * width);
    double room =
        pow(edge.is_rise ? RISE_SIGMAS : FALL_SIGMAS, -2) - 1 / sampling_evidence(high, low);
    if (room <= 0 || (edge.is_rise && is_idle(high, low, width)))
        return room > 0;
    if (search->narrowest_wander < 0)
        search->narrowest_wander = wander(search, 1, 0, search->n);
    if (*usual < 0)
        *usual = fmax(wander(search, width, 0, search->n), search->narrowest_wander / sqrt(width));
    double most_wander = log_ratio(high, low) * sqrt(room);
    return *usual <= most_wander &&
           wander(search, width, back(edge.at, reach), edge.at + reach) <= most_wander;
}

static bool is_edge(Search *search, Edge edge, double *usual) {
    uint32_t at = edge.at, width = edge.width;
    Sum before = window(search, at - width, at), after = window(search, at, at + width);
    if (search->sums[at + width - 1].n_holes != search->sums[at - width].n_holes)
        return false;
    if (!edge.is_rise)
        return is_beyond_noise(search, edge, before, after, usual);
    if (!is_beyond_noise(search, edge, after, before, usual))
        return false;
    /* A low step or two are not the level to rise from. */
    double typical =
        median_level(search, back(at, MAX(BASE_STEPS, 2 * width)), at) * before.watched;
    before.samples *= before.seconds > 0 ? fmax(typical / before.seconds, 1) : 0;
    before.seconds = fmax(before.seconds, typical);
    return is_beyond_noise(search, edge, after, before, usual);
}

/* Whether the load after a dip is higher than before it, as when a restart brings a regression. */
static bool rises_across(Search *search, uint32_t dip_from, uint32_t dip_to) {
    for (uint32_t width = 2; width <= MIN(WIDEST, dip_from) && dip_to + width <= search->n;
         width *= 2)
        if (is_beyond_noise(search, (Edge){dip_to, width, true},
                            window(search, dip_to, dip_to + width),
                            window(search, dip_from - width, dip_from), &(double){-1}))
            return true;
    return false;
}

static double height(const Search *search, Edge edge) {
    return fabs(level(search, edge.at, edge.at + edge.width) -
                level(search, edge.at - edge.width, edge.at));
}

/* Narrow windows go first, and a wider one adds only the edges that they missed. Of neighbouring
 * boundaries that pass, the highest is the edge. */
static void find_edges(Search *search, bool is_rise) {
    g_autofree uint32_t *n_before = g_new0(uint32_t, search->n + 2);
    for (uint32_t width = 1; width <= WIDEST && 4 * width <= search->n; width *= 2) {
        guint n_known = search->edges->len;
        double usual = -1;
        Edge best = {0};
        for (uint32_t at = MAX(width, LEAST_BEFORE); at + width <= search->n + 1; at++) {
            Edge edge = {at, width, is_rise};
            if (at + width <= search->n && n_before[at + width] == n_before[at - width + 1] &&
                is_edge(search, edge, &usual)) {
                best = !best.width || height(search, edge) > height(search, best) ? edge : best;
            } else if (best.width) {
                g_array_append_val(search->edges, best);
                best.width = 0;
            }
        }
        for (guint i = n_known; i < search->edges->len; i++)
            for (uint32_t at = g_array_index(search->edges, Edge, i).at; at <= search->n; at++)
                n_before[at + 1]++;
    }
}

static int compare_edges(const void *a, const void *b) {
    return ORDER(((const Edge *)a)->at, ((const Edge *)b)->at);
}

/* Until it is finished, an episode's steps are positions, and it is ongoing while it is open. */
typedef struct {
    Search *search;
    GArray *episodes;
    uint32_t settled;            /* the latest change of level */
    uint32_t high_from, high_to; /* the steps before a fall that no episode accounts for */
} Tracker;

static uint32_t steps_of(const Search *search, uint64_t ns) {
    return (uint32_t)MIN(MAX(ns / search->curve->step_ns, 1), search->n);
}

static double between(const Episode *episode, double share) {
    return episode->before + share * episode_added(episode);
}

/* The first position from which the load is back, if that comes soon; else 0. */
static uint32_t find_return(const Search *search, Episode episode, uint32_t width) {
    uint32_t calm = episode.was_idle ? 1 : 2 * width;
    uint32_t last =
        episode.was_idle ? search->n : episode.from + steps_of(search, LONGEST_SPIKE_NS);
    for (uint32_t at = episode.from + 1; at <= last && at + MIN(calm, width) <= search->n; at++) {
        episode.during = level(search, episode.from, at);
        Sum after = window(search, at, MIN(at + calm, search->n));
        /* A dump or a stop can leave a last step that is too short to have a sample. */
        if (after.watched < window(search, episode.from, at).watched / (at - episode.from) / 2 ||
            level_of(after) > between(&episode, episode.was_idle ? 0.05 : BACK))
            continue;
        while (at + 1 < search->n && level(search, at, at + 1) > between(&episode, 0.5))
            at++;
        return at;
    }
    return 0;
}

static void on_rise(Tracker *tracker, Edge edge) {
    const Search *search = tracker->search;
    Episode episode = {.from = edge.at, .during = level(search, edge.at, edge.at + edge.width)};
    uint32_t base_steps = MAX(BASE_STEPS, 2 * edge.width);
    episode.before = median_level(search, back(edge.at, base_steps), edge.at);
    episode.was_idle = episode.during >= IDLE_RATIO * episode.before;
    double begun = between(&episode, episode.was_idle ? 0.02 : 0.5);
    while (episode.from + 1 < edge.at + edge.width &&
           level(search, episode.from, episode.from + 1) < begun)
        episode.from++;
    while (episode.from > MAX(back(edge.at, edge.width + 1), tracker->settled + 1) &&
           level(search, episode.from - 1, episode.from) > begun)
        episode.from--;

    episode.base_to = episode.from;
    episode.base_from =
        MIN(MAX(back(episode.from, base_steps), tracker->settled), episode.from - 1);
    uint32_t dip = back(episode.from, tracker->high_to);
    bool ends_dip = tracker->high_to && dip <= 2 * (tracker->high_to - tracker->high_from);
    if (ends_dip) {
        episode.base_to = tracker->high_to;
        episode.base_from = MAX(back(tracker->high_to, base_steps), tracker->high_from);
    }
    episode.before = level(search, episode.base_from, episode.base_to);
    episode.was_idle = episode.during >= IDLE_RATIO * episode.before;
    tracker->settled = episode.from;
    tracker->high_to = 0;
    if (ends_dip && !rises_across(tracker->search, episode.base_to, episode.from))
        return;

    GArray *episodes = tracker->episodes;
    const Episode *last =
        episodes->len ? &g_array_index(episodes, Episode, episodes->len - 1) : NULL;
    episode.to = find_return(search, episode, edge.width);
    episode.is_ongoing = !episode.to;
    tracker->settled = episode.to ?: episode.from;
    if (episode.to || !last || !last->is_ongoing ||
        episode.from > last->from + MAX(LEAST_LASTING, 2 * edge.width))
        g_array_append_val(episodes, episode);
}

/* A fall ends each open episode whose level it returns to, or the latest if it undoes its ratio. */
static void on_fall(Tracker *tracker, Edge edge) {
    const Search *search = tracker->search;
    double high = level(search, edge.at - edge.width, edge.at);
    double low = level(search, edge.at + 1 - (edge.at + 1 == search->n), edge.at + 1 + edge.width);
    bool is_latest = true, has_ended = false;
    for (guint i = tracker->episodes->len; i-- > 0;) {
        Episode *open = &g_array_index(tracker->episodes, Episode, i);
        if (!open->is_ongoing)
            continue;
        if (low <= between(open, BACK) ||
            (is_latest && !open->was_idle && high >= low * pow(open->during / open->before, 0.7))) {
            open->to = edge.at;
            open->is_ongoing = false;
            has_ended = true;
        }
        is_latest = false;
    }
    if (!has_ended && !tracker->high_to && edge.at > tracker->settled + edge.width) {
        tracker->high_from = tracker->settled;
        tracker->high_to = edge.at;
    }
    tracker->settled = edge.at;
}

/* Measures it, and turns its positions into steps. Returns whether it is large enough. */
static bool finish(const Search *search, Episode *episode) {
    if (episode->is_ongoing) {
        episode->to = search->n;
        while (episode->to > episode->from + BASE_STEPS &&
               level(search, episode->to - BASE_STEPS, episode->to) < between(episode, BACK))
            episode->to--;
        episode->is_ongoing = episode->to == search->n;
    }
    uint32_t length = episode->to - episode->from;
    episode->is_lasting = length >= LEAST_LASTING &&
                          (episode->is_ongoing ||
                           (!episode->was_idle && length > steps_of(search, LONGEST_SPIKE_NS)));
    episode->during = episode->is_lasting ? level(search, episode->from + 1,
                                                  MIN(episode->to, episode->from + 1 + WIDEST))
                                          : level(search, episode->from, episode->to);
    episode->from = search->sums[episode->from].step;
    episode->to = search->sums[episode->to - 1].step + 1;
    episode->base_from = search->sums[episode->base_from].step;
    episode->base_to = search->sums[episode->base_to - 1].step + 1;
    return episode_added(episode) >= search->curve->least_rise &&
           episode->during >=
               (episode->is_lasting ? LEAST_RATIO : LEAST_SPIKE_RATIO) * episode->before;
}

/* A step with no samples does not tell how coarsely it was sampled, so its neighbours do. */
static double *find_units(const Curve *curve) {
    double *units = g_new0(double, curve->n_steps + 1), unit = 0;
    for (uint32_t i = 0; i < 2 * curve->n_steps; i++) {
        uint32_t step = i < curve->n_steps ? i : 2 * curve->n_steps - 1 - i;
        Load load = curve->loads[step];
        unit = load.samples > 0 ? load.seconds / load.samples : unit;
        bool may_be_missed = curve->missed && load.samples <= 0;
        units[step] = fmax(fmax(units[step], unit), may_be_missed ? curve->missed[step] : 0);
    }
    return units;
}

static uint32_t sum_up(const Curve *curve, Sum *sums) {
    g_autofree double *units = find_units(curve);
    uint32_t n = 0;
    for (uint32_t step = 0; step < curve->n_steps; step++) {
        if (curve->watched[step] <= 0)
            continue;
        Sum *sum = &sums[n];
        sum->step = step;
        sum->n_holes += n > 0 && (step - sum[-1].step - 1) * curve->step_ns > LONGEST_HOLE_NS;
        sums[++n] = (Sum){sum->seconds + curve->loads[step].seconds,
                          sum->samples + curve->loads[step].samples,
                          sum->watched + curve->watched[step],
                          sum->units + units[step] * curve->watched[step],
                          step + 1,
                          sum->n_holes};
    }
    return n;
}

GArray *episodes_find(const Curve *curve) {
    g_autofree Sum *sums = g_new0(Sum, curve->n_steps + 1);
    g_autofree double *scratch = g_new(double, curve->n_steps + 1);
    g_autoptr(GArray) edges = g_array_new(FALSE, FALSE, sizeof(Edge));
    Search search = {curve, sums, sum_up(curve, sums), scratch, edges, -1};
    if (search.n >= EPISODE_LEAST_STEPS)
        find_edges(&search, true);
    if (edges->len > 0)
        find_edges(&search, false);
    g_array_sort(edges, compare_edges);

    g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(Episode));
    Tracker tracker = {&search, .episodes = found};
    for (guint i = 0; i < edges->len; i++) {
        Edge edge = g_array_index(edges, Edge, i);
        if (edge.at > tracker.settled + !edge.is_rise)
            (edge.is_rise ? on_rise : on_fall)(&tracker, edge);
    }
    GArray *episodes = g_array_new(FALSE, FALSE, sizeof(Episode));
    for (guint i = 0; i < found->len; i++)
        if (finish(&search, &g_array_index(found, Episode, i)))
            g_array_append_val(episodes, g_array_index(found, Episode, i));
    return episodes;
}
