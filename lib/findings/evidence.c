/* Chooses the samples that show a finding, and names the function in them that explains it. */
#include <math.h>

#include "lib/base/hash.h"
#include "lib/findings/inquiry.h"
#include "lib/views/calls.h"
#include "lib/views/changes.h"
#include "lib/views/function_pairs.h"

#define COMPARED_NS (10 * NS_PER_MINUTE) /* on each side, unless steps are long or short */
#define LEAST_SHARE 0.2                  /* of a function that is named */

static void choose_selectors(const Inquiry *inquiry, Candidate *candidate) {
    Finding *finding = &candidate->finding;
    const char **patterns = finding->evidence.patterns;
    if (inquiry->summary->profile->hosts->len > 1 && finding->kind != FINDING_GAP)
        patterns[SELECT_HOST] = finding->host;
    if (!candidate->owner)
        return;
    const char *place = candidate->owner->key.place;
    patterns[finding->container ? SELECT_CONTAINER : SELECT_UNIT] = place;
    if (finding->n_commands == 1)
        patterns[SELECT_COMMAND] = finding->command;
    else
        patterns[SELECT_UNDER] = finding->parent;
    patterns[SELECT_STATE] = wait_state_name(finding->state);
    /* The user is named only where another one runs that command too. */
    for (guint i = 0; finding->n_commands == 1 && i < inquiry->activity->series->len; i++) {
        const SeriesKey *other = &((const Series *)inquiry->activity->series->pdata[i])->key;
        if (other->command == finding->command && other->host->name == finding->host &&
            other->user && other->user != finding->user && (!place || other->unit == finding->unit))
            patterns[SELECT_USER] = finding->user;
    }
}

/* Where it can, it makes the two sides equally long and adjacent, as `diff` does by default. */
static void choose_times(const Inquiry *inquiry, Candidate *candidate) {
    const Activity *activity = inquiry->activity;
    Finding *finding = &candidate->finding;
    Evidence *evidence = &finding->evidence;
    Episode episode = candidate->episode;
    if (finding->kind == FINDING_GAP) {
        uint64_t margin_ns = MAX(span_ns(finding->span), 2 * MAX(activity->step_ns, NS_PER_SECOND));
        evidence->range =
            (TimeRange){time_floor(finding->span.from_ns - (int64_t)margin_ns, NS_PER_SECOND),
                        time_floor(finding->span.to_ns + (int64_t)margin_ns, NS_PER_SECOND)};
        return;
    }
    evidence->has_base = !episode.was_idle || finding->state != WAIT_NONE;
    uint32_t most = (uint32_t)CLAMP(COMPARED_NS / activity->step_ns, 2, 32);
    if (evidence->has_base || episode.is_lasting) {
        episode.to = MIN(episode.to, episode.from + most);
        if (evidence->has_base && episode.is_lasting)
            episode.to =
                MIN(episode.to, episode.from + MAX(episode.base_to - episode.base_from, 4));
        episode.base_from = MAX(episode.base_from,
                                episode.base_to - MIN(episode.base_to, episode.to - episode.from));
        /* A base must not lie in a gap. */
        if (host_seconds(owner_host(candidate->owner), finding->state, episode.base_from,
                         episode.base_to) <= 0)
            episode.base_from = candidate->episode.base_from;
    }
    evidence->range =
        (TimeRange){activity_time(activity, episode.from), activity_time(activity, episode.to)};
    evidence->base = (TimeRange){activity_time(activity, episode.base_from),
                                 activity_time(activity, episode.base_to)};
}

static Profile *read_side(const Inquiry *inquiry, const Finding *finding, TimeRange range,
                          bool with_stacks, GError **error) {
    Query query = {inquiry->query->selection,
                   KEYS(KEY_IMAGE, KEY_SYMBOL),
                   .functions_as_symbols = true,
                   .stacks = with_stacks ? FRAMES_REAL : FRAMES_NONE,
                   .names = inquiry->query->names,
                   .shown.top = 1,
                   .progress = inquiry->query->progress,
                   .progress_data = inquiry->query->progress_data};
    const char *patterns[N_SELECTORS][2] = {{NULL}};
    for (Selector s = 0; s < N_SELECTORS; s++)
        if ((patterns[s][0] = finding->evidence.patterns[s]))
            query.selection.patterns[s] = patterns[s];
    query.selection.range = range;
    if (finding->state != WAIT_NONE) {
        query.selection.samples = SAMPLES_OF_WAITS;
        query.selection.patterns[SELECT_EVENT] = NULL;
    }
    return query_run(&query, error);
}

/* Whether it is the program's own code, rather than what every program calls. */
static bool is_own_code(const Place *place) {
    const Image *image = place->image;
    return place->function && image && !place->function->is_unnamed &&
           (image->language || image->kind == IMAGE_JIT ||
            (image->kind == IMAGE_FILE && !path_is_system_library(image->path ?: "")));
}

static void name(const Inquiry *inquiry, Finding *finding, const Place *place, double share) {
    if (!place->function || place->function->is_unnamed || share < LEAST_SHARE)
        return;
    finding->function =
        text_set_intern(inquiry->summary->strings,
                        function_name(place->function) ?: function_label(place->function));
    finding->function_share = fmin(share, 1);
}

/* With no base, all that it did explains it. A wait's row is already the caller that waited. */
static void name_largest(const Inquiry *inquiry, Finding *finding, const Profile *profile) {
    const Row *best = NULL;
    for (guint i = 0; i < profile->rows->len; i++) {
        const Row *row = profile->rows->pdata[i];
        if (!best || row->amounts[0].count > best->amounts[0].count ||
            (row->amounts[0].count == best->amounts[0].count &&
             row_compare(row, best, &(Keys)KEYS(KEY_IMAGE, KEY_SYMBOL)) < 0))
            best = row;
    }
    if (best && (finding->state == WAIT_NONE || is_own_code(&best->place)))
        name(inquiry, finding, &best->place,
             percent_of(best->amounts[0].count, profile_event(profile, 0)->selected.count) / 100);
}

/* Returns whether the function that it found is the program's own, and accounts for most. */
static bool name_change(const Inquiry *inquiry, Finding *finding, Profile *base, Profile *new) {
    function_pairs_label(base, new);
    Sides sides = {{base, new},
                   {coverage_seconds(&base->coverage), coverage_seconds(&new->coverage)},
                   .is_inclusive = new->stacks != NULL,
                   .all_events = !inquiry->query->selection.patterns[SELECT_EVENT]};
    g_autoptr(GArray) comparisons = changes_compare(&sides);
    const Comparison *comparison = (const void *)comparisons->data;
    const Change *best = NULL;
    for (guint i = 0; comparisons->len && i < comparison->changes->len; i++) {
        const Change *change = &g_array_index(comparison->changes, Change, i);
        if (change->rise > 0 && change->significant && (change->lead == 1 || !sides.is_inclusive) &&
            (!best || change->rise > best->rise))
            best = change;
    }
    if (!best || comparison->whole.rise <= 0 ||
        (finding->state != WAIT_NONE && !is_own_code(&best->place)))
        return false;
    double share = best->rise / comparison->whole.rise;
    if (sides.is_inclusive && share <= finding->function_share / 2)
        return false;
    name(inquiry, finding, &best->place, share);
    finding->evidence.is_inclusive = sides.is_inclusive && share >= LEAST_SHARE;
    return is_own_code(&best->place) && share >= 0.5;
}

/* Folded history has functions only by the hour or the day, so the range takes whole buckets. The
 * base must then end before the first of them. */
static void step_back_from(Evidence *evidence, const Coverage *coverage) {
    if (!(coverage->flags & SLICE_FOLDED) || coverage->span.from_ns >= evidence->base.until_ns)
        return;
    int64_t length_ns = evidence->base.until_ns - evidence->base.since_ns;
    evidence->base.until_ns = time_floor(coverage->span.from_ns, NS_PER_SECOND);
    evidence->base.since_ns = evidence->base.until_ns - length_ns;
}

static bool has_stacks(const Profile *profile) {
    return profile->stacks && profile->selected && calls_check(profile, NULL);
}

/* The stacks are read only if the innermost functions leave it open. For waits they always do,
 * since the innermost is often only the program's way of locking. */
static bool compare_stacks(const Inquiry *inquiry, Finding *finding, const Profile *flat,
                           Profile *base, GError **error) {
    Evidence *evidence = &finding->evidence;
    if (!(flat->coverage.flags & base->coverage.flags & SLICE_STACKS))
        return true;
    g_autoptr(Profile) new = read_side(inquiry, finding, evidence->range, true, error);
    g_autoptr(Profile) old = new ? read_side(inquiry, finding, evidence->base, true, error) : NULL;
    if (old && has_stacks(new) && old->stacks && calls_check(old, NULL))
        name_change(inquiry, finding, old, new);
    return old != NULL;
}

bool inquiry_explain(const Inquiry *inquiry, Candidate *candidate, GError **error) {
    Finding *finding = &candidate->finding;
    Evidence *evidence = &finding->evidence;
    choose_selectors(inquiry, candidate);
    choose_times(inquiry, candidate);
    if (finding->kind == FINDING_GAP)
        return true;
    g_autoptr(Profile) new = read_side(inquiry, finding, evidence->range, false, error);
    if (!new)
        return false;
    finding->kept = new->thinning ? new->kept : 0;
    bool is_of_waits = finding->state != WAIT_NONE;
    step_back_from(evidence, &new->coverage);
    g_autoptr(Profile) base = NULL;
    if ((evidence->has_base || is_of_waits) &&
        !(base = read_side(inquiry, finding, evidence->base, false, error)))
        return false;
    evidence->has_base =
        base && (is_of_waits ? base->events->len > 0 : base->selected > 0) &&
        base->coverage.span.to_ns <= new->coverage.span.from_ns + (int64_t)SHORTEST_GAP_NS;
    if (finding->kind == FINDING_NEW_BUILD || !new->selected)
        return true;
    if (!evidence->has_base) {
        /* What it does all the time would pass for the cause. */
        if (finding->was_idle)
            name_largest(inquiry, finding, new);
        return true;
    }
    if (name_change(inquiry, finding, base, new) && !is_of_waits)
        return true;
    if (!finding->function && finding->was_idle)
        name_largest(inquiry, finding, new);
    return compare_stacks(inquiry, finding, new, base, error);
}
