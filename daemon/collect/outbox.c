#include "daemon/collect/outbox.h"

#include "kernel-interface/kernel.h"

typedef struct {
    OpenSlice *slice; /* NULL for a request */
    guint n_ready_code, n_ready_tasks;
    bool complete; /* all its samples are counted */
    bool looking;  /* at the kernel's modules */
    bool sent;
    GArray *regions;
    int64_t deadline_us;

    StoreThreadRequest request;
    StoreThreadDone *done;
    void *data;
} Item;

struct Outbox {
    const Config *config;
    KernelMap *kernel;
    JitNamer *jit;
    MoveChecks *moves;
    TaskNames *task_names;
    IndexRestorer *restorer;
    Waits *waits;
    StoreThread *store_thread;
    GQueue items;
    bool is_stalled;
    sd_event_source *timer;
};

static void item_free(void *data) {
    Item *item = data;
    g_clear_pointer(&item->slice, open_slice_free);
    item->sent = true;
    if (item->looking)
        return;
    g_clear_pointer(&item->regions, g_array_unref);
    g_free(item);
}

static bool is_ready(const Outbox *outbox, Item *item) {
    const GPtrArray *code_list = item->slice->code_list;
    while (item->n_ready_code < code_list->len &&
           ((MappedCode *)code_list->pdata[item->n_ready_code])->check.jobs == 0)
        item->n_ready_code++;
    const GArray *tasks = item->slice->tasks;
    for (; item->n_ready_tasks < tasks->len; item->n_ready_tasks++) {
        const OpenSliceTask *entry = &g_array_index(tasks, OpenSliceTask, item->n_ready_tasks);
        if (entry->program && entry->program->asking)
            return false;
        User user = open_slice_task_user(entry);
        task_names_want_user(outbox->task_names, user);
        task_names_want_container(outbox->task_names, entry->task.cgroup);
        if (task_names_are_pending(outbox->task_names, user, entry->task.cgroup))
            return false;
    }
    return item->n_ready_code == code_list->len && !item->looking;
}

static void on_regions(GArray *regions, void *data);

/* A slice's kernel and generated code are all known once its last sample has its stack. */
static void complete(Outbox *outbox, Item *item) {
    if (!item->slice || item->complete || item->slice->n_waiting > 0)
        return;
    item->complete = true;
    waits_complete_slice(outbox->waits, item->slice);
    jit_namer_poll(outbox->jit, item->slice);
    move_checks_poll(outbox->moves, item->slice);
    g_autoptr(GArray) addresses = open_slice_kernel_addresses(item->slice, outbox->kernel->dynamic);
    item->looking = addresses->len > 0;
    if (item->looking)
        kernel_map_list_regions(outbox->kernel, addresses, on_regions, item);
}

static uint64_t jit_offset(const OpenSlice *slice, const MappedCode *code, uint64_t mark,
                           void *outbox) {
    return jit_namer_offset(((Outbox *)outbox)->jit, slice, code, mark);
}

static void add_task_names(Task *task, void *outbox) {
    task_names_fill(((Outbox *)outbox)->task_names, task);
}

static void save_index(const ImageId *id, SymbolIndex *index, uid_t user, void *store_thread) {
    store_thread_save_index(store_thread, id, index, user);
}

static void send_slice(Outbox *outbox, const Item *item) {
    OpenSliceNaming naming = {outbox->config, outbox->kernel->dynamic, item->regions,
                              jit_offset,     add_task_names,          outbox};
    waits_finish_slice(outbox->waits, item->slice, &naming);
    index_restorer_note(outbox->restorer, item->slice->code_list);
    JournalRecord *record = open_slice_finish(item->slice, &naming);
    jit_namer_take_indexes(outbox->jit, save_index, outbox->store_thread);
    store_thread_append(outbox->store_thread, record);
}

static int64_t usual_deadline_us(void) {
    return kernel_timer_us() + (int64_t)(OUTBOX_WAIT_NS / NS_PER_US);
}

static int64_t deadline_us(const Outbox *outbox, const Item *item) {
    size_t size = 0;
    for (const GList *link = outbox->items.head; outbox->is_stalled && link; link = link->next) {
        const OpenSlice *slice = ((const Item *)link->data)->slice;
        size += slice ? open_slice_size(slice) : 0;
    }
    bool waits = outbox->is_stalled && size <= OUTBOX_STALL_COUNTS_MAX;
    return item->deadline_us + (waits ? (int64_t)(OUTBOX_STALL_NS / NS_PER_US) : 0);
}

void outbox_set_stalled(Outbox *outbox, bool is_stalled) {
    for (GList *link = outbox->items.head; !is_stalled && link; link = link->next)
        ((Item *)link->data)->deadline_us = usual_deadline_us();
    outbox->is_stalled = is_stalled;
    jit_namer_keep_replaced(outbox->jit,
                            is_stalled ? UINT64_MAX : kernel_monotonic_ns() + 2 * OUTBOX_WAIT_NS);
    outbox_advance(outbox);
}

void outbox_advance(Outbox *outbox) {
    for (GList *link = outbox->items.head; link; link = link->next)
        complete(outbox, link->data);
    sd_event_source_set_enabled(outbox->timer, SD_EVENT_OFF);
    for (Item *item; (item = g_queue_peek_head(&outbox->items));) {
        if (!item->slice) {
            jit_namer_take_indexes(outbox->jit, save_index, outbox->store_thread);
            store_thread_request(outbox->store_thread, item->request, item->done, item->data);
        } else if (!item->complete) {
            return; /* waiting samples have a deadline of their own */
        } else if (is_ready(outbox, item) || kernel_timer_us() >= deadline_us(outbox, item)) {
            send_slice(outbox, item);
        } else {
            sd_event_source_set_time(outbox->timer, (uint64_t)deadline_us(outbox, item));
            sd_event_source_set_enabled(outbox->timer, SD_EVENT_ONESHOT);
            return;
        }
        item_free(g_queue_pop_head(&outbox->items));
    }
}

static int on_timer(sd_event_source *event_source, uint64_t time_us, void *data) {
    (void)event_source, (void)time_us;
    outbox_advance(data);
    return 0;
}

static void on_regions(GArray *regions, void *data) {
    Item *item = data;
    item->regions = regions;
    item->looking = false;
    if (item->sent)
        item_free(item);
}

void outbox_add(Outbox *outbox, OpenSlice *slice) {
    slice->end_ns = kernel_monotonic_ns();
    Item *item = g_new(Item, 1);
    *item = (Item){

        .slice = slice,
        .deadline_us = usual_deadline_us(),
    };
    g_queue_push_tail(&outbox->items, item);
    outbox_advance(outbox);
}

void outbox_request(Outbox *outbox, StoreThreadRequest request, StoreThreadDone *done, void *data) {
    Item *item = g_new(Item, 1);
    *item = (Item){.request = request, .done = done, .data = data};
    g_queue_push_tail(&outbox->items, item);
    outbox_advance(outbox);
}

Outbox *outbox_new(sd_event *loop, const Config *config, KernelMap *kernel, JitNamer *jit,
                   MoveChecks *moves, TaskNames *task_names, IndexRestorer *restorer, Waits *waits,
                   StoreThread *store_thread) {
    Outbox *outbox = g_new(Outbox, 1);
    *outbox = (Outbox){.config = config,
                       .kernel = kernel,
                       .jit = jit,
                       .moves = moves,
                       .task_names = task_names,
                       .restorer = restorer,
                       .waits = waits,
                       .store_thread = store_thread};
    if (sd_event_add_time(loop, &outbox->timer, CLOCK_MONOTONIC, UINT64_MAX, 0, on_timer, outbox) <
        0)
        g_error("cannot add to the event loop");
    return outbox;
}

void outbox_free(Outbox *outbox) {
    if (!outbox)
        return;
    g_queue_clear_full(&outbox->items, item_free);
    sd_event_source_disable_unref(outbox->timer);
    g_free(outbox);
}
