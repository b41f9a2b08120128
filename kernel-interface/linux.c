/* The real kernel. Tests replace this whole file, so nothing but the seam may live here. */
#include "kernel-interface/kernel.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/units.h"

static int64_t clock_ns(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return now.tv_sec * (int64_t)NS_PER_SECOND + now.tv_nsec;
}

uint64_t kernel_monotonic_ns(void) {
    return clock_ns(CLOCK_MONOTONIC);
}

int64_t kernel_wall_ns(void) {
    return clock_ns(CLOCK_REALTIME);
}

uint64_t kernel_suspended_ns(void) {
    int64_t monotonic_ns = clock_ns(CLOCK_MONOTONIC);
    return MAX(clock_ns(CLOCK_BOOTTIME) - monotonic_ns, 0);
}

int64_t kernel_timer_us(void) {
    return clock_ns(CLOCK_MONOTONIC) / (int64_t)NS_PER_US;
}

uint64_t kernel_cpu_time_ns(pid_t pid) {
    clockid_t clock;
    return clock_getcpuclockid(pid, &clock) == 0 ? clock_ns(clock) : 0;
}

int kernel_open(const char *path, int flags) {
    return open(path, flags | O_CLOEXEC);
}

int kernel_perf_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int leader) {
    /* The kernel writes its own size into an attribute that it finds too large. */
    struct perf_event_attr copy = *attr;
    return (int)syscall(SYS_perf_event_open, &copy, pid, cpu, leader, PERF_FLAG_FD_CLOEXEC);
}

int kernel_perf_ioctl(int fd, unsigned long request, unsigned long argument) {
    return ioctl(fd, request, argument);
}

ssize_t kernel_perf_read(int fd, void *buffer, size_t size) {
    return read(fd, buffer, size);
}

void *kernel_perf_map(int fd, size_t size) {
    /* Only a writable mapping makes the kernel respect the reader's tail. */
    void *ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return ring == MAP_FAILED ? NULL : ring;
}
