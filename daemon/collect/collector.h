/* Turns sampling on and off, and carries what is sampled to the store. */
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
    Totals totals; /* of all closed slices */
    uint64_t n_slices;
    Workers *workers;
    StoreThread *store_thread;
    Slicer *slicer;     /* NULL while sampling is off */
    GPtrArray *notices; /* char *: what the last start had to change or leave out */

    /* For this folder only. */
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
/* Loses what has not reached the keeper: stop, and wait for a flush, first. */
void collector_free(Collector *collector);

/* Opens the events, and calls `started` from the event loop once samples flow, which is when the
 * kernel and the running processes have been read. If it fails, any earlier sampling goes on. */
bool collector_start(Collector *collector, const GArray *events, uint32_t rate_hz,
                     void (*started)(void *data), void *data, GError **error);
void collector_stop(Collector *collector);

/* The keeper gets the request after every sample taken before this call. If it finds names
 * missing from the store, a sync or a seal is done only once they have been saved again. */
void collector_flush(Collector *collector, StoreThreadRequest request, StoreThreadDone *done,
                     void *data);
