/* Lists the kernel's modules and BPF functions, and saves the index of each that has samples. */
#include <inttypes.h>
#include <unistd.h>
#include <xxhash.h>

#include "daemon/workers/kernel_index.h"
#include "daemon/workers/worker.h"
#include "kernel-interface/kernel.h"
#include "lib/base/files.h"
#include "lib/store/images.h"

typedef struct {
    KernelRegion *region;
    const char *name;
    GBytes *build_id;
    SymbolList *list;
} UnindexedModule;

static bool has_samples(const Job *job, uint64_t start, uint64_t end) {
    if (job->code.n_granules > JOB_ADDRESSES_MAX)
        return true;
    for (uint32_t i = 0; i < job->code.n_granules; i++)
        if (job->code.granules[i] + KERNEL_GRANULE > start && job->code.granules[i] < end)
            return true;
    return false;
}

/* A module's size counts its data too, and since Linux 6.4 others' code may lie within that. */
static void adopt_index(KernelRegion *region, const SymbolIndex *index) {
    if (index->symbols->len == 0)
        return;
    const Symbol *last = &g_array_index(index->symbols, Symbol, index->symbols->len - 1);
    region->end = region->start + last->address + last->size;
    region->indexed = true;
}

static bool scan_modules(const KernelSymbol *symbol, void *data) {
    GArray *modules = data;
    for (guint i = 0; symbol->module && symbol_is_code(symbol) && i < modules->len; i++) {
        const UnindexedModule *module = &g_array_index(modules, UnindexedModule, i);
        const KernelRegion *region = module->region;
        if (!g_str_equal(symbol->module, module->name) || symbol->address < region->start ||
            symbol->address >= region->end)
            continue;
        symbol_list_add(module->list, symbol->name, symbol->address - region->start, 0,
                        region->end - region->start, symbol_binding(symbol));
    }
    return true;
}

/* Nothing tells where the last function ends, but its page is the module's own. */
static void end_at_page(SymbolIndex *index) {
    if (index->symbols->len == 0)
        return;
    Symbol *last = &g_array_index(index->symbols, Symbol, index->symbols->len - 1);
    uint64_t page = (uint64_t)getpagesize();
    last->size = MIN(last->size, page - last->address % page);
}

static void index_modules(Work *work, GArray *modules, GError **error) {
    if (modules->len > 0)
        kallsyms_read(broker_open_kallsyms(work->broker), scan_modules, modules);
    for (guint i = 0; i < modules->len; i++) {
        UnindexedModule *module = &g_array_index(modules, UnindexedModule, i);
        g_autoptr(SymbolList) list = module->list;
        g_autoptr(GBytes) build_id = module->build_id;
        g_autoptr(SymbolIndex) index = kernel_index_new(list, build_id);
        end_at_page(index);
        if (index->symbols->len > 0 && !*error &&
            store_index_save(work->store_fd, &module->region->id, index, error))
            adopt_index(module->region, index);
    }
}

static ImageId id_under_kernel(const Job *job, const void *data, size_t size) {
    g_autoptr(GString) name = g_string_new_len((const char *)&job->code.kernel_id, sizeof(ImageId));
    g_string_append_len(name, data, (gssize)size);
    return image_id_derive(IMAGE_MODULE, name->str, name->len);
}

static void list_modules(Work *work, GError **error) {
    auto_fd int fd = broker_open_modules(work->broker);
    g_autoptr(GArray) modules = kernel_modules_read(fd);
    g_autofree KernelRegion *regions = g_new0(KernelRegion, modules->len + 1);
    g_autoptr(GArray) unindexed = g_array_new(FALSE, FALSE, sizeof(UnindexedModule));
    for (guint i = 0; i < modules->len; i++) {
        const KernelModule *module = &g_array_index(modules, KernelModule, i);
        KernelRegion *region = &regions[i];
        region->start = module->base;
        region->end = module->base + module->size;
        region->signature = XXH3_64bits_withSeed(module->name, strlen(module->name),
                                                 kernel_module_instance(module->name));
        g_snprintf(region->path, sizeof region->path, "[%s]", module->name);
        g_autoptr(GBytes) build_id = kernel_build_id(module->name);
        if (!build_id)
            continue;
        /* A rebuilt module often has the name, size and address of the old one. */
        region->signature ^= g_bytes_hash(build_id);
        if (!has_samples(work->job, region->start, region->end))
            continue;
        region->id = id_under_kernel(work->job, g_bytes_get_data(build_id, NULL),
                                     g_bytes_get_size(build_id));
        store_image_touch(work->store_fd, &region->id);
        g_autoptr(SymbolIndex) index = store_index_load(work->store_fd, &region->id, NULL);
        if (index) {
            adopt_index(region, index);
        } else {
            UnindexedModule new = {region, module->name, g_bytes_ref(build_id), symbol_list_new()};
            g_array_append_val(unindexed, new);
        }
    }
    index_modules(work, unindexed, error);
    g_string_append_len(work->bytes, (const char *)regions,
                        (gssize)(modules->len * sizeof *regions));
}

/* Named as kallsyms and perf name it. */
static char *bpf_name(const BpfFunction *function) {
    GString *name = g_string_new("bpf_prog_");
    for (size_t i = 0; i < sizeof function->tag; i++)
        g_string_append_printf(name, "%02x", function->tag[i]);
    if (function->name[0])
        g_string_append_printf(name, "_%s", function->name);
    if (function->function > 0)
        g_string_append_printf(name, ".%" PRIu32, function->function);
    return g_string_free(name, FALSE);
}

static bool index_bpf(Work *work, const KernelRegion *region, const char *name, GError **error) {
    SymbolCoverage coverage;
    if (store_image_touch(work->store_fd, &region->id) &&
        store_index_coverage(work->store_fd, &region->id, &coverage))
        return true;
    g_autoptr(SymbolList) list = symbol_list_new();
    symbol_list_add(list, name, 0, region->end - region->start, UINT32_MAX, BINDING_GLOBAL);
    g_autoptr(SymbolIndex) index = kernel_index_new(list, NULL);
    return !*error && store_index_save(work->store_fd, &region->id, index, error);
}

static void list_bpf(Work *work, GError **error) {
    auto_fd int fd = broker_open_bpf_functions(work->broker);
    for (BpfFunction function;
         fd >= 0 && read(fd, &function, sizeof function) == sizeof function;) {
        g_autofree char *name = bpf_name(&function);
        KernelRegion region = {function.address, function.address + function.size, .path = "[bpf]"};
        region.signature = XXH3_64bits_withSeed(name, strlen(name), function.size);
        region.id = id_under_kernel(work->job, &region.signature, sizeof region.signature);
        region.signature ^= function.loaded_ns;
        region.since_ns =
            MAX(function.loaded_ns - MIN(kernel_suspended_ns(), function.loaded_ns), 1);
        region.indexed = has_samples(work->job, region.start, region.end) &&
                         index_bpf(work, &region, name, error);
        g_string_append_len(work->bytes, (const char *)&region, sizeof region);
    }
}

void work_kernel_code(Work *work, GError **error) {
    work->bytes = g_string_new(NULL);
    work->result.code.uevents_before = kernel_uevent_count();
    list_modules(work, error);
    work->result.code.uevents_after = kernel_uevent_count();
    list_bpf(work, error);
    g_prefix_error(error, "cannot save a kernel module's names: ");
    work->result.outcome = JOB_DONE;
}
