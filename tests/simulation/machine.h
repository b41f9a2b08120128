/* What the scripted kernel (kernel/) shares with the daemon's processes (seam.c): a folder.
 *
 *     state         a Machine, which all of them map
 *     proc/, sys/   what kernel_open() finds
 *     unlisted/     what it finds next: /proc has a folder for each thread, but lists none
 *     events/N      a FIFO, which is the descriptor of the event with id N
 *     rings/N       that event's ring
 *     helper/N      the descriptor of that HelperFile
 *
 * The kernel and the daemon take turns, so nothing here needs a lock. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#include "kernel-interface/bpf/helper_files.h"
#include "kernel-interface/bpf/helper_records.h"

#define MACHINE_VARIABLE "EVERPROF_MACHINE"
#define MACHINE_CPUS_MAX 1024
#define MACHINE_EVENTS_MAX 32768 /* in one run of the daemon; ids are not reused */
#define MACHINE_RULES_MAX 32

#define MACHINE_SAMPLE_TYPES                                                         \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |  \
     PERF_SAMPLE_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN | \
     PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER | PERF_SAMPLE_CGROUP | PERF_SAMPLE_RAW)

#define GUEST_ADDRESS UINT64_C(0xffffffff80000000) /* stands for all code of virtual machines */

/* How the machine treats one kind of event. */
typedef struct {
    uint32_t type;
    uint64_t config;
    int refusal;               /* an errno, or 0 */
    uint32_t precise;          /* the most that it accepts */
    bool host_only;            /* it is refused without exclude_guest */
    bool ibs;                  /* if precise, its period must be a multiple of 16 */
    uint64_t least_period;     /* that it can be changed to */
    uint64_t per_second;       /* on a busy CPU */
    uint32_t share;            /* the percentage of time that it has a counter */
    uint64_t samples, periods; /* all that were written to rings, and the sum of their periods */
} Rule;

typedef struct {
    struct perf_event_attr attr;
    int cpu;
    uint32_t next;    /* the id of the CPU's next event, or 0 */
    uint32_t output;  /* the id of the event whose ring it writes to, or 0 */
    uint32_t leader;  /* the id of the first event of its group; 0 if that is itself */
    uint32_t rate_hz; /* if not 0, the period follows from it */
    uint64_t inode;
    bool enabled, dead;
    bool has_helper;
    uint64_t enabled_ns, running_percent_ns, lost;
    /* In events, times EVENT_SCALE. */
    unsigned __int128 count, since_sample;

    /* Of its own ring. */
    uint64_t ring_bytes, unreported_lost, woken_at;
} Event;

#define EVENT_SCALE UINT64_C(100000000000) /* a percentage times nanoseconds in a second */

typedef struct {
    bool online;
    uint32_t pmu;        /* the type of its hardware counters, or 0 */
    uint32_t n_counters; /* that are free for the daemon; 0 for any number */
    uint32_t first_event;
    uint32_t helper_output; /* the id of the event that the helper writes to, or 0 */
} Cpu;

/* The in-kernel helper's sample program. Of its maps, only the settings and outputs hold anything.
 */
typedef struct {
    int refusal; /* an errno, or 0 */
    uint64_t inodes[N_HELPER_FILES];
    HelperSettings settings;
} Helper;

typedef struct {
    uint64_t monotonic_ns, suspended_ns;
    int64_t wall_offset_ns;
    uint64_t lockable_bytes;
    bool denies_machine; /* only a command may be sampled */
    bool counts_lost;    /* PERF_FORMAT_LOST, since Linux 6.0 */
    Cpu cpus[MACHINE_CPUS_MAX];
    Helper helper;
    uint32_t n_rules;
    Rule rules[MACHINE_RULES_MAX];

    uint32_t last_id;
    uint32_t ids_by_inode[2 * MACHINE_EVENTS_MAX]; /* open addressing */
    Event events[MACHINE_EVENTS_MAX];              /* by id, from 1 */
} Machine;

/* The first rule is for every event that has no other. */
static inline Rule *machine_rule(Machine *machine, uint32_t type, uint64_t config) {
    for (Rule *rule = machine->rules + 1; rule < machine->rules + machine->n_rules; rule++)
        if (rule->type == type && rule->config == (config & PERF_HW_EVENT_MASK))
            return rule;
    return machine->rules;
}

static inline const Event *machine_leader(const Machine *machine, const Event *event) {
    return event->leader ? &machine->events[event->leader] : event;
}

/* The percentage of time that an enabled event has a counter. Too many events take equal turns, and
 * a group runs only when its leader does. */
static inline uint32_t machine_share(Machine *machine, const Event *event) {
    const Cpu *cpu = &machine->cpus[event->cpu];
    event = machine_leader(machine, event);
    uint32_t share = machine_rule(machine, event->attr.type, event->attr.config)->share, n = 0;
    if (cpu->n_counters == 0 || event->attr.type == PERF_TYPE_SOFTWARE)
        return share;
    for (uint32_t id = cpu->first_event; id != 0; id = machine->events[id].next) {
        const Event *other = &machine->events[id];
        n += other->enabled && machine_leader(machine, other)->enabled && !other->dead &&
             other->attr.type != PERF_TYPE_SOFTWARE;
    }
    return n > cpu->n_counters ? share * cpu->n_counters / n : share;
}
