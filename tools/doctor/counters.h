/* everprof doctor --counters: whether each common event is counted, and sampled, where it happens.
 */
#pragma once

#include "tools/doctor/counter_trial.h"
#include "tools/doctor/findings.h"

/* Adds a finding for each event and type of core, or one that says why none can be tried. */
void counters_check(Findings *findings);
void counters_check_event(const KnownEvent *event, Findings *findings);
