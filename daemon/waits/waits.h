/* Counts the time that threads wait, from the records of looks; see
 * kernel-interface/bpf/wait_records.h.
 *
 * What a look sees is taken to last until the next. So each moment is counted once for each thread,
 * however late a look is, and a wait that is held costs nothing until its slice ends. If looks stop
 * coming, so does the counting. */
#pragma once

#include "daemon/slice/open_slice.h"
#include "daemon/waits/looker.h"
#include "daemon/workers/pool.h"

/* The innermost frame of a wait that ended before any of its stack could be read. */
#define LABEL_WOKE "[woke up]"

typedef struct Waits Waits;

typedef struct {
    sd_event *loop;
    const Broker *broker;
    Workers *workers;
    const Config *config;
    const Processes *processes;
    HeldImages *held_images;
    void (*drain)(void *data); /* called from the event loop when the ring is full */
    void *data;
} WaitsParts;

Waits *waits_new(const WaitsParts *parts);
void waits_free(Waits *self); /* after the workers */

/* Loads the program if it is wanted, which takes a moment the first time. */
void waits_prepare(Waits *self);
/* Then begins looks, if they are configured and possible. `slice` is the open one. */
void waits_start(Waits *self, OpenSlice *slice);
/* To end them, call the first before the last slice is drained and closed, and the second after. */
void waits_stop(Waits *self);
void waits_end(Waits *self);

typedef struct {
    /* Counts a sample with METER_SEEN_WAIT, or returns false if its thread is not wanted. */
    bool (*count)(const Sample *sample, void *data);
    NoteHandler *note; /* or NULL; its `cpu` is -1 */
    void *data;
} WaitSink;

/* Takes the records from before `until_ns`. Returns the time of the next, or UINT64_MAX. */
uint64_t waits_drain(Waits *self, uint64_t until_ns, const WaitSink *sink);
/* Call it for each task record, in order with the drain. */
void waits_apply(Waits *self, const TaskRecord *record);
/* Task records may be missing, so all held waits are taken again. */
void waits_doubt(Waits *self);

/* The open slice has ended where `next` starts. Call it before the former goes to the outbox. */
void waits_next_slice(Waits *self, OpenSlice *next);
/* Call it once all of a closed slice's stacks are unwound. The slice may then wait for workers. */
void waits_complete_slice(Waits *self, const OpenSlice *slice);
/* Adds a slice's waits to its counts. Call it for each slice in order, just before it is finished.
 */
void waits_finish_slice(Waits *self, OpenSlice *slice, const OpenSliceNaming *naming);

typedef struct {
    const char *why_none; /* NULL while looks are taken; or NO_WAITS_OFF; or what is missing */
    uint64_t interval_ns, looks, stacks;
    size_t waiting; /* threads, of those that were chosen */
    pid_t pid;      /* the looker's; or 0 */
} WaitsStatus;

WaitsStatus waits_status(const Waits *self);
