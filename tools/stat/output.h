/* The forms that everprof stat writes. */
#pragma once

#include <stdio.h>

#include "lib/views/exact_totals.h"

void stat_write_text(const ExactTotals *totals, const Query *query, FILE *out);
void stat_write_json(const ExactTotals *totals, const Query *query, FILE *out);
void stat_write_csv(const ExactTotals *totals, const Query *query, FILE *out);
