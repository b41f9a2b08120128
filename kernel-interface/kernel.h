/* The kernel seam: every clock, perf event, and file under /proc or /sys goes through here.
 * linux.c is the real kernel. Tests link a scripted one in its place, under the whole daemon.
 * Failures are -1 or NULL with errno set. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct perf_event_attr;

uint64_t kernel_monotonic_ns(void);
int64_t kernel_wall_ns(void);
/* The time spent suspended, which /proc counts since boot and the monotonic clock does not. */
uint64_t kernel_suspended_ns(void);
/* The clock for deadlines and pauses, which is the one that sd-event and GCond wait by. It differs
 * from the monotonic clock only under the scripted kernel, where workers still take real time. */
int64_t kernel_timer_us(void);
/* The CPU time of a process, or of this one for 0. Returns 0 if the process has gone. */
uint64_t kernel_cpu_time_ns(pid_t pid);

/* `path` is absolute, under /proc or /sys. Adds O_CLOEXEC. */
int kernel_open(const char *path, int flags);

/* The descriptor can be polled, and passed to another process. `leader` is the event whose group
 * it joins, or -1. */
int kernel_perf_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int leader);
int kernel_perf_ioctl(int fd, unsigned long request, unsigned long argument);
ssize_t kernel_perf_read(int fd, void *buffer, size_t size);
/* `size` includes the control page. Undone by munmap(). */
void *kernel_perf_map(int fd, size_t size);
