#include "kernel-interface/events/event_names.h"

#include <glib.h>
#include <linux/perf_event.h>

#define HARDWARE(id) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id
#define SOFTWARE(id) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id
#define CACHE(cache, operation, result)                                                         \
    PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##operation << 8 | \
                            PERF_COUNT_HW_CACHE_RESULT_##result << 16

const GenericEvent generic_events[] = {
    {"cpu-clock", NULL, SOFTWARE(CPU_CLOCK), "nanoseconds, by a timer on each CPU"},
    {"task-clock", NULL, SOFTWARE(TASK_CLOCK), "nanoseconds, by a timer on each task"},
    {"page-faults", "faults", SOFTWARE(PAGE_FAULTS), "page faults"},
    {"minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN), "page faults served from memory"},
    {"major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ), "page faults that waited for a disk"},
    {"context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES), "switches between tasks"},
    {"cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS), "moves of a task between CPUs"},
    {"alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS), "unaligned accesses the kernel fixed"},
    {"emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS), "instructions the kernel emulated"},

    {"cycles", "cpu-cycles", HARDWARE(CPU_CYCLES), "core cycles while not halted"},
    {"instructions", NULL, HARDWARE(INSTRUCTIONS), "instructions retired"},
    {"cache-references", NULL, HARDWARE(CACHE_REFERENCES), "cache accesses, often last-level"},
    {"cache-misses", NULL, HARDWARE(CACHE_MISSES), "those of cache-references that missed"},
    {"branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS), "branches retired"},
    {"branch-misses", NULL, HARDWARE(BRANCH_MISSES), "branches mispredicted"},
    {"bus-cycles", NULL, HARDWARE(BUS_CYCLES), "bus cycles"},
    {"ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES), "cycles at the nominal frequency"},
    {"stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND),
     "cycles spent waiting for instructions"},
    {"stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND),
     "cycles spent waiting for data or units"},

    {"L1-dcache-loads", NULL, CACHE(L1D, READ, ACCESS), "level 1 data cache loads"},
    {"L1-dcache-load-misses", NULL, CACHE(L1D, READ, MISS), "level 1 data cache load misses"},
    {"L1-dcache-stores", NULL, CACHE(L1D, WRITE, ACCESS), "level 1 data cache stores"},
    {"L1-dcache-store-misses", NULL, CACHE(L1D, WRITE, MISS), "level 1 data cache store misses"},
    {"L1-dcache-prefetches", NULL, CACHE(L1D, PREFETCH, ACCESS), "level 1 data cache prefetches"},
    {"L1-dcache-prefetch-misses", NULL, CACHE(L1D, PREFETCH, MISS),
     "level 1 data cache prefetch misses"},
    {"L1-icache-loads", NULL, CACHE(L1I, READ, ACCESS), "level 1 instruction cache loads"},
    {"L1-icache-load-misses", NULL, CACHE(L1I, READ, MISS),
     "level 1 instruction cache load misses"},
    {"L1-icache-prefetches", NULL, CACHE(L1I, PREFETCH, ACCESS),
     "level 1 instruction cache prefetches"},
    {"L1-icache-prefetch-misses", NULL, CACHE(L1I, PREFETCH, MISS),
     "level 1 instruction cache prefetch misses"},
    {"LLC-loads", NULL, CACHE(LL, READ, ACCESS), "last-level cache loads"},
    {"LLC-load-misses", NULL, CACHE(LL, READ, MISS), "last-level cache load misses"},
    {"LLC-stores", NULL, CACHE(LL, WRITE, ACCESS), "last-level cache stores"},
    {"LLC-store-misses", NULL, CACHE(LL, WRITE, MISS), "last-level cache store misses"},
    {"LLC-prefetches", NULL, CACHE(LL, PREFETCH, ACCESS), "last-level cache prefetches"},
    {"LLC-prefetch-misses", NULL, CACHE(LL, PREFETCH, MISS), "last-level cache prefetch misses"},
    {"dTLB-loads", NULL, CACHE(DTLB, READ, ACCESS), "data TLB loads"},
    {"dTLB-load-misses", NULL, CACHE(DTLB, READ, MISS), "data TLB load misses"},
    {"dTLB-stores", NULL, CACHE(DTLB, WRITE, ACCESS), "data TLB stores"},
    {"dTLB-store-misses", NULL, CACHE(DTLB, WRITE, MISS), "data TLB store misses"},
    {"dTLB-prefetches", NULL, CACHE(DTLB, PREFETCH, ACCESS), "data TLB prefetches"},
    {"dTLB-prefetch-misses", NULL, CACHE(DTLB, PREFETCH, MISS), "data TLB prefetch misses"},
    {"iTLB-loads", NULL, CACHE(ITLB, READ, ACCESS), "instruction TLB loads"},
    {"iTLB-load-misses", NULL, CACHE(ITLB, READ, MISS), "instruction TLB load misses"},
    {"branch-loads", NULL, CACHE(BPU, READ, ACCESS), "branch predictor loads"},
    {"branch-load-misses", NULL, CACHE(BPU, READ, MISS), "branch predictor load misses"},
    {"node-loads", NULL, CACHE(NODE, READ, ACCESS), "local memory loads"},
    {"node-load-misses", NULL, CACHE(NODE, READ, MISS), "local memory load misses"},
    {"node-stores", NULL, CACHE(NODE, WRITE, ACCESS), "local memory stores"},
    {"node-store-misses", NULL, CACHE(NODE, WRITE, MISS), "local memory store misses"},
    {"node-prefetches", NULL, CACHE(NODE, PREFETCH, ACCESS), "local memory prefetches"},
    {"node-prefetch-misses", NULL, CACHE(NODE, PREFETCH, MISS), "local memory prefetch misses"},
    {0},
};

const EventSet event_sets[] = {
    {"@cpu", "instructions per cycle", {"cycles", "instructions"}},
    {"@cache",
     "cache miss rates, and misses per thousand instructions",
     {"instructions", "cache-references", "cache-misses", "L1-dcache-loads",
      "L1-dcache-load-misses"}},
    {"@branch",
     "branch miss rate, and misses per thousand instructions",
     {"instructions", "branches", "branch-misses"}},
    {0},
};

const GenericEvent *generic_event_find(const char *name) {
    for (const GenericEvent *event = generic_events; event->name; event++)
        if (g_ascii_strcasecmp(name, event->name) == 0 ||
            (event->alias && g_ascii_strcasecmp(name, event->alias) == 0))
            return event;
    return NULL;
}

const EventSet *event_set_find(const char *name) {
    for (const EventSet *set = event_sets; set->name; set++)
        if (g_ascii_strcasecmp(name, set->name) == 0)
            return set;
    return NULL;
}
