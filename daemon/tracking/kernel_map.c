#include "daemon/tracking/kernel_map.h"

#include "kernel-interface/host/kallsyms.h"
#include "kernel-interface/kernel.h"
#include "lib/base/order.h"

/* Each try may read all of kallsyms, so the pause doubles. */
#define SAVE_AGAIN_MIN_US G_TIME_SPAN_SECOND
#define SAVE_AGAIN_MAX_US G_TIME_SPAN_MINUTE
#define REFRESH_INTERVAL_NS NS_PER_SECOND

typedef struct {
    KernelMap *map;
    void (*loaded)(void *data);
    RegionsDone *looked;
    void *data;
} Request;

static Request *request_new(Request request) {
    return g_memdup2(&request, sizeof request);
}

KernelMap *kernel_map_new(Workers *workers, HeldImages *held_images) {
    KernelMap *map = g_new(KernelMap, 1);
    *map = (KernelMap){
        .text = mapped_code_new(IMAGE_LABEL, PATH_KERNEL " (restricted)"),
        .dynamic = mapped_code_new(IMAGE_LABEL, PATH_KERNEL " (dynamic code)"),
        .vdso = mapped_code_new(IMAGE_LABEL, PATH_VDSO),
        .workers = workers,
        .held_images = held_images,
        .idle = g_array_new(FALSE, FALSE, sizeof(IdleFunction)),
        .regions = g_array_new(FALSE, FALSE, sizeof(KernelRegion)),
    };
    return map;
}

void kernel_map_free(KernelMap *map) {
    if (!map)
        return;
    mapped_code_unref(map->text);
    mapped_code_unref(map->dynamic);
    mapped_code_unref(map->vdso);
    g_array_unref(map->idle);
    g_array_unref(map->regions);
    g_free(map);
}

static void fill_array(GArray *array, GBytes *bytes) {
    g_array_set_size(array, 0);
    if (bytes)
        g_array_append_vals(array, g_bytes_get_data(bytes, NULL),
                            g_bytes_get_size(bytes) / g_array_get_element_size(array));
}

static void on_first_look(GArray *regions, void *data) {
    g_autofree Request *request = data;
    g_array_unref(regions);
    request->loaded(request->data);
}

static JobDone on_saved_again;

static void save_again(KernelMap *map) {
    map->save_pause_us = CLAMP(2 * map->save_pause_us, SAVE_AGAIN_MIN_US, SAVE_AGAIN_MAX_US);
    workers_submit_later(map->workers, &(Job){.type = JOB_KERNEL}, map->save_pause_us,
                         on_saved_again, map);
}

static void on_saved_again(const JobResult *result, GBytes *bytes, void *data) {
    (void)bytes;
    KernelMap *map = data;
    if (result->outcome == JOB_DONE && result->kernel.has_vdso)
        mapped_code_identify(map->vdso, IMAGE_VDSO, &result->kernel.vdso_id, map->held_images);
    if (result->outcome == JOB_DONE && result->kernel.unsaved)
        save_again(map);
    else
        map->save_pause_us = 0;
}

static void on_loaded(const JobResult *result, GBytes *bytes, void *data) {
    Request *request = data;
    KernelMap *map = request->map;
    const KernelIdentity *kernel = &result->kernel;
    if (result->outcome == JOB_DONE && kernel->has_vdso)
        mapped_code_identify(map->vdso, IMAGE_VDSO, &kernel->vdso_id, map->held_images);
    if (result->outcome == JOB_DONE && kernel->end > 0) {
        mapped_code_unref(map->text);
        map->text = mapped_code_new(IMAGE_LABEL, PATH_KERNEL);
        mapped_code_identify(map->text, IMAGE_KERNEL, &kernel->id, map->held_images);
        map->text_range = (AddressRange){kernel->start, kernel->end};
        fill_array(map->idle, bytes);
        memcpy(map->savers, kernel->savers, sizeof map->savers);
    }
    if (result->outcome == JOB_DONE && kernel->unsaved && map->save_pause_us == 0)
        save_again(map);
    g_autoptr(GArray) none = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    kernel_map_list_regions(map, none, on_first_look, request);
}

void kernel_map_load(KernelMap *map, void (*done)(void *data), void *data) {
    workers_submit(map->workers, &(Job){.type = JOB_KERNEL}, URGENT, on_loaded,
                   request_new((Request){.map = map, .loaded = done, .data = data}));
}

static const IdleFunction *find_idle(const KernelMap *map, uint64_t address) {
    for (guint i = 0; i < map->idle->len; i++) {
        const IdleFunction *idle = &g_array_index(map->idle, IdleFunction, i);
        if (address >= idle->range.start && address < idle->range.end)
            return idle;
    }
    return NULL;
}

bool kernel_map_is_idle(const KernelMap *map, uint64_t address, const uint64_t *chain, size_t n) {
    const IdleFunction *idle = find_idle(map, address);
    for (size_t i = 1; idle && idle->by_caller; i++)
        idle = i < n ? find_idle(map, chain[i] - 1) : NULL;
    return idle != NULL;
}

bool kernel_map_saves_registers(const KernelMap *map, uint64_t address) {
    for (size_t i = 0; i < G_N_ELEMENTS(map->savers); i++)
        if (address >= map->savers[i].start && address < map->savers[i].end)
            return true;
    return false;
}

static int compare_numbers(const void *a, const void *b) {
    return ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int compare_regions(const void *a, const void *b) {
    return compare_numbers(&((const KernelRegion *)a)->start, &((const KernelRegion *)b)->start);
}

const KernelRegion *kernel_region_find(const GArray *regions, uint64_t address) {
    guint low = 0, high = regions->len;
    while (low < high) {
        guint middle = (low + high) / 2;
        if (g_array_index(regions, KernelRegion, middle).start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const KernelRegion *region = low ? &g_array_index(regions, KernelRegion, low - 1) : NULL;
    return region && address < region->end ? region : NULL;
}

static const KernelRegion *same_in(const GArray *regions, const KernelRegion *region) {
    const KernelRegion *other = kernel_region_find(regions, region->start);
    return other && other->start == region->start && other->signature == region->signature ? other
                                                                                           : NULL;
}

static bool took_over(const KernelRegion *region, const GArray *before, const GArray *now) {
    for (guint i = 0; i < before->len; i++) {
        const KernelRegion *old = &g_array_index(before, KernelRegion, i);
        if (old->start < region->end && region->start < old->end && !same_in(now, old))
            return true;
    }
    return false;
}

/* A BPF program tells when it was loaded, but a module does not. A new module gets the samples
 * taken since the list was last read only if its loading is the one event since then. Otherwise
 * another module may have come and gone at its address. */
static void date_regions(KernelMap *map, const GArray *before, uint64_t uevents) {
    uint64_t now_ns = kernel_monotonic_ns();
    KernelRegion *new_module = NULL;
    unsigned n_new = 0;
    for (guint i = 0; i < map->regions->len; i++) {
        KernelRegion *region = &g_array_index(map->regions, KernelRegion, i);
        const KernelRegion *old = same_in(before, region);
        if (old) {
            region->since_ns = old->since_ns;
        } else if (region->since_ns == 0) {
            region->since_ns = now_ns;
            new_module = region;
            n_new++;
        }
    }
    if (n_new == 1 && map->uevents > 0 && uevents == map->uevents + 1 &&
        !took_over(new_module, before, map->regions))
        new_module->since_ns = map->looked_ns;
}

static void on_looked(const JobResult *result, GBytes *bytes, void *data) {
    g_autofree Request *request = data;
    KernelMap *map = request->map;
    GArray *indexed = g_array_new(FALSE, FALSE, sizeof(KernelRegion));
    if (result->outcome == JOB_DONE) {
        g_autoptr(GArray) before = map->regions;
        map->regions = g_array_new(FALSE, FALSE, sizeof(KernelRegion));
        fill_array(map->regions, bytes);
        g_array_sort(map->regions, compare_regions);
        date_regions(map, before, result->code.uevents_after);
        map->uevents = result->code.uevents_before;
        map->looked_ns = kernel_monotonic_ns();
        for (guint i = 0; i < map->regions->len; i++)
            if (g_array_index(map->regions, KernelRegion, i).indexed)
                g_array_append_vals(indexed, &g_array_index(map->regions, KernelRegion, i), 1);
    }
    request->looked(indexed, request->data);
}

static void on_refreshed(GArray *regions, void *map) {
    g_array_unref(regions);
    ((KernelMap *)map)->refreshing = false;
}

void kernel_map_refresh(KernelMap *map) {
    uint64_t now_ns = kernel_monotonic_ns();
    if (map->refreshing || now_ns - map->looked_ns < REFRESH_INTERVAL_NS ||
        now_ns - map->counted_ns < REFRESH_INTERVAL_NS / 2)
        return;
    map->counted_ns = now_ns;
    if (kernel_uevent_count() == map->uevents)
        return;
    map->refreshing = true;
    g_autoptr(GArray) none = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    kernel_map_list_regions(map, none, on_refreshed, map);
}

void kernel_map_list_regions(KernelMap *map, GArray *addresses, RegionsDone *done, void *data) {
    g_autofree Job *job = g_new0(Job, 1);
    job->type = JOB_KERNEL_CODE;
    job->code.kernel_id = map->text->id;
    g_array_sort(addresses, compare_numbers);
    uint32_t n = 0;
    for (guint i = 0; i < addresses->len && n <= JOB_ADDRESSES_MAX; i++) {
        uint64_t granule = g_array_index(addresses, uint64_t, i) / KERNEL_GRANULE * KERNEL_GRANULE;
        if (n > 0 && job->code.granules[n - 1] == granule)
            continue;
        if (n < JOB_ADDRESSES_MAX)
            job->code.granules[n] = granule;
        n++;
    }
    job->code.n_granules = n;
    workers_submit(map->workers, job, URGENT, on_looked,
                   request_new((Request){.map = map, .looked = done, .data = data}));
}
