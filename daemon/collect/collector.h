/* Turns sampling on and off, and carries each sample from the kernel's ring to the store:
 *
 * 1. slicer.c drains the rings, on a timer or when one is filling up.
 * 2. attribution.c gets the samples in order with the records of forks, execs and mappings.
 *    It finds each sample's thread and mapped code (daemon/tracking), has its stack unwound
 *    (daemon/stacks), and counts it in the open slice (daemon/slice).
 * 3. Meanwhile workers find out which image each piece of sampled code is (daemon/naming).
 * 4. slicer.c closes the slice when its time is up, and opens the next.
 * 5. outbox.c holds the closed slice until its stacks and images are known, and turns it into a
 *    journal record.
 * 6. The store's thread appends that record to the journal on disk (daemon/storing).
 *
 * Apart from the workers and step 6, all of this runs in the main thread's event loop. */
#pragma once

#include "daemon/collect/attribution.h"
#include "daemon/collect/outbox.h"
#include "daemon/collect/slicer.h"

typedef struct {
    uint64_t samples, lost, throttled;
} Totals;

struct Collector {
    const Config *config;
    Attribution *attribution;
    Outbox *outbox;
    Waits *waits;
    Totals totals; /* of all closed slices */
    uint64_t n_slices;
    Workers *workers;
    StoreThread *store_thread;
    Slicer *slicer;     /* NULL while sampling is off */
    GPtrArray *notices; /* char *: what the last start had to change or leave out */

    /* The events no longer fit the machine. `on_stale` is then called from the event loop, and
     * should start sampling again with the same settings. */
    bool is_stale;
    void (*on_stale)(void *data);
    void *on_stale_data;

    /* For this folder only. */
    sd_event_source *stale_call;
    bool samples_default, avoids_cycles;
    sd_event *loop;
    const Broker *broker;
    KernelMap *kernel;
    HeldImages *held_images;
    int store_fd;
    IndexRestorer *restorer; /* NULL once it is being freed */
    bool names_went_missing; /* since the last flush */
    GQueue flushes;          /* that wait for the restorer */
    bool loading_kernel;
    void (*started)(void *data);
    void *started_data;
};

/* Takes the writer. */
Collector *collector_new(sd_event *loop, const Config *config, const Broker *broker, int store_fd,
                         StoreWriter *writer);
/* Loses what has not reached the store's thread, so stop and wait for a flush first. */
void collector_free(Collector *collector);

/* Opens the events, and calls `started` from the event loop once samples flow, which is when the
 * kernel and the running processes have been read. If it fails, any earlier sampling goes on. */
bool collector_start(Collector *collector, const GArray *events, uint32_t rate_hz,
                     void (*started)(void *data), void *data, GError **error);
void collector_stop(Collector *collector);
/* For the slicer. A recorded command's events are never opened again. */
void collector_mark_stale(Collector *collector);
void collector_note_silence(Collector *collector, const SamplerMeter *meter);

/* Passes the request to the store's thread, after every sample taken before this call. If names
 * turn out to be missing from the store, a sync or a seal ends only once they have been saved
 * again. */
void collector_flush(Collector *collector, StoreThreadRequest request, StoreThreadDone *done,
                     void *data);
