/* What the workloads share. They use CPU time, not wall time, so that a busy machine changes no
 * count. */
#pragma once

#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define OWN_FUNCTION __attribute__((noinline))

static inline long cpu_time_us(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

#define FOR_CPU_MS(ms) for (long end_us = cpu_time_us() + 1000 * (ms); cpu_time_us() < end_us;)

/* A macro, so that the samples fall on the caller's line. */
#define BURN(ms)   \
    FOR_CPU_MS(ms) \
    for (volatile int turn = 0; turn < 200000; turn++)

static inline long number(const char *text) {
    return strtol(text, NULL, 10);
}

/* Makes the file and waits for the test to remove it. */
static inline void gate(const char *path) {
    if (close(creat(path, 0644)) < 0)
        err(1, "%s", path);
    for (int turn = 0; access(path, F_OK) == 0; turn++) {
        if (turn == 12000)
            errx(1, "%s was never removed", path);
        usleep(10000);
    }
}
