/* What a thread was waiting for. Waits are kept in a part of their own, inside the part that has
 * the CPU samples of the same slices. That part is an ordinary one: its slices have SLICE_WAITS and
 * one meter, and each of its tasks is a thread in one state.
 *
 * A sample is one look at one thread, and the events that it stands for are nanoseconds. The
 * meter's period is the interval between looks, and its time enabled is the time that the slice's
 * looks stand for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define WAIT_EVENT "wait"
/* The reason for a slice to have no waits when nobody asked for any. */
#define NO_WAITS_OFF "off"

/* The values are stored. */
typedef enum {
    WAIT_NONE, /* the task of CPU samples */
    WAIT_RUNNABLE,
    WAIT_DISK,
    WAIT_LOCK,
    WAIT_IO,
    WAIT_CHILD,
    WAIT_SLEEP,
    WAIT_STOPPED,
    WAIT_OTHER,
    N_WAIT_STATES,
} WaitState;

/* It has no padding, and takes 8 bytes, since a task's bytes are its identity. */
typedef struct {
    uint32_t state;        /* WaitState */
    uint16_t is_throttled; /* it was runnable, and its cgroup had used up its CPU quota */
    uint16_t has_run;      /* in the slice, or since the look before the slice's first */
} TaskWait;

/* "runnable", "disk" and so on. NULL for WAIT_NONE. */
static inline const char *wait_state_name(WaitState state) {
    static const char *const names[N_WAIT_STATES] = {
        [WAIT_RUNNABLE] = "runnable", [WAIT_DISK] = "disk",
        [WAIT_LOCK] = "lock",         [WAIT_IO] = "io",
        [WAIT_CHILD] = "child",       [WAIT_SLEEP] = "sleep",
        [WAIT_STOPPED] = "stopped",   [WAIT_OTHER] = "other"};
    return names[state];
}
