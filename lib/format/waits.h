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
#include <string.h>

#define WAIT_EVENT "wait"
/* The reason for a slice to have no waits when nobody asked for any. */
#define NO_WAITS_OFF "off"
/* The reason for a slice that gives none, in a part that has no waits. */
#define NO_WAITS_OLDER                                                                          \
    "the everprof that wrote these samples did not sample waits; restart everprofd, or record " \
    "again"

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
    uint16_t state;        /* WaitState */
    uint16_t is_throttled; /* it was runnable, and its cgroup had used up its CPU quota */
    uint16_t has_run;      /* in the slice, or since the look before the slice's first */
    /* If it has run, its waits were about 2^doublings looks long. wait_record_finish() sets it. */
    uint16_t doublings;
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

/* Whether a thread in that state is held up, rather than waiting for work. */
static inline bool wait_state_is_blocked(WaitState state) {
    return state == WAIT_RUNNABLE || state == WAIT_DISK || state == WAIT_LOCK;
}

/* How many samples stand for that much waiting. */
static inline uint64_t wait_looks(uint64_t ns, uint64_t interval_ns) {
    uint64_t looks = interval_ns ? (ns + interval_ns / 2) / interval_ns : 0;
    return looks ? looks : ns > 0;
}

/* Whether it is a C or C++ library, through which programs of all kinds wait. */
static inline bool path_is_system_library(const char *path) {
    static const char *const starts[] = {"libc.so",   "libc-2.",    "libpthread.so", "libpthread-",
                                         "librt.so",  "librt-",     "ld-linux",      "ld-musl-",
                                         "libc++.so", "libc.musl-", "libstdc++.so"};
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++)
        if (strncmp(name, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}
