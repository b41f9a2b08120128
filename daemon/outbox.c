#include "daemon/outbox.h"

typedef struct {
    Outbox *outbox;
    Tally *tally; /* NULL for a request */
    guint n_ready_sources;
    bool looking; /* at the kernel's modules */
    bool sent;
    GArray *regions;
    int64_t deadline_us;

    KeeperRequest request;
    KeeperDone *done;
    void *data;
} Item;

struct Outbox {
    const Config *config;
    KernelMap *kernel;
    Keeper *keeper;
    GQueue items;
    sd_event_source *timer;
};

static void item_free(void *data) {
    Item *item = data;
    g_clear_pointer(&item->tally, tally_free);
    item->sent = true;
    if (item->looking)
        return;
    g_clear_pointer(&item->regions, g_array_unref);
    g_free(item);
}

static bool is_ready(Item *item) {
    const GPtrArray *sources = item->tally->sources;
    while (item->n_ready_sources < sources->len &&
           ((Source *)sources->pdata[item->n_ready_sources])->jobs == 0)
        item->n_ready_sources++;
    return item->n_ready_sources == sources->len && !item->looking;
}

void outbox_advance(Outbox *outbox) {
    for (Item *item; (item = g_queue_peek_head(&outbox->items));) {
        if (!item->tally) {
            keeper_request(outbox->keeper, item->request, item->done, item->data);
        } else if (is_ready(item) || g_get_monotonic_time() >= item->deadline_us) {
            TallyNaming naming = {outbox->config, outbox->kernel->dynamic, item->regions};
            keeper_append(outbox->keeper, tally_finish(item->tally, &naming));
        } else {
            sd_event_source_set_time(outbox->timer, (uint64_t)item->deadline_us);
            sd_event_source_set_enabled(outbox->timer, SD_EVENT_ONESHOT);
            return;
        }
        item_free(g_queue_pop_head(&outbox->items));
    }
    sd_event_source_set_enabled(outbox->timer, SD_EVENT_OFF);
}

static int on_timer(sd_event_source *source, uint64_t time_us, void *data) {
    (void)source, (void)time_us;
    outbox_advance(data);
    return 0;
}

static void on_regions(GArray *regions, void *data) {
    Item *item = data;
    item->regions = regions;
    item->looking = false;
    if (item->sent)
        item_free(item);
    else
        outbox_advance(item->outbox);
}

void outbox_add(Outbox *outbox, Tally *tally) {
    g_autoptr(GArray) addresses = tally_offsets_of(tally, outbox->kernel->dynamic);
    Item *item = g_new(Item, 1);
    *item = (Item){
        .outbox = outbox,
        .tally = tally,
        .looking = addresses->len > 0,
        .deadline_us = g_get_monotonic_time() + (int64_t)(OUTBOX_WAIT_NS / NS_PER_US),
    };
    g_queue_push_tail(&outbox->items, item);
    if (item->looking)
        kernel_map_look(outbox->kernel, addresses, on_regions, item);
    outbox_advance(outbox);
}

void outbox_request(Outbox *outbox, KeeperRequest request, KeeperDone *done, void *data) {
    Item *item = g_new(Item, 1);
    *item = (Item){.request = request, .done = done, .data = data};
    g_queue_push_tail(&outbox->items, item);
    outbox_advance(outbox);
}

Outbox *outbox_new(sd_event *loop, const Config *config, KernelMap *kernel, Keeper *keeper) {
    Outbox *outbox = g_new(Outbox, 1);
    *outbox = (Outbox){.config = config, .kernel = kernel, .keeper = keeper};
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
