/* A wait that looks have seen during a slice. Its stack is found once, as a CPU sample's is, and
 * its time grows until it ends. daemon/waits turns it into counts when the slice is finished. */
#pragma once

#include "lib/format/journal_record.h"

/* A count with this meter adds nothing. It gives its task, place and caller to the SeenWait whose
 * index is in `samples`. */
#define METER_SEEN_WAIT (UINT16_MAX - 2)

typedef struct {
    RecordCount key; /* `samples` is its time in nanoseconds */
    TaskWait wait;
    uint32_t looks;
    uint32_t uid;
    /* For a wait that lasts into the next slice: its number among all that do, from 1. There, that
     * number stands for the key's place and caller. */
    uint32_t goes_on_as, came_as;
    bool may_be_lock; /* if its caller says so */
    bool may_retake;
    bool lacks_walk; /* it came with no frames of an interpreter */
} SeenWait;
