/* What summary_new() shares with its stages, which are listed here in their order. Private to
 * lib/findings. */
#pragma once

#include "lib/findings/owners.h"
#include "lib/findings/summary.h"

/* Changes that are this few steps apart came together. */
#define NEAR_STEPS 2

/* A finding that may yet be merged with another, or dropped. */
typedef struct {
    Finding finding;
    const Owner *owner; /* NULL for a gap */
    Episode episode;    /* of what is new: from its first step to its last */
    bool is_dropped;
} Candidate;

typedef struct {
    const Query *query;
    Summary *summary;
    Span stored;        /* all that the stores hold */
    Activity *activity; /* of the range, and of a while before it */
    Owners *owners;
    uint32_t first_step; /* of the range */
    bool selects_some;   /* of what ran on a host */
    bool is_recorded;    /* the samples are of one command */
    GArray *candidates;
} Inquiry;

static inline Candidate *inquiry_candidate(const Inquiry *inquiry, guint index) {
    return &g_array_index(inquiry->candidates, Candidate, index);
}

static inline bool steps_are_near(uint32_t a, uint32_t b) {
    return MAX(a, b) - MIN(a, b) <= NEAR_STEPS;
}

static inline bool candidate_is_change(const Candidate *candidate) {
    return !candidate->is_dropped && candidate->finding.kind <= FINDING_WAIT_RISE;
}

/* causes.c: adds each spike and rise once, under the owner that accounts for it. */
void inquiry_find_changes(Inquiry *inquiry);
/* The least rise of that owner that matters. */
double inquiry_least_rise(const Inquiry *inquiry, const Owner *owner);
/* With its time and its names, which are those of `series`. */
Candidate inquiry_make_candidate(const Inquiry *inquiry, FindingKind kind, const Owner *owner,
                                 const Episode *episode, const Series *series);

/* recurrence.c: makes one candidate of an owner's like episodes, and drops those before the range.
 * The second then looks for the first `most` in earlier hours and days. */
void inquiry_join_repeats(Inquiry *inquiry);
bool inquiry_look_back(Inquiry *inquiry, size_t most, GError **error);

/* novelty.c: says which changes began with a new build, a new program or a restart, and adds the
 * other new builds and programs. */
bool inquiry_find_novelties(Inquiry *inquiry, GError **error);

/* ranking.c: the first sorts the candidates by importance, and removes the dropped. The second
 * merges those that came together. */
void inquiry_rank(Inquiry *inquiry);
void inquiry_merge(Inquiry *inquiry);

/* gaps.c */
void inquiry_find_gaps(Inquiry *inquiry);

/* evidence.c: sets the finding's evidence and its function. */
bool inquiry_explain(const Inquiry *inquiry, Candidate *candidate, GError **error);
