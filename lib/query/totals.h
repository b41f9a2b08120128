/* Which questions the exact totals of thinned history answer. Those are kept for each image and
 * owner, which is a task without its process, job and command line. */
#pragma once

#include "lib/query/query.h"

/* Whether it keeps or leaves out whole owners. A pattern of commands may match a command line. */
static inline bool selection_is_of_owners(const Selection *selection) {
    static const Selector finer[] = {SELECT_COMMAND, SELECT_UNDER,    SELECT_PID,
                                     SELECT_TID,     SELECT_JOB,      SELECT_RANK,
                                     SELECT_CPU,     SELECT_FUNCTION, SELECT_SYMBOL};
    for (size_t i = 0; i < G_N_ELEMENTS(finer); i++)
        if (selection->patterns[finer[i]])
            return false;
    return selection->samples == SAMPLES_OF_CPUS;
}

/* Whether the weights of its kept samples add up to its true total, as those of each owner do. */
static inline bool selection_has_exact_total(const Selection *selection) {
    return selection_is_of_owners(selection) && !selection_is_of_machine_code(selection) &&
           !selection->patterns[SELECT_EXCLUDE_IMAGE];
}

/* Whether its rows tell only owners, images and times apart. */
static inline bool query_is_of_owners(const Query *query) {
    static const Key coarse[] = {KEY_IMAGE, KEY_APP,       KEY_USER, KEY_POD, KEY_CGROUP,
                                 KEY_UNIT,  KEY_CONTAINER, KEY_HOST, KEY_TIME};
    size_t n = keys_have(&query->keys, KEY_COMMAND) && !query->whole_commands;
    for (size_t i = 0; i < G_N_ELEMENTS(coarse); i++)
        n += keys_have(&query->keys, coarse[i]);
    return n == query->keys.n && !query->stacks && !query->functions_as_symbols &&
           selection_is_of_owners(&query->selection);
}
