/* drain EVENT RATE: the least that a collector can do. It samples every CPU as everprofd does
 * without stacks, passes over each record, and keeps nothing. It ends at SIGINT, and fails if there
 * were no samples. EVENT is cycles or cpu-clock. */
#include <err.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CPUS_MAX 4096
#define RING_BYTES (4 << 20)
#define INTERVAL_MS 750

static volatile sig_atomic_t ending;

static void end(int number) {
    ending = number;
}

static uint64_t drain(struct perf_event_mmap_page *ring) {
    const char *data = (const char *)ring + ring->data_offset;
    uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE), samples = 0;
    for (uint64_t at = ring->data_tail; at < head;) {
        const struct perf_event_header *header = (const void *)(data + at % RING_BYTES);
        if (header->type == PERF_RECORD_LOST)
            errx(EXIT_FAILURE, "samples were lost");
        samples += header->type == PERF_RECORD_SAMPLE;
        at += header->size;
    }
    __atomic_store_n(&ring->data_tail, head, __ATOMIC_RELEASE);
    return samples;
}

int main(int argc, char **argv) {
    if (argc != 3)
        errx(EXIT_FAILURE, "usage: drain EVENT RATE");
    int cycles = strcmp(argv[1], "cycles") == 0;
    struct perf_event_attr attr = {
        .size = sizeof attr,
        .type = cycles ? PERF_TYPE_HARDWARE : PERF_TYPE_SOFTWARE,
        .config = cycles ? PERF_COUNT_HW_CPU_CYCLES : PERF_COUNT_SW_CPU_CLOCK,
        .freq = 1,
        .sample_freq = strtoul(argv[2], NULL, 10),
        .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
        .watermark = 1,
        .wakeup_watermark = RING_BYTES / 2,
    };
    signal(SIGINT, end);

    static struct pollfd events[CPUS_MAX];
    static struct perf_event_mmap_page *rings[CPUS_MAX];
    long n_cpus = sysconf(_SC_NPROCESSORS_ONLN);
    if (n_cpus > CPUS_MAX)
        errx(EXIT_FAILURE, "there are over %d CPUs", CPUS_MAX);
    for (int cpu = 0; cpu < n_cpus; cpu++) {
        int fd = (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, 0);
        events[cpu] = (struct pollfd){.fd = fd, .events = POLLIN};
        if (fd >= 0)
            rings[cpu] =
                mmap(NULL, getpagesize() + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (fd < 0 || rings[cpu] == MAP_FAILED)
            err(EXIT_FAILURE, "cannot sample CPU %d", cpu);
    }

    unsigned long long samples = 0;
    while (!ending) {
        poll(events, n_cpus, INTERVAL_MS);
        for (int cpu = 0; cpu < n_cpus; cpu++)
            samples += drain(rings[cpu]);
    }
    if (samples == 0)
        errx(EXIT_FAILURE, "there were no samples");
    return EXIT_SUCCESS;
}
