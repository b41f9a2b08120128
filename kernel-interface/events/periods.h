/* From a rate in Hz to the fixed period that gives it, within 1%, on a busy CPU. */
#pragma once

#include "kernel-interface/events/events.h"

typedef struct {
    uint64_t period;
    uint32_t rate_hz;      /* 0 if the period was given */
    uint64_t interval_ns;  /* between samples at that rate; see lockstep.h */
    bool guessed;          /* the event's own rate is not known, so the period wants retuning */
    uint64_t least_period; /* that retuning may give */
    bool floats; /* the kernel varies the period, and `period` is only the unit of samples' weights
                  */
    bool is_named_guess; /* `period` comes from the event's name alone */
    bool of_cycles;
    bool is_precise;
} Pace;

/* Adds a message to `notices` if what was asked for is past the kernel's limit. */
Pace pace_choose(const EventRequest *request, const EventCode *code, uint32_t default_rate_hz,
                 GPtrArray *notices);

/* For an event that a command's children inherit. They would not see a new period, so one that is
 * a mere guess floats. */
void pace_inherit(Pace *pace);

/* The period for the next slice, after one in which `count` events took `busy_ns` of CPU time. It
 * is the old one unless the slice says enough, and the rate was far off. */
uint64_t pace_retune(const Pace *pace, double count, uint64_t busy_ns);

/* A slice that is too brief to tell the rate can still show that the period is far too short. Gives
 * the least that it should be, or 0. */
uint64_t pace_least_after_brief_slice(const Pace *pace, double count, uint64_t elapsed_ns,
                                      uint64_t busy_ns);

/* Whether two samples that far apart came much faster than was asked for. */
bool pace_is_burst(const Pace *pace, uint64_t between_ns);
/* The period after such samples were throttled or lost, which an average would not show. */
uint64_t pace_after_burst(const Pace *pace);

uint32_t pace_max_rate_hz(void);
