/* Tells idle time from work in the idle task's samples, where the kernel's addresses are hidden
 * and so cannot show which it was. The kernel's own accounting limits how many of them may be
 * work. That many are kept under LABEL_MAYBE_IDLE, and the rest count as idle. */
#pragma once

#include "kernel-interface/sampling/sampler.h"

#define LABEL_MAYBE_IDLE "[kernel] (idle or interrupts)"

typedef struct HiddenIdle HiddenIdle;

/* Without `sees_all_pids`, tasks outside our pid namespace pass for the idle task too. */
HiddenIdle *hidden_idle_new(bool sees_all_pids);
void hidden_idle_free(HiddenIdle *self);

/* Call it before each drain. */
void hidden_idle_poll(HiddenIdle *self, const Sampler *sampler);
/* Call it once for each sample of the idle task. */
bool hidden_idle_may_be_work(HiddenIdle *self, const Sampler *sampler, uint32_t meter);
