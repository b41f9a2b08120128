/* Gives the rings of all CPUs one order: a sample is passed on when every task record and snapshot
 * before it has been, and none after it. Samples are not ordered among themselves. */
#pragma once

#include "daemon/workers/snapshot.h"
#include "kernel-interface/sampling/drain.h"

typedef struct {
    SampleHandler *sample;
    TaskRecordHandler *record; /* a TASK_LOST with a count of 0 says that a loss may begin */
    void (*snapshot)(const Snapshot *snapshot, void *data);
    NoteHandler *note; /* or NULL */
    /* Passes on the records of looks from before that time, and returns the time of the next. */
    uint64_t (*looks)(uint64_t until_ns, void *data);
} EventOrderHandlers;

typedef struct EventOrder EventOrder;

EventOrder *event_order_new(const EventOrderHandlers *handlers, void *data);
void event_order_free(EventOrder *order);

/* Takes it, for the next drain that reaches its time. It is dropped if too many bytes wait, and
 * sooner if it is large; its process is then read again when it is sampled. */
void event_order_add_snapshot(EventOrder *order, Snapshot *snapshot);

/* Copies a record from another source than the rings, for the next drain that reaches its time. */
void event_order_add_record(EventOrder *order, const TaskRecord *record);

/* `until_ns` must not be in the future. A record that a sample depends on was written before the
 * sample was taken, so it is then in its ring. */
void event_order_drain(EventOrder *order, Sampler *sampler, uint64_t until_ns);
