/* Sums one part's counts for Query.owners_only. A busy hour has millions of groups of counts, but
 * only some hundreds of owners, so a small table takes them far faster than cells would. */
#pragma once

#include "lib/select/part_selection.h"

typedef struct OwnerSums OwnerSums;

/* NULL if the table would be too large. */
OwnerSums *owner_sums_new(const Manifest *manifest);
void owner_sums_free(OwnerSums *sums);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OwnerSums, owner_sums_free)

void owner_sums_add(OwnerSums *sums, const CountGroup *groups, size_t n_groups);
/* Shows each sum as a group of one count, with offset 0 and the first task of its owner. */
void owner_sums_visit(const OwnerSums *sums, CountVisitor *visit, void *data);
