#include "kernel-interface/events/event_model.h"

#include <dlfcn.h>
#include <perfmon/pfmlib_perf_event.h>
#include <string.h>

#define ARM_COMMON_EVENTS 0x40
#define LIBRARY "libpfm.so.4"

#define FUNCTIONS(EACH)        \
    EACH(initialize);          \
    EACH(strerror);            \
    EACH(find_event);          \
    EACH(get_pmu_info);        \
    EACH(get_event_info);      \
    EACH(get_event_next);      \
    EACH(get_event_attr_info); \
    EACH(get_os_event_encoding)
#define DECLARE(name) __typeof__ (&pfm_##name)(name)
#define FIND(name) pfm.name = dlsym(library, "pfm_" #name)

static struct { FUNCTIONS(DECLARE); } pfm;

bool model_events_load(GError **error) {
    void *library = dlopen(LIBRARY, RTLD_NOW);
    if (!library)
        return FAIL(error, ERROR_UNSUPPORTED,
                    "a CPU's own event names need the library libpfm4, which cannot be loaded (%s)",
                    dlerror());
    FUNCTIONS(FIND);
    pfm.initialize(); /* a failure shows in the next call */
    return true;
}

static bool table_read(pfm_pmu_t id, pfm_pmu_info_t *table) {
    *table = (pfm_pmu_info_t){.size = sizeof *table};
    return pfm.get_pmu_info(id, table) == PFM_SUCCESS && table->is_present;
}

static bool event_read(int index, pfm_event_info_t *event) {
    *event = (pfm_event_info_t){.size = sizeof *event};
    return pfm.get_event_info(index, PFM_OS_PERF_EVENT_EXT, event) == PFM_SUCCESS;
}

static GArray *unit_masks(const pfm_event_info_t *event) {
    GArray *masks = g_array_new(FALSE, FALSE, sizeof(UnitMask));
    for (int i = 0; i < event->nattrs; i++) {
        pfm_event_attr_info_t attribute = {.size = sizeof attribute};
        if (pfm.get_event_attr_info(event->idx, i, PFM_OS_PERF_EVENT_EXT, &attribute) !=
                PFM_SUCCESS ||
            attribute.type != PFM_ATTR_UMASK)
            continue;
        UnitMask mask = {attribute.name, attribute.desc, attribute.is_dfl};
        g_array_append_val(masks, mask);
    }
    return masks;
}

static bool refuse(const char *name, int status, GError **error) {
    /* The event's own name ends at the first ":" or "." after its table's. */
    const char *scope = strstr(name, "::");
    const char *start = scope ? scope + 2 : name;
    g_autofree char *bare = g_strndup(name, start - name + strcspn(start, ":."));
    pfm_event_info_t event;
    if (status == PFM_ERR_NOTFOUND || !event_read(pfm.find_event(bare), &event))
        return FAIL(error, ERROR_NOT_FOUND, "unknown event '%s'", name);
    return FAIL(error, ERROR_USAGE, "event '%s': %s; `everprof events %s` lists its unit masks",
                name, pfm.strerror(status), event.name);
}

/* libpfm4 also knows tracepoints, and counters that belong to a socket. */
static bool samples_own_work(const pfm_pmu_info_t *table, const struct perf_event_attr *attr) {
    if (table->type != PFM_PMU_TYPE_OS_GENERIC)
        return table->type == PFM_PMU_TYPE_CORE;
    if (attr->type == PERF_TYPE_SOFTWARE)
        return attr->config <= PERF_COUNT_SW_EMULATION_FAULTS;
    return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE ||
           attr->type == PERF_TYPE_RAW;
}

/* By the code, since the names vary by model and a modifier can change what is counted. */
static bool counts_cycles(const pfm_pmu_info_t *table, uint64_t config) {
    if (table->type != PFM_PMU_TYPE_CORE)
        return false;
    if (g_str_has_prefix(table->name, "arm_"))
        return config == 0x11;
    return config == (g_str_has_prefix(table->name, "amd64_") ? 0x76 : 0x3c);
}

/* The Intel events for which libpfm4 4.13 has the code of another. `full_name` is as in
 * "spr::TOPDOWN:SLOTS:e=0". Modifiers, which lie above the select and the unit mask, stay. */
static void correct_code(const char *full_name, struct perf_event_attr *attr) {
    static const struct {
        const char *name;
        uint16_t wrong, right;
        uint8_t config1;
    } codes[] = {
        {"::TOPDOWN:BACKEND_BOUND_SLOTS:", 0x0200, .right = 0x02a4},
        {"::TOPDOWN:BAD_SPEC_SLOTS:", 0x0400, .right = 0x04a4},
        {"::TOPDOWN:BR_MISPREDICT_SLOTS:", 0x0800, .right = 0x08a4},
        {"::TOPDOWN:MEMORY_BOUND_SLOTS:", 0x1000, .right = 0x10a4},
        {"::CPU_CLK_UNHALTED:THREAD:", 0x0200, .right = 0x003c},
        {"spr::INST_RETIRED:ANY:", 0x01c0, .right = 0x00c0},
        {"spr::INST_RETIRED:ANY:", 0x0100, .right = 0x00c0}, /* as later versions have it */
        {"spr::MEM_TRANS_RETIRED:STORE_SAMPLE:", 0x03cd, .right = 0x02cd},
        {"spr::INT_MISC:UNKNOWN_BRANCH_CYCLES:", 0x07ad, .right = 0x40ad, .config1 = 7},
        {"spr::UOPS_RETIRED:MS:", 0x08c2, .right = 0x04c2, .config1 = 8},
    };
    for (size_t i = 0; full_name && i < G_N_ELEMENTS(codes); i++) {
        if ((uint16_t)attr->config != codes[i].wrong || !strstr(full_name, codes[i].name))
            continue;
        attr->config ^= codes[i].wrong ^ codes[i].right;
        attr->config1 = codes[i].config1 ?: attr->config1;
    }
}

bool model_event_encode(const char *name, EventCode *code, bool *architectural, GError **error) {
    struct perf_event_attr attr = {0};
    g_autofree char *full_name = NULL;
    pfm_perf_encode_arg_t result = {.attr = &attr, .fstr = &full_name, .size = sizeof result};
    int levels = (code->exclude_user ? 0 : PFM_PLM3) | (code->exclude_kernel ? 0 : PFM_PLM0);
    g_autoptr(GError) cause = NULL;
    if (!model_events_load(&cause))
        return FAIL(error, ERROR_UNSUPPORTED, "'%s' is no generic event, and %s; install libpfm4",
                    name, cause->message);
    int status = pfm.get_os_event_encoding(name, levels, PFM_OS_PERF_EVENT_EXT, &result);
    if (status != PFM_SUCCESS)
        return refuse(name, status, error);

    pfm_event_info_t event;
    pfm_pmu_info_t table;
    if (!event_read(result.idx, &event) || !table_read(event.pmu, &table) ||
        !samples_own_work(&table, &attr))
        return FAIL(error, ERROR_UNSUPPORTED,
                    "event '%s' does not count a CPU's own work, so it cannot be sampled; "
                    "`everprof events` lists those that can",
                    name);
    if (attr.sample_period)
        return FAIL(error, ERROR_USAGE, "event '%s': write a period as NAME@PERIOD or NAME@RATEHz",
                    name);

    correct_code(full_name, &attr);
    code->type = attr.type;
    code->config = attr.config;
    code->config1 = attr.config1;
    code->config2 = attr.config2;
    code->exclude_user = attr.exclude_user;
    code->exclude_kernel = attr.exclude_kernel;
    code->precise = MAX(code->precise, (uint8_t)attr.precise_ip);
    if (counts_cycles(&table, attr.config))
        code->unit = EVENT_COUNTS_CYCLES;
    *architectural = table.type == PFM_PMU_TYPE_OS_GENERIC || table.pmu == PFM_PMU_INTEL_X86_ARCH ||
                     (g_str_has_prefix(table.name, "arm_") && attr.config < ARM_COMMON_EVENTS);
    return true;
}

static void model_event_clear(void *event) {
    g_array_unref(((ModelEvent *)event)->masks);
}

GArray *model_events_list(void) {
    GArray *events = g_array_new(FALSE, FALSE, sizeof(ModelEvent));
    g_array_set_clear_func(events, model_event_clear);
    if (!model_events_load(NULL))
        return events;
    for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
        pfm_pmu_info_t table;
        if (!table_read(id, &table) || table.type != PFM_PMU_TYPE_CORE)
            continue;
        pfm_event_info_t info;
        for (int i = table.first_event; event_read(i, &info); i = pfm.get_event_next(i)) {
            ModelEvent event = {table.name, info.name, info.desc, info.is_precise,
                                unit_masks(&info)};
            g_array_append_val(events, event);
        }
    }
    return events;
}

bool model_events_know_cpu(void) {
    g_autoptr(GArray) events = model_events_list();
    for (guint i = 0; i < events->len; i++)
        if (!g_str_equal(g_array_index(events, ModelEvent, i).table, "ix86arch"))
            return true;
    return false;
}
