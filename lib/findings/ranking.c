/* Orders the candidates, and merges those that one cause brought about. */
#include <math.h>

#include "lib/findings/inquiry.h"

#define MOST_COMPARED 500 /* of the most important, each with each */

/* What happened once comes first, then holes that could hide such a thing, then what is new, and
 * last what is routine. */
static int tier_of(const Inquiry *inquiry, const Finding *finding) {
    if (finding->kind == FINDING_GAP)
        return 20 * span_ns(finding->span) >= span_ns(inquiry->summary->profile->coverage.span) ? 1
                                                                                                : 3;
    if (finding->kind > FINDING_WAIT_RISE)
        return 2;
    return finding->period_ns || finding->n_times > 5 ? 4 : 0;
}

/* Height counts for more than length. A thread that waits counts as half a CPU, and many of them
 * for less each, since one stall holds up as many as there are. */
static double weight_of(const Candidate *candidate) {
    const Finding *finding = &candidate->finding;
    double seconds = (double)span_ns(finding->span) / NS_PER_SECOND;
    if (finding->kind > FINDING_WAIT_RISE)
        return finding->kind == FINDING_GAP ? seconds : finding->used_seconds;
    double added = finding->during - finding->before;
    if (finding->state != WAIT_NONE)
        added = fmin(added / 2, sqrt(added));
    return added * sqrt(seconds * finding->n_times * (1 + finding->n_other_hosts)) *
           (finding->build || finding->has_restarted ? 3 : 1) * (finding->is_ongoing ? 2 : 1);
}

static int compare_importance(const void *left, const void *right, void *inquiry) {
    const Candidate *a = left, *b = right;
    const Finding *x = &a->finding, *y = &b->finding;
    int order =
        ORDER(a->is_dropped, b->is_dropped) ?: ORDER(tier_of(inquiry, x), tier_of(inquiry, y));
    order = order ?: ORDER(weight_of(b), weight_of(a)) ?: ORDER(x->span.from_ns, y->span.from_ns);
    return order ?: g_strcmp0(x->host, y->host) ?: g_strcmp0(x->command, y->command);
}

void inquiry_rank(Inquiry *inquiry) {
    g_array_sort_with_data(inquiry->candidates, compare_importance, inquiry);
    guint n = inquiry->candidates->len;
    while (n > 0 && inquiry_candidate(inquiry, n - 1)->is_dropped)
        n--;
    g_array_set_size(inquiry->candidates, n);
}

static bool coincide(const Episode *a, const Episode *b) {
    return steps_are_near(a->from, b->from) && a->from < b->to && b->from < a->to &&
           (steps_are_near(a->to, b->to) || (a->is_lasting && b->is_lasting));
}

static bool lies_within(const Episode *inner, const Episode *outer) {
    return outer->is_lasting ? steps_are_near(inner->from, outer->from)
                             : inner->from + NEAR_STEPS >= outer->from && inner->from < outer->to &&
                                   inner->to <= outer->to + NEAR_STEPS;
}

static bool is_same_command(const Candidate *a, const Candidate *b) {
    return a->finding.command == b->finding.command && a->owner->key.place == b->owner->key.place;
}

/* A line of a crontab such as `pg_dump | gzip` has no script to name it by. */
static bool are_one_pipeline(const Finding *a, const Finding *b) {
    return a->was_idle && b->was_idle && a->n_commands == 1 && b->n_commands == 1 &&
           a->unit == b->unit && a->user == b->user && a->parent == b->parent &&
           a->scheduler == b->scheduler && a->period_ns == b->period_ns;
}

/* Whether `effect` is best told as part of `cause`. Both are changes on one host. */
static bool explains(const Candidate *cause, const Candidate *effect) {
    const Finding *c = &cause->finding, *e = &effect->finding;
    bool is_larger = episode_added(&cause->episode) >= episode_added(&effect->episode);
    bool is_own = is_same_command(cause, effect);
    if ((e->build || e->has_restarted) && !is_own)
        return false;
    bool are_together = coincide(&cause->episode, &effect->episode);
    bool are_one_series = c->period_ns && c->period_ns == e->period_ns;
    if (are_one_series) {
        uint64_t apart_ns = (uint64_t)ABS(c->span.from_ns - e->span.from_ns);
        are_together |= apart_ns % c->period_ns == 0 &&
                        steps_are_near(cause->episode.to - cause->episode.from,
                                       effect->episode.to - effect->episode.from);
    } else if (e->n_times > 1 && (c->n_times == 1 || c->period_ns != e->period_ns)) {
        return false;
    }
    bool is_within = are_together || lies_within(&effect->episode, &cause->episode);
    if (e->state == WAIT_RUNNABLE)
        return c->state == WAIT_RUNNABLE ? are_together && is_larger
               : c->state == WAIT_NONE   ? is_within
                                         : is_own && is_within;
    if (e->state == WAIT_NONE && c->state == WAIT_NONE && e->was_idle)
        return are_together && is_larger && are_one_pipeline(c, e);
    if (e->state == WAIT_NONE && c->state == WAIT_NONE)
        return are_together && (is_larger || c->was_idle || c->build);
    if (c->state == WAIT_NONE && c->was_idle)
        return is_within &&
               (is_own || e->state == WAIT_DISK || (e->parent && e->parent == c->parent));
    if (c->state == WAIT_RUNNABLE || (e->state == WAIT_NONE && e->was_idle))
        return false;
    return are_together && is_larger && (is_own || c->state == e->state);
}

static void absorb(Finding *cause, const Finding *effect) {
    double added = effect->during - effect->before;
    cause->meanwhile.n += 1 + effect->meanwhile.n;
    if (added <= cause->meanwhile.added)
        return;
    cause->meanwhile.command = effect->command;
    cause->meanwhile.state = effect->state;
    cause->meanwhile.added = added;
}

/* A deploy takes a while to reach every host. */
static bool is_same_elsewhere(const Candidate *a, const Candidate *b) {
    const Finding *x = &a->finding, *y = &b->finding;
    bool is_one_build = x->build && y->build && image_id_equal(&x->build_id, &y->build_id);
    return x->kind == y->kind && x->kind != FINDING_GAP && x->state == y->state &&
           x->period_ns == y->period_ns && is_same_command(a, b) && !x->build == !y->build &&
           (is_one_build || x->period_ns || steps_are_near(a->episode.from, b->episode.from));
}

void inquiry_merge(Inquiry *inquiry) {
    guint n = MIN(inquiry->candidates->len, MOST_COMPARED);
    for (guint i = 0; i < n; i++)
        for (guint j = 0; j < n; j++) {
            Candidate *a = inquiry_candidate(inquiry, i), *b = inquiry_candidate(inquiry, j);
            if (i == j || !candidate_is_change(a) || !candidate_is_change(b) ||
                a->finding.host != b->finding.host || !explains(a, b))
                continue;
            absorb(&a->finding, &b->finding);
            b->is_dropped = true;
        }
    for (guint i = 0; i < n; i++) {
        Candidate *a = inquiry_candidate(inquiry, i);
        g_autoptr(GHashTable) hosts = g_hash_table_new(NULL, NULL);
        g_hash_table_add(hosts, (char *)a->finding.host);
        for (guint j = i + 1; !a->is_dropped && j < n; j++) {
            Candidate *b = inquiry_candidate(inquiry, j);
            if (b->is_dropped || !is_same_elsewhere(a, b) ||
                !g_hash_table_add(hosts, (char *)b->finding.host))
                continue;
            a->finding.n_other_hosts++;
            b->is_dropped = true;
        }
    }
}
