/* Identifies the running kernel and its vDSO, and saves their indexes. */

#include "daemon/workers/kernel_index.h"
#include "daemon/workers/worker.h"

#include "kernel-interface/host/sysfs.h"
#include "lib/base/files.h"
#include "lib/store/images.h"
#include "lib/store/unwind_data.h"
#include "lib/symbols/elf_image.h"

#define SYMBOLS_BEFORE_TEXT_MAX 8192 /* per-CPU variables */
#define USUAL_SYMBOLS 250000
#define USUAL_NAME_BYTES (6 * MIB)

typedef struct {
    uint64_t start, end;
    unsigned n_before;
    SymbolList *list; /* NULL if only the start is wanted */
} TextScan;

static bool is_marker(const char *name) {
    return name[0] == '_' && strstr(name, "text") &&
           (g_str_has_suffix(name, "_text_start") || g_str_has_suffix(name, "_text_end") ||
            g_str_equal(name, "_text") || g_str_equal(name, "_stext"));
}

static bool scan_text(const KernelSymbol *symbol, void *data) {
    TextScan *scan = data;
    if (scan->start == 0) {
        /* Functions may share the first address and be listed before the marker. */
        if (!symbol_is_code(symbol))
            return ++scan->n_before < SYMBOLS_BEFORE_TEXT_MAX;
        scan->start = symbol->address;
        if (scan->start == 0 || !scan->list)
            return false;
    }
    if (symbol->module || (symbol->name[0] == '_' && g_str_equal(symbol->name, "_etext"))) {
        scan->end = symbol->module ? 0 : symbol->address;
        return false;
    }
    if (symbol_is_code(symbol) && !is_marker(symbol->name))
        symbol_list_add(scan->list, symbol->name, symbol->address - scan->start, 0, UINT32_MAX,
                        symbol_binding(symbol));
    return true;
}

/* The last symbol ends with the text, which is how a later run knows where that is. */
static SymbolIndex *read_index(const Broker *broker, GBytes *build_id) {
    g_autoptr(SymbolList) list = symbol_list_new();
    symbol_list_expect(list, USUAL_SYMBOLS, USUAL_NAME_BYTES);
    TextScan scan = {.list = list};
    kallsyms_read(broker_open_kallsyms(broker), scan_text, &scan);
    if (scan.end <= scan.start)
        return NULL;
    SymbolIndex *index = kernel_index_new(list, build_id);
    GArray *symbols = index->symbols;
    uint64_t size = scan.end - scan.start;
    while (symbols->len > 0 && g_array_index(symbols, Symbol, symbols->len - 1).address >= size)
        g_array_set_size(symbols, symbols->len - 1);
    if (symbols->len > 0) {
        Symbol *last = &g_array_index(symbols, Symbol, symbols->len - 1);
        last->size = size - last->address;
    }
    return index;
}

/* Where an idle CPU waits, and where the interrupt that woke it is taken. Whatever else the idle
 * task runs, such as softirqs, is work. */
static bool is_idle_function(const char *name) {
    static const char *const prefixes[] = {
        "acpi_idle_",        "acpi_processor_ffh_cstate_enter",
        "acpi_safe_halt",    "amd_e400_idle",
        "arch_cpu_idle",     "cpu_do_idle",
        "cpu_idle_poll",     "cpuidle_enter",
        "cpuidle_idle_call", "default_idle",
        "do_idle",           "intel_idle",
        "io_idle",           "mwait_idle",
        "native_halt",       "native_safe_halt",
        "poll_idle",         "pv_native_safe_halt",
        "tdx_safe_halt",     "xen_hypercall_sched_op",
        "xen_safe_halt",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (name[0] == prefixes[i][0] && name[1] == prefixes[i][1] &&
            g_str_has_prefix(name, prefixes[i]))
            return true;
    return false;
}

/* poll_idle spends most of its time asking for the time. */
static bool is_clock_function(const char *name) {
    return g_str_has_prefix(name, "local_clock") || strstr(name, "sched_clock") ||
           g_str_has_prefix(name, "pvclock_clocksource_read");
}

static void describe_text(Work *work, const SymbolIndex *index, uint64_t start) {
    for (guint i = 0; i < index->symbols->len; i++) {
        const Symbol *symbol = &g_array_index(index->symbols, Symbol, i);
        AddressRange range = {start + symbol->address, start + symbol->address + symbol->size};
        const char *name = symbol_index_name(index, symbol);
        IdleFunction idle = {range, is_clock_function(name)};
        if (idle.by_caller || is_idle_function(name))
            g_string_append_len(work->bytes, (const char *)&idle, sizeof idle);
        if (g_str_equal(name, "error_entry") || g_str_equal(name, "sync_regs"))
            work->result.kernel.savers[name[0] == 's'] = range;
        work->result.kernel.start = start;
        work->result.kernel.end = range.end;
    }
}

/* Without a build ID, nothing shows that the next boot has the same kernel. */
static ImageId kernel_id(GBytes *build_id) {
    g_autofree char *detail =
        sysfs_read("%s", build_id ? "/proc/version" : "/proc/sys/kernel/random/boot_id");
    g_autoptr(GString) name = g_string_new(detail);
    if (build_id)
        g_string_append_len(name, g_bytes_get_data(build_id, NULL),
                            (gssize)g_bytes_get_size(build_id));
    return image_id_derive(IMAGE_KERNEL, name->str, name->len);
}

static void identify_kernel(Work *work, GError **error) {
    TextScan scan = {0};
    kallsyms_read(broker_open_kallsyms(work->broker), scan_text, &scan);
    if (scan.start == 0)
        return;
    g_autoptr(GBytes) build_id = kernel_build_id(NULL);
    ImageId *id = &work->result.kernel.id;
    *id = kernel_id(build_id);
    store_image_touch(work->store_fd, id);
    g_autoptr(SymbolIndex) index = store_index_load(work->store_fd, id, NULL);
    if (!index) {
        index = read_index(work->broker, build_id);
        if (index && !store_index_save(work->store_fd, id, index, error))
            g_prefix_error(error, "cannot save the kernel's names: ");
    }
    if (index)
        describe_text(work, index, scan.start);
}

static bool identify_vdso(Work *work, GError **error) {
    ImageId *id = &work->result.kernel.vdso_id;
    auto_fd int fd = kernel_vdso_open();
    g_autoptr(ElfImage) image = fd >= 0 ? elf_image_open(fd, NULL) : NULL;
    return image && elf_image_identify(image, id, NULL) &&
           store_index_offer(work->store_fd, id, image, error) &&
           store_unwind_data_save(work->store_fd, id, fd, error);
}

void work_kernel(Work *work, GError **error) {
    work->bytes = g_string_new(NULL);
    identify_kernel(work, error);
    g_autoptr(GError) problem = NULL;
    work->result.kernel.has_vdso = identify_vdso(work, &problem);
    work->result.kernel.unsaved =
        error_is(*error, ERROR_NO_SPACE) || error_is(problem, ERROR_NO_SPACE);
    work->result.outcome = JOB_DONE;
}
