#include "kernel-interface/sampling/task_counts.h"

#include <sys/epoll.h>
#include <unistd.h>

#include "kernel-interface/kernel.h"
#include "lib/base/files.h"
#include "lib/base/units.h"

#define EXIT_RING_BYTES (32 * KIB)

/* The kernel reports an exit from whichever CPU the thread is on, and keeps writers apart only
 * within one event. So each has a ring of its own. */
typedef struct {
    int fd;
    Ring ring;
} CpuCount;

struct TaskCounts {
    /* Not inherited. That also keeps the kernel from swapping the first thread's events with a
     * child's at a context switch, after which that child's exit would go unreported. */
    int first_fd;
    GArray *cpus; /* CpuCount */
};

/* The layout follows from the attributes in privileged_perf.c. */
typedef struct {
    struct perf_event_header header;
    pid_t pid, tid;
    uint64_t count, time_ns;
} ExitRecord;

static CpuCount *cpu_at(const TaskCounts *counts, guint index) {
    return &g_array_index(counts->cpus, CpuCount, index);
}

TaskCounts *task_counts_open(const Broker *broker, PerfRequest request, const GArray *cpus,
                             int poll_fd) {
    TaskCounts *counts = g_new(TaskCounts, 1);
    request.cpu = -1;
    request.counting = COUNT_FIRST_THREAD;
    *counts = (TaskCounts){broker_open_perf(broker, &request),
                           g_array_new(FALSE, FALSE, sizeof(CpuCount))};
    request.counting = COUNT_ALL_THREADS;
    request.ring_bytes = MAX(EXIT_RING_BYTES, (uint32_t)getpagesize());
    bool opened = counts->first_fd >= 0;
    for (guint i = 0; opened && i < cpus->len; i++) {
        request.cpu = g_array_index(cpus, int, i);
        CpuCount cpu = {.fd = broker_open_perf(broker, &request)};
        struct epoll_event event = {.events = EPOLLIN | EPOLLET};
        opened = cpu.fd >= 0 && ring_map(&cpu.ring, cpu.fd, request.ring_bytes) &&
                 epoll_ctl(poll_fd, EPOLL_CTL_ADD, cpu.fd, &event) == 0;
        g_array_append_val(counts->cpus, cpu);
    }
    if (!opened)
        g_clear_pointer(&counts, task_counts_free);
    return counts;
}

void task_counts_free(TaskCounts *counts) {
    if (!counts)
        return;
    for (guint i = 0; i < counts->cpus->len; i++) {
        ring_unmap(&cpu_at(counts, i)->ring);
        fd_clear(&cpu_at(counts, i)->fd);
    }
    g_array_unref(counts->cpus);
    fd_clear(&counts->first_fd);
    g_free(counts);
}

void task_counts_stop(TaskCounts *counts) {
    kernel_perf_ioctl(counts->first_fd, PERF_EVENT_IOC_DISABLE, 0);
    for (guint i = 0; i < counts->cpus->len; i++)
        kernel_perf_ioctl(cpu_at(counts, i)->fd, PERF_EVENT_IOC_DISABLE, 0);
}

static uint64_t read_count(int fd) {
    uint64_t count;
    return kernel_perf_read(fd, &count, sizeof count) == sizeof count ? count : 0;
}

uint64_t task_counts_total(const TaskCounts *counts) {
    uint64_t total = 0;
    for (guint i = 0; i < counts->cpus->len; i++)
        total += read_count(cpu_at(counts, i)->fd);
    return total;
}

uint64_t task_counts_first(const TaskCounts *counts) {
    return read_count(counts->first_fd);
}

GArray *task_counts_take_exits(TaskCounts *counts, uint64_t until_ns) {
    GArray *exits = g_array_new(FALSE, FALSE, sizeof(TaskCount));
    for (guint i = 0; i < counts->cpus->len; i++) {
        Ring *ring = &cpu_at(counts, i)->ring;
        ring_refresh(ring);
        for (const struct perf_event_header *header; (header = ring_peek(ring));) {
            const ExitRecord *record = (const void *)header;
            bool is_exit = header->type == PERF_RECORD_READ && header->size == sizeof *record;
            if (is_exit && record->time_ns >= until_ns)
                break;
            if (is_exit && record->count > 0)
                g_array_append_vals(exits, &(TaskCount){record->pid, record->tid, record->count},
                                    1);
            ring_advance(ring, header);
        }
        ring_release(ring);
    }
    return exits;
}
