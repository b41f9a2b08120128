/* What `everprof diff` does for waits alone. */
#pragma once

#include "tools/cli/reading.h"
#include "tools/diff/output.h"

/* Of one history, leaves out the threads that ran on neither side, unless --idle was given. */
void diff_hide_idle(Reading sides[N_SIDES]);
/* As reading_run(), but it is no failure if waits were sampled and none is selected. */
bool diff_read_waits(Reading *reading, GError **error);

typedef struct {
    Profile *of[N_SIDES];
} Variances;
void variances_clear(Variances *variances);

/* For Sides.variances. */
bool diff_read_variances(Reading sides[N_SIDES], Variances *variances, GError **error);

/* Says so on stderr if CPU time fell while more threads were blocked. */
void diff_point_to_waits(const Diff *diff);
