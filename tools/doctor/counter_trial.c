#include "tools/doctor/counter_trial.h"

#include <errno.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernel-interface/events/event_attr.h"
#include "kernel-interface/kernel.h"
#include "kernel-interface/records/ring.h"
#include "lib/base/files.h"

#define COUNTED_PERIODS 80
#define WANTED_SAMPLES 300
#define SAMPLED_ROUNDS_MAX 300
#define IDLE_TURNS 100000
#define RING_PAGES 4

typedef struct {
    uint64_t count, enabled_ns, running_ns;
} Reading;

static int open_event(const EventCode *code, uint64_t period) {
    struct perf_event_attr attr = {
        .disabled = 1,
        .pinned = 1, /* so that a running daemon's events give way */
        .sample_period = period,
        .sample_type = period ? PERF_SAMPLE_IP : 0,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
    };
    event_code_fill(code, &attr);
    attr.exclude_kernel = attr.exclude_hv = 1;
    attr.precise_ip = period ? code->precise : 0;
    return event_attr_open(&attr, 0, code->cpus ? sched_getcpu() : -1, -1);
}

/* Few enough for a rare event's memory, and else so many that the ends of rounds do not matter. */
static int periods_per_round(const KnownEvent *event) {
    return event->is_rare ? 4 : 16;
}

/* Rounds are of random length, so that they do not keep step with the period. */
static void run_round(const KnownEvent *event, int fd, char *memory, Trial *trial) {
    double events =
        (double)event->period * periods_per_round(event) * g_random_double_range(0.5, 1.5);
    uint64_t turns = (uint64_t)(events / event->per_turn);
    uint64_t first = (uint64_t)((double)turns * FIRST_COPY_SHARE + 0.5);
    const KnownLoop *loop = event->loop;
    uintptr_t argument = loop->prepare ? loop->prepare(memory, turns) : g_random_int() | 1;

    uint64_t wall_ns = kernel_monotonic_ns(), cpu_ns = kernel_cpu_time_ns(0);
    kernel_perf_ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
    loop->copies[1].run(turns - first, loop->copies[0].run(first, argument));
    if (event->is_rare)
        loop_of_additions.copies[0].run(IDLE_TURNS, 1);
    kernel_perf_ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
    trial->cpu_ns += kernel_cpu_time_ns(0) - cpu_ns;
    trial->wall_ns += kernel_monotonic_ns() - wall_ns;
    trial->turns += turns;
}

/* A pinned event that found no counter reads as the end of a file. */
static uint64_t read_count(int fd, Trial *trial) {
    Reading reading = {0};
    trial->starved |= kernel_perf_read(fd, &reading, sizeof reading) <= 0 ||
                      reading.running_ns < reading.enabled_ns / 100 * 99;
    return reading.count;
}

static void count(const KnownEvent *event, const EventCode *code, char *memory, Trial *trial) {
    auto_fd int fd = open_event(code, 0);
    trial->refusal = fd < 0 ? errno : 0;
    for (int round = 0; fd >= 0 && round < COUNTED_PERIODS / periods_per_round(event); round++)
        run_round(event, fd, memory, trial);
    trial->count = fd < 0 ? 0 : read_count(fd, trial);
}

static void take_samples(Ring *ring, const KnownLoop *loop, Trial *trial) {
    ring_refresh(ring);
    for (const struct perf_event_header *header; (header = ring_peek(ring));
         ring_advance(ring, header)) {
        if (header->type != PERF_RECORD_SAMPLE)
            continue;
        uint64_t address = *(const uint64_t *)(header + 1);
        trial->samples++;
        for (int i = 0; i < 2; i++)
            trial->in_copy[i] += address >= (uintptr_t)loop->copies[i].run &&
                                 address < (uintptr_t)loop->copies[i].end;
    }
    ring_release(ring);
}

static void sample(const KnownEvent *event, const EventCode *code, char *memory, Trial *trial) {
    auto_fd int fd = open_event(code, event->period);
    Ring ring = {0};
    if (fd < 0 || !ring_map(&ring, fd, RING_PAGES * (size_t)getpagesize())) {
        trial->sampling_refusal = errno;
        return;
    }
    for (int round = 0; round < SAMPLED_ROUNDS_MAX && trial->samples < WANTED_SAMPLES; round++) {
        run_round(event, fd, memory, &(Trial){0});
        take_samples(&ring, event->loop, trial);
    }
    trial->sampled_count = read_count(fd, trial);
    ring_unmap(&ring);
}

static bool move_to_one_of(const GArray *cpus) {
    for (guint i = 0; i < cpus->len; i++) {
        cpu_set_t one = {0};
        CPU_SET(g_array_index(cpus, int, i), &one);
        if (sched_setaffinity(0, sizeof one, &one) == 0)
            return true;
    }
    return false;
}

Trial trial_run(const KnownEvent *event, const EventCode *code) {
    cpu_set_t before;
    if (code->cpus &&
        (sched_getaffinity(0, sizeof before, &before) < 0 || !move_to_one_of(code->cpus)))
        return (Trial){.refusal = ENODEV};
    char *memory =
        mmap(NULL, loop_memory_bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Trial trial = {.refusal = ENOMEM};
    if (memory != MAP_FAILED) {
        count(event, code, memory, &trial);
        if (!trial.refusal)
            sample(event, code, memory, &trial);
        munmap(memory, loop_memory_bytes());
    }
    if (code->cpus)
        sched_setaffinity(0, sizeof before, &before);
    return trial;
}
