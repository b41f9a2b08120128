/* The outputs of `everprof cluster`. Writers leave failures in the stream's error flag. */
#pragma once

#include <stdio.h>

#include "lib/query/query.h"
#include "tools/cluster/words.h"

/* Indexed by Method, and NULL-terminated. */
extern const char *const cluster_method_names[];

/* `top` is the most features to show. */
void cluster_write_text(const Query *query, const Analysis *analysis, size_t top, FILE *out);
void cluster_write_json(const Analysis *analysis, FILE *out);
/* Needs the analysis's tree. */
bool cluster_write_html(const Analysis *analysis, FILE *out, GError **error);
/* The matrix on the scale that was analysed, or else in samples. */
void cluster_write_csv(const Analysis *analysis, bool in_samples, FILE *out);
