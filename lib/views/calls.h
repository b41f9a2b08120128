/* The call graph of a profile that has stacks: inclusive totals, callers, callees and arcs.
 *
 * A sample counts once in each row or arc that its stack has, however often it has it. So
 * recursion inflates nothing, and rows overlap instead of adding up to the selection. Results
 * point into the profile. Each costs the number of distinct stacks times their depth. */
#pragma once

#include "lib/query/named_stacks.h"

#define STACKS_REMEDY "set stacks = unwind in everprof.conf, or record with --stacks=unwind"

/* Why samples have no stacks, if these are damaged or were left out of an archive; else NULL. */
const char *calls_explain_loss(const Profile *profile);
/* Fails if samples were selected and none has a stack. */
bool calls_check(const Profile *profile, GError **error);

typedef enum {
    CALLS_INCLUSIVE,
    CALLS_CALLERS,
    CALLS_CALLEES,
    CALLS_INNERMOST, /* each stack in one row only; for a wait, that of its place in the kernel */
} CallKind;

/* The samples of one event that have one of the functions asked about on their stack. */
typedef struct {
    Amount total;
    Amount self;      /* it is the innermost frame */
    Amount outermost; /* it has no caller */
} Focus;

typedef struct {
    CallKind kind;
    /* Row *. After a row's amounts come as many again: those in which it is the innermost frame. */
    GPtrArray *rows;
    GHashTable *real_rows;  /* a set: those with a frame that is not inlined */
    GHashTable *outer_rows; /* a set, of an inclusive view by function: see outer_frames.h */

    /* Of callers and callees. */
    Focus *focus;       /* for each event */
    uint32_t n_matched; /* functions */
    char *match;        /* the name of one of them, or NULL */
    char *misses;       /* names the patterns that matched nothing, or NULL */
} CallView;

/* `keys` are those of the query. `patterns` are as for --symbol, but match any frame, and labels
 * too; NULL for CALLS_INCLUSIVE and CALLS_INNERMOST. If they match a function of a runtime, or the
 * keys have functions and no symbols, the view is of the stacks that function_stacks.h makes. */
CallView *call_view_new(const Profile *profile, const Keys *keys, CallKind kind,
                        const char *const *patterns, GError **error);
void call_view_free(CallView *view);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CallView, call_view_free)

/* The rows of CALLS_INCLUSIVE alone, for Shown.stack_rows. */
GPtrArray *calls_inclusive_rows(const Profile *profile, const Keys *keys);

/* The arcs between functions, for each origin: Row * in pairs, the caller and then the callee. The
 * caller has the arc's amounts, and the callee has none. */
GPtrArray *calls_arcs(const Profile *profile);

/* What the above are made of. `groups` gives each node a group from 1 to `n_groups`, or 0 for none.
 * Visits each group and origin that has samples, with amounts as in a CallView's row. */
typedef void GroupVisitor(uint32_t group, const Origin *origin, const Amount *amounts, void *data);
void calls_sum(const Profile *profile, const uint32_t *groups, uint32_t n_groups,
               GroupVisitor *visit, void *data);
