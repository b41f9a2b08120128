/* Chooses the width of the rows of a report by time. A slice counts whole in the step in which it
 * starts, so steps can be compared only if each holds a whole number of slices. */
#pragma once

#include "lib/select/history.h"

/* The most steps that a range is cut into when no width is asked for. */
#define MOST_ROUND_STEPS 30

typedef struct StepChooser StepChooser;

StepChooser *step_chooser_new(void);
void step_chooser_free(StepChooser *chooser);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StepChooser, step_chooser_free)

/* The round width for a range, whatever its slices. */
uint64_t step_round_width(Span span);

/* Show it every slice of the range. */
void step_chooser_add(StepChooser *chooser, const Slice *slice, FoldLevel folding);
/* The least multiple of the slices' length that is at least `asked_ns`. 0 asks for a round width.
 */
uint64_t step_chooser_pick(const StepChooser *chooser, uint64_t asked_ns);
