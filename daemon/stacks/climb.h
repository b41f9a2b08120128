/* Takes one sample up its stack, as far as what is known allows, and counts it at the top. */
#pragma once

#include "daemon/stacks/rule_finder.h"
#include "daemon/stacks/stacker.h"
#include "daemon/stacks/walk.h"

typedef enum {
    WAITS_FOR_NOTHING,
    WAITS_FOR_SOURCE,
    WAITS_FOR_RULE,
} Wait;

/* A sample on its way up its stack. */
typedef struct {
    Tally *tally;
    RecordCount key;
    uint64_t time_ns;
    pid_t pid;
    AddressSpace *space; /* as it was then */
    Source *generated;
    Frame *frames; /* innermost first, with the numbers of sources for images */
    guint n_frames;
    guint after_gap; /* how many there were when the latest STACK_GAP had been added */

    Walk walk;
    bool noted;     /* the walk's present frame is in `frames`, or is the sample's own */
    Source *source; /* of that frame */
    uint64_t offset;
    uint64_t wanted;   /* what to ask about, when it waits for a rule */
    bool in_goroutine; /* the chain has led across a switch of stacks */
    bool calls_file;   /* the frame before that one is in a file */
    bool by_table;     /* an unwind table led from there */
} Climb;

typedef struct Climber Climber;

/* Borrows both. */
Climber *climber_new(const StackerParts *parts, const RuleFinder *finder);
void climber_free(Climber *climber);

/* The climber has room for the frames of one climb, which is in hand until it ends or is put aside.
 * A climb that waits for nothing has been counted. The caller sets whose sample it is, and
 * `source`. */
Wait climb_begin(Climber *climber, Climb *climb, const Sample *sample);
/* Gives it a copy of its frames, to be freed if it is never resumed. */
void climb_put_aside(Climb *climb);
Wait climb_resume(Climber *climber, Climb *climb);
/* Counts it with the frames that it has. */
void climb_finish(Climber *climber, Climb *climb, WalkResult result);
