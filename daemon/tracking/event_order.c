#include "daemon/tracking/event_order.h"

#include "lib/base/order.h"
#include "lib/base/units.h"

#define WAITING_BYTES_MAX (64 * MIB) /* of which large snapshots may take half */
#define LARGE_SNAPSHOT_BYTES (256 * KIB)

typedef struct {
    TaskRecord record;
    Snapshot *snapshot; /* if set, only the record's time counts */
} Change;

struct EventOrder {
    EventOrderHandlers handlers;
    void *data;
    GPtrArray *snapshots;
    GQueue records; /* TaskRecord *, each with its own text */
    size_t waiting_bytes;
};

typedef struct {
    GArray *changes;
    GStringChunk *texts;
} Batch;

EventOrder *event_order_new(const EventOrderHandlers *handlers, void *data) {
    EventOrder *order = g_new(EventOrder, 1);
    *order =
        (EventOrder){*handlers, data,
                     .snapshots = g_ptr_array_new_with_free_func((GDestroyNotify)snapshot_free)};
    return order;
}

static void record_free(void *record) {
    g_free((char *)((TaskRecord *)record)->text);
    g_free(record);
}

void event_order_add_record(EventOrder *order, const TaskRecord *record) {
    TaskRecord *own = g_memdup2(record, sizeof *record);
    own->text = g_strdup(record->text);
    g_queue_push_tail(&order->records, own);
}

void event_order_free(EventOrder *order) {
    if (!order)
        return;
    g_ptr_array_unref(order->snapshots);
    g_queue_clear_full(&order->records, record_free);
    g_free(order);
}

/* It is held as it came, and parsed. */
static size_t snapshot_bytes(const Snapshot *snapshot) {
    return 2 * g_bytes_get_size(snapshot->bytes);
}

void event_order_add_snapshot(EventOrder *order, Snapshot *snapshot) {
    size_t bytes = snapshot_bytes(snapshot);
    if (order->waiting_bytes + bytes > WAITING_BYTES_MAX / (bytes > LARGE_SNAPSHOT_BYTES ? 2 : 1)) {
        snapshot_free(snapshot);
        return;
    }
    order->waiting_bytes += bytes;
    g_ptr_array_add(order->snapshots, snapshot);
}

static void gather_record(const TaskRecord *record, void *data) {
    Batch *batch = data;
    Change change = {.record = *record};
    if (record->text)
        change.record.text = g_string_chunk_insert(batch->texts, record->text);
    g_array_append_val(batch->changes, change);
}

static void gather_snapshots(EventOrder *order, Batch *batch, uint64_t until_ns) {
    for (guint i = order->snapshots->len; i > 0; i--) {
        uint64_t time_ns = ((Snapshot *)order->snapshots->pdata[i - 1])->header.time_ns;
        if (time_ns > until_ns)
            continue;
        Change change = {{.time_ns = time_ns},
                         g_ptr_array_steal_index_fast(order->snapshots, i - 1)};
        order->waiting_bytes -= snapshot_bytes(change.snapshot);
        g_array_append_val(batch->changes, change);
    }
}

static void gather_added(EventOrder *order, Batch *batch, uint64_t until_ns) {
    for (guint n = order->records.length; n > 0; n--) {
        TaskRecord *record = g_queue_pop_head(&order->records);
        if (record->time_ns > until_ns) {
            g_queue_push_tail(&order->records, record);
            continue;
        }
        gather_record(record, batch);
        record_free(record);
    }
}

static int compare_changes(const void *a, const void *b) {
    return ORDER(((const Change *)a)->record.time_ns, ((const Change *)b)->record.time_ns);
}

/* `next_ns` holds each CPU's next sample's time. Returns the earliest of them. */
static uint64_t pass_samples(EventOrder *order, Sampler *sampler, uint64_t *next_ns,
                             uint64_t until_ns) {
    uint64_t earliest_ns = order->handlers.looks(until_ns, order->data);
    for (guint i = 0; i < sampler->cpus->len; i++) {
        if (next_ns[i] < until_ns)
            next_ns[i] = drain_samples(sampler, sampler->cpus->pdata[i], until_ns,
                                       order->handlers.sample, order->handlers.note, order->data);
        earliest_ns = MIN(earliest_ns, next_ns[i]);
    }
    return earliest_ns;
}

void event_order_drain(EventOrder *order, Sampler *sampler, uint64_t until_ns) {
    g_autoptr(GArray) changes = g_array_new(FALSE, FALSE, sizeof(Change));
    g_autoptr(GStringChunk) texts = g_string_chunk_new(4096);
    Batch batch = {changes, texts};
    uint64_t loss_ns = drain_task_records(sampler, until_ns, gather_record, &batch);
    if (loss_ns != UINT64_MAX)
        gather_record(&(TaskRecord){.type = TASK_LOST, .time_ns = loss_ns}, &batch);
    gather_snapshots(order, &batch, until_ns);
    gather_added(order, &batch, until_ns);
    g_array_sort(changes, compare_changes); /* stable, for records of one instant */

    g_autofree uint64_t *next_ns = g_new0(uint64_t, sampler->cpus->len);
    uint64_t earliest_ns = 0;
    for (guint i = 0; i < changes->len; i++) {
        Change *change = &g_array_index(changes, Change, i);
        if (earliest_ns < change->record.time_ns)
            earliest_ns = pass_samples(order, sampler, next_ns, change->record.time_ns);
        if (change->snapshot)
            order->handlers.snapshot(change->snapshot, order->data);
        else
            order->handlers.record(&change->record, order->data);
        snapshot_free(change->snapshot);
    }
    pass_samples(order, sampler, next_ns, until_ns);
}
