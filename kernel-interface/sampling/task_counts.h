/* The exact counts of one event in the threads of a followed command.
 *
 * Each thread that inherits a sampling event starts a period of its own on each CPU, so one that
 * ends within that period is never sampled. These events only count, and the kernel reports each
 * thread's count when it exits. */
#pragma once

#include "kernel-interface/broker/broker.h"
#include "kernel-interface/records/ring.h"

typedef struct TaskCounts TaskCounts;

/* `request` is that of the sampling event, and `cpus` an array of int. Counting begins at the
 * command's exec, and `poll_fd` becomes readable when many threads have exited. NULL if the kernel
 * refuses. */
TaskCounts *task_counts_open(const Broker *broker, PerfRequest request, const GArray *cpus,
                             int poll_fd);
void task_counts_free(TaskCounts *counts);
void task_counts_stop(TaskCounts *counts);

uint64_t task_counts_total(const TaskCounts *counts);
/* Of the command's first thread, whose exit is not passed on. */
uint64_t task_counts_first(const TaskCounts *counts);

typedef struct {
    pid_t pid, tid;
    uint64_t count;
} TaskCount;

/* The threads that exited before `until_ns`, as an array of TaskCount. A thread has one for each
 * CPU on which it counted, and a later call may give the rest of them. */
GArray *task_counts_take_exits(TaskCounts *counts, uint64_t until_ns);
