/* The writing end of perf rings. Each record is laid out by its event's attribute, and bears the
 * present time. One that finds no room is lost, and told of before the next that does. */
#pragma once

#include <glib.h>
#include <sys/types.h>

#include "kernel-interface/records/registers.h"
#include "tests/simulation/machine.h"

/* Who is running. */
typedef struct {
    pid_t pid, tid;
    uint64_t cgroup;
} Running;

#define STACK_DEPTH_MAX 96

typedef struct {
    uint64_t kernel[STACK_DEPTH_MAX]; /* innermost first */
    size_t n_kernel;
    uint64_t user; /* the user's part of the chain, which has one entry; or 0 */
    uint64_t registers[SAMPLED_REGISTERS];
    const uint8_t *bytes; /* of the user's stack, from its pointer up */
    size_t n_bytes;
} Stack;

/* Sets `event` to each of a CPU's that is enabled, and has not been through its going offline. */
Event *event_next_live(uint32_t id);
#define FOR_EACH_LIVE_EVENT(cpu)                                                \
    for (Event *event = event_next_live(machine->cpus[cpu].first_event); event; \
         event = event_next_live(event->next))

/* False if it is lost. `stack` may be NULL, for an empty one. */
bool rings_write_sample(Event *event, const Running *running, uint64_t address, const Stack *stack);
/* Any other record: its fixed fields, and then `text` unless that is NULL. */
void rings_write(Event *event, const Running *running, uint32_t type, uint16_t misc,
                 const void *fields, size_t size, const char *text);

/* Whether a ring has passed its watermark since the last rings_wake(). */
bool rings_want_reader(void);
/* Makes that ring's descriptor readable; if there is none, that of any live event. */
void rings_wake(void);
/* Forgets the events of a daemon that has ended. */
void rings_reset(void);
