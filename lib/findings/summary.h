/* What happened in a range: how busy the CPUs were, who used them, and the findings.
 *
 * A finding is a change that is abrupt, large enough to matter, and beyond both sampling noise and
 * its owner's usual wander. One cause gives one finding. The range is read once, without offsets or
 * stacks; earlier history and stacks are read only to judge and explain findings.
 *
 * A summary owns all that it points to. A string is NULL if it is unknown or does not apply, and is
 * as users' programs gave it. */
#pragma once

#include "lib/query/query.h"

typedef enum {
    FINDING_SPIKE,
    FINDING_RISE,
    FINDING_WAIT_RISE,
    FINDING_NEW_PROGRAM,
    FINDING_NEW_BUILD,
    FINDING_GAP,
} FindingKind;

/* "spike", "wait-rise" and so on. */
const char *finding_kind_name(FindingKind kind);

/* The samples that show a finding best. */
typedef struct {
    const char *patterns[N_SELECTORS]; /* each takes the place of the query's, if it is not NULL */
    TimeRange range;
    TimeRange base; /* what to compare the range with, if `has_base` */
    bool has_base;
    bool is_inclusive; /* the explanation is in the stacks */
} Evidence;

typedef struct {
    FindingKind kind;
    Span span;       /* of a finding that came several times, that of the largest */
    bool is_ongoing; /* at the end of the range */

    const char *host, *unit, *container, *user;
    const char *command;   /* of several, the one that added most */
    const char *parent;    /* the nearest ancestor that is more than a shell or a launcher */
    const char *scheduler; /* "cron", if that or its like is an ancestor */
    /* More than 1 if the owner is `parent` with all that it started, or without one the unit. */
    unsigned n_commands;
    unsigned n_other_hosts; /* that had the same finding at the same time */

    WaitState state;       /* WAIT_NONE unless it is a wait-rise */
    double before, during; /* CPUs in use, or threads waiting */
    bool was_idle;         /* the owner did next to nothing before */
    const char *function;
    double function_share; /* of what was added, from 0 to 1 */
    uint64_t kept;         /* the samples that were searched for it, if they are thinned; else 0 */

    unsigned n_times;   /* in the range */
    uint64_t period_ns; /* 0 unless it recurs */

    const char *build; /* the path of a new build that it began with */
    ImageId build_id;
    unsigned n_others;   /* further new builds or new programs that came with it */
    bool has_restarted;  /* it began when its processes were replaced */
    uint64_t unseen_ns;  /* if its command is new: the length of the history that lacks it */
    double used_seconds; /* of CPU, by a new program */

    /* Other changes that began and ended with it. The fields are of the largest. */
    struct {
        unsigned n;
        const char *command;
        WaitState state;
        double added;
    } meanwhile;

    Evidence evidence;
} Finding;

typedef struct {
    const char *name;
    double share; /* of the selection, from 0 to 1 */
    double cpus;  /* on average over the time that was sampled */
} Consumer;

typedef struct {
    Profile *profile; /* has no rows; gives coverage, hosts, warnings, notices and `why_empty` */
    /* Set if no event tells CPU time. `cpus` are then thousands of millions of this event a second,
     * and there are no spikes or rises. */
    const char *event;
    int64_t first_step_ns;
    uint64_t step_ns;
    GArray *cpus;             /* double: in use in each step, over all hosts; NAN if not sampled */
    GArray *units, *commands; /* Consumer, largest first */
    GArray *findings;         /* Finding, most important first */
    unsigned n_left_out;      /* findings past the limit */
    bool has_waits;           /* they were sampled, and the selection lets them be judged */
    bool is_too_short;        /* for any spike or rise to be found */

    /* Private. */
    GHashTable *strings;
} Summary;

/* Uses the query's selection, names and progress. A range with no start is the last 24 hours that
 * the stores hold of it. An empty selection is no failure. Fails with ERROR_USAGE if it selects
 * waits, functions or symbols. */
Summary *summary_new(const Query *query, size_t most_findings, GError **error);
void summary_free(Summary *summary);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Summary, summary_free)
