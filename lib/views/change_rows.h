/* Pairs the rows of two profiles, and sums them into a comparison's changes. Private to changes.c.
 */
#pragma once

#include "lib/views/changes.h"

/* Fills `comparison->changes` with their names, amounts, variances and leads, in no order. The
 * comparison has its divisors and the amounts of its whole. */
void change_rows_gather(Comparison *comparison, const Sides *sides);

/* 0 for two that are one row. */
int change_compare_names(const Change *a, const Change *b, const Keys *keys);
void change_clear(void *change);
