#include "tools/xml/items.h"

int by_keys(const void *a, const void *b, void *keys) {
    return row_compare(((const Item *)a)->row, ((const Item *)b)->row, keys);
}

void run_sort(Run run, GCompareDataFunc compare, const void *data) {
    g_qsort_with_data(run.at, (gint)(run.end - run.at), sizeof(Item), compare, (void *)data);
}

int by_image(const void *a, const void *b, G_GNUC_UNUSED void *data) {
    return ORDER(((const Item *)a)->image, ((const Item *)b)->image);
}

int by_symbol(const void *a, const void *b, G_GNUC_UNUSED void *data) {
    return ORDER(((const Item *)a)->symbol, ((const Item *)b)->symbol);
}

int by_callee(const void *a, const void *b, G_GNUC_UNUSED void *data) {
    return ORDER(((const Item *)a)->callee, ((const Item *)b)->callee);
}

int by_thread(const void *a, const void *b, G_GNUC_UNUSED void *data) {
    return ORDER(((const Item *)a)->thread, ((const Item *)b)->thread);
}

bool run_next(Run whole, Run *run, GCompareDataFunc compare, const void *data) {
    run->at = run->end = run->end ?: whole.at;
    while (run->end < whole.end && compare(run->at, run->end, (void *)data) == 0)
        run->end++;
    return run->end > run->at;
}

void items_number(Run all, const Profile *profile, bool has_threads, GArray *cpus) {
    run_sort(all, by_keys, BY(KEY_CPU, KEY_STATE));
    for (Run cpu = {0}; run_next(all, &cpu, by_keys, BY(KEY_CPU, KEY_STATE));) {
        for (Item *item = cpu.at; item < cpu.end; item++)
            item->cpu = cpus->len;
        g_array_append_val(cpus, cpu.at->row->origin);
    }
    static const Origin anywhere = {.cpu = CPU_ANY};
    if (cpus->len == 0)
        g_array_append_vals(cpus, &(const Origin *){&anywhere}, 1);

    if (has_threads) {
        uint32_t id = 0;
        run_sort(all, by_keys, BY(KEY_THREAD));
        for (Run thread = {0}; run_next(all, &thread, by_keys, BY(KEY_THREAD));) {
            for (Item *item = thread.at; item < thread.end; item++)
                item->thread = id;
            id++;
        }
    }

    g_autoptr(GPtrArray) images = profile_shown_images(profile);
    g_autofree uint32_t *image_ids = g_new(uint32_t, profile->catalog.images->len);
    for (guint i = 0; i < images->len; i++)
        image_ids[((const Image *)images->pdata[i])->number] = i;
    for (Item *item = all.at; item < all.end; item++)
        item->image = image_ids[item->row->place.image->number];
    run_sort(all, by_keys, BY(KEY_EACH_SYMBOL));
    run_sort(all, by_image, NULL);
    uint32_t id = 0;
    for (Run symbol = {0}; run_next(all, &symbol, by_keys, BY(KEY_IMAGE, KEY_EACH_SYMBOL));) {
        for (Item *item = symbol.at; item < symbol.end; item++)
            item->symbol = id;
        id++;
    }
}

/* Samples, then callers, then callees. */
static int by_role(const void *a, const void *b, G_GNUC_UNUSED void *data) {
    uint32_t x = ((const Item *)a)->end, y = ((const Item *)b)->end;
    return ORDER(x ? 2 - x % 2 : 0, y ? 2 - y % 2 : 0);
}

Run items_take_arcs(Run *all) {
    Item *end = all->end;
    size_t n_arcs = 0;
    for (const Item *item = all->at; item < end; item++)
        n_arcs += item->end % 2;
    if (n_arcs)
        run_sort(*all, by_role, NULL);
    Item *callees = end - n_arcs, *callers = all->end = callees - n_arcs;
    g_autofree uint32_t *symbols = g_new(uint32_t, n_arcs);
    for (size_t i = 0; i < n_arcs; i++)
        symbols[(callees[i].end - 1) / 2] = callees[i].symbol;
    for (size_t i = 0; i < n_arcs; i++)
        callers[i].callee = symbols[(callers[i].end - 1) / 2];
    return (Run){callers, callees};
}
