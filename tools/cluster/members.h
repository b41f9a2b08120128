/* What members are called: "ranks 0-6, 8", "processes 41-44 (nginx)", "hosts web1, web2". */
#pragma once

#include "tools/cluster/matrix.h"

/* "process" or "processes", and so on. */
const char *members_noun(Key by, size_t n);

/* Whether a rank tells a member: there is one job, and no two rows have the same. */
bool members_go_by_rank(const Matrix *matrix);

/* `members` are Member *, in the matrix's order. A long list ends with "and N more". */
char *members_describe(const Matrix *matrix, bool by_rank, const GPtrArray *members);
