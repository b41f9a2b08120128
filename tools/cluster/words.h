/* An analysis in plain words. Names in them are not yet printable. */
#pragma once

#include "tools/cluster/analysis.h"

typedef struct {
    bool by_rank;             /* for members_describe() */
    char *verdict;            /* "20 processes fall into 3 groups." */
    char *names[MOST_GROUPS]; /* of each group's members */
    char *
        findings[MOST_GROUPS]; /* how each differs from group 0; for that, how it varies, or NULL */
    GPtrArray *notes;          /* char *: what was left out */
} Words;

Words *words_new(const Analysis *analysis);
void words_free(Words *words);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Words, words_free)
