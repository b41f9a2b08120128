/* One selector's patterns, and what they have met so far.
 *
 * A pattern that equals some name stops being a glob, so that "[kernel]" and "operator*" mean
 * themselves. If filter_needs_survey(), show the filter every name once before trusting it. */
#pragma once

#include "lib/format/command.h"
#include "lib/format/manifest.h"
#include "lib/select/function_label.h"
#include "lib/select/selection.h"

typedef struct Filter Filter;

/* Fails with ERROR_USAGE for a pattern that the selector cannot take. */
Filter *filter_new(Selector selector, const char *const *patterns, GError **error);
void filter_free(Filter *filter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Filter, filter_free)

/* In these three a NULL filter keeps everything. `name` is NULL if unknown; it is a cgroup's path
 * for units and containers, and not demangled for symbols. */
bool filter_needs_survey(const Filter *filter);
bool filter_keeps(Filter *filter, const char *name);
bool filter_keeps_number(Filter *filter, int32_t number); /* negative if unknown */

/* As filter_keeps(), for a name that may have no samples: the filter learns nothing from it. */
bool filter_would_keep(const Filter *filter, const char *name);
/* The same two for the selectors of symbols and functions, which also take the labels of
 * function_label.h. Only a pattern that ends in INLINED_SUFFIX keeps an inlined function. */
bool filter_keeps_function(Filter *filter, const FunctionFacts *function);
bool filter_would_keep_function(const Filter *filter, const FunctionFacts *function);
bool filter_selects_inlined(const Filter *filter); /* takes NULL */
/* The patterns, with INLINED_SUFFIX after each name that has matched nothing. NULL if there is no
 * such name, or no filter. */
char **filter_widen_to_inlined(const Filter *filter);
/* Has `filter` meet what `other`, which has the same patterns, has met. */
void filter_learn_from(Filter *filter, const Filter *other);

/* `filters` is indexed by Selector. Asks every one, so that each learns the names that exist. */
bool filters_keep_task(Filter *const *filters, const Task *task);
/* All that filters_keep_task() does if there is no filter from SELECT_APP to SELECT_STATE. */
void filters_learn_program(Filter *const *filters, const Task *task);

/* Has the descriptions below leave out the nearest names, which are not selected. */
void filter_stop_suggesting(Filter *filter);
/* Does that to each filter that has company, since it meets names that the others leave out. */
void filters_combine(Filter *const *filters);

bool filter_has_matched(const Filter *filter);
bool filter_has_met_runtime(const Filter *filter); /* any function that is not native */
/* Names the patterns that matched nothing, and the nearest names that exist. NULL if all matched.
 */
char *filter_describe_misses(const Filter *filter);
/* The same, but only of names that are no glob and no file on this machine. Takes NULL. */
char *filter_describe_unknown_files(const Filter *filter);
/* Adds to `idle` each file that a pattern names and that is none of the paths in `sampled`. */
void filter_list_idle_files(const Filter *filter, const GPtrArray *sampled, GPtrArray *idle);

/* Its command, or else its program's name; NULL if neither is known. */
char *task_command(const Task *task, CommandForm form);

const char *selector_flag(Selector selector); /* without its dashes */
/* What follows the last slash. */
const char *path_base(const char *path);
