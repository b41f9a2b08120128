/* Facts about the machine, from files that anyone may read. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The text of a file under /proc or /sys, less white space at its end; NULL with errno set. */
char *sysfs_read(const char *format, ...) G_GNUC_PRINTF(1, 2);
int64_t sysfs_read_number(const char *path, int64_t otherwise);

/* "0,2-3" as a rising array of int. NULL if the text is NULL or no such list. */
GArray *cpu_list_parse(const char *text);
GArray *sysfs_online_cpus(void);

typedef struct {
    char *name, *cpu, *kernel, *machine;
} HostFacts;

void host_facts_read(HostFacts *facts);
void host_facts_clear(HostFacts *facts);

/* The rate of a busy CPU's cycles; 0 if the kernel does not tell. */
uint64_t sysfs_cpu_frequency_hz(int cpu);

/* Since boot, summed over CPUs. */
bool sysfs_cpu_time(uint64_t *busy_ns, uint64_t *capacity_ns);
uint64_t sysfs_interrupt_time_ns(void); /* likewise, with softirqs; 0 if it is not known */

/* False inside a pid namespace, where tasks outside it have pid 0. */
bool sysfs_sees_all_pids(void);

/* The counters of one type of core. */
typedef struct {
    char *name;    /* "cpu", "cpu_atom", "armv8_cortex_a57" */
    uint32_t type; /* for perf_event_attr */
    GArray *cpus;  /* int; NULL for all */
} CorePmu;

/* An array of CorePmu, by name, that frees its members. Empty in most virtual machines. */
GArray *sysfs_core_pmus(void);
