#include "tests/simulation/kernel/host.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "kernel-interface/events/event_names.h"
#include "lib/base/units.h"
#include "tests/simulation/kernel/folder.h"

#define FUNCTION_BYTES UINT64_C(0x100)
#define MODULE_BYTES 0x4000

typedef struct {
    char name[32], function[64];
    uint64_t base;
} Module;

static const char *const kernel_functions[] = {"_text",         "do_syscall_64", "vfs_read",
                                               "net_rx_action", "intel_idle",    "_etext"};
static uint64_t kernel_base = UINT64_C(0xffffffff81000000);
static uint32_t text_bytes = (G_N_ELEMENTS(kernel_functions) - 1) * FUNCTION_BYTES;
static bool addresses_hidden;
static GArray *modules;
static unsigned n_uevents;

static GHashTable *pmu_names; /* of a hybrid CPU, by type */

static void publish_pmu(void *type, void *name, G_GNUC_UNUSED void *data) {
    g_autoptr(GString) list = g_string_new(NULL);
    for (int cpu = 0; cpu < MACHINE_CPUS_MAX; cpu++)
        if (machine->cpus[cpu].online && machine->cpus[cpu].pmu == GPOINTER_TO_UINT(type))
            g_string_append_printf(list, "%s%d", list->len ? "," : "", cpu);
    folder_put(g_string_append_c(list, '\n')->str, "/sys/bus/event_source/devices/%s/cpus",
               (char *)name);
}

static void publish_cpus(void) {
    g_hash_table_foreach(pmu_names, publish_pmu, NULL);
    g_autoptr(GString) list = g_string_new(NULL);
    for (int first = 0, last; first < MACHINE_CPUS_MAX; first = last + 1) {
        last = first;
        if (!machine->cpus[first].online)
            continue;
        while (last + 1 < MACHINE_CPUS_MAX && machine->cpus[last + 1].online)
            last++;
        g_string_append_printf(list, "%s%d", list->len ? "," : "", first);
        if (last > first)
            g_string_append_printf(list, "-%d", last);
    }
    folder_put(g_string_append_c(list, '\n')->str, "/sys/devices/system/cpu/online");
    g_autofree char *number = g_strdup_printf("%u\n", ++n_uevents);
    folder_put(number, "/sys/kernel/uevent_seqnum");
}

/* The events of a CPU that goes offline stay open, and never count again. */
static void run_online(Line *line) {
    g_autoptr(GArray) cpus = cpus_of(line_word(line, 0));
    for (int cpu = 0; cpu < MACHINE_CPUS_MAX; cpu++)
        machine->cpus[cpu].online = false;
    for (guint i = 0; i < cpus->len; i++)
        machine->cpus[g_array_index(cpus, int, i)].online = true;
    for (uint32_t id = 1; id <= machine->last_id; id++)
        machine->events[id].dead |= !machine->cpus[machine->events[id].cpu].online;
    publish_cpus();
}

int host_cpu(Line *line) {
    uint64_t cpu = number_of(line_option(line, "cpu", "0"));
    if (cpu >= MACHINE_CPUS_MAX || !machine->cpus[cpu].online)
        die("that CPU is offline");
    return (int)cpu;
}

static void run_pmu(Line *line) {
    const char *name = line_word(line, 0), *type = line_word(line, 1), *list = line_word(line, 2);
    g_autoptr(GArray) cpus = cpus_of(list);
    for (guint i = 0; i < cpus->len; i++)
        machine->cpus[g_array_index(cpus, int, i)].pmu = number_of(type);
    folder_put(type, "/sys/bus/event_source/devices/%s/type", name);
    if (!g_str_equal(name, "cpu"))
        g_hash_table_insert(pmu_names, GUINT_TO_POINTER(number_of(type)), g_strdup(name));
    publish_cpus();
}

static void run_counters(Line *line) {
    uint64_t n = number_of(line_word(line, 0));
    g_autoptr(GArray) cpus = cpus_of(line_word(line, 1));
    for (guint i = 0; i < cpus->len; i++)
        machine->cpus[g_array_index(cpus, int, i)].n_counters = (uint32_t)n;
}

Rule *host_rule(const char *event) {
    const GenericEvent *generic = generic_event_find(event);
    if (!generic)
        die("'%s' is no generic event", event);
    Rule *rule = machine_rule(machine, generic->type, generic->config);
    if (rule != machine->rules)
        return rule;
    if (machine->n_rules == MACHINE_RULES_MAX)
        die("too many events");
    rule = &machine->rules[machine->n_rules++];
    *rule = machine->rules[0];
    rule->type = generic->type;
    rule->config = generic->config;
    rule->samples = rule->periods = 0;
    return rule;
}

static uint64_t option_number(Line *line, const char *key, uint64_t otherwise) {
    const char *text = line_option(line, key, NULL);
    return text ? number_of(text) : otherwise;
}

static int errno_named(const char *name) {
    for (int number = 1; number <= EHWPOISON; number++)
        if (g_strcmp0(strerrorname_np(number), name) == 0)
            return number;
    die("'%s' is no errno", name);
}

static void run_event(Line *line) {
    Rule *rule = host_rule(line_word(line, 0));
    rule->per_second = option_number(line, "per-second", rule->per_second);
    rule->share = option_number(line, "share", rule->share);
    rule->precise = option_number(line, "precise", rule->precise);
    rule->host_only = line_switch(line, "host-only", rule->host_only);
    rule->ibs = line_switch(line, "ibs", rule->ibs);
    rule->least_period = option_number(line, "least-period", rule->least_period);
    const char *refusal = line_option(line, "refuse", NULL);
    rule->refusal = refusal ? errno_named(refusal) : 0;
}

static void run_helper(Line *line) {
    const char *refusal = line_option(line, "refuse", NULL);
    machine->helper.refusal = refusal ? errno_named(refusal) : 0;
    folder_put("", "/sys/kernel/btf/vmlinux");
    folder_put("", "/helper/0");
}

static void run_lockable(Line *line) {
    machine->lockable_bytes = size_of(line_word(line, 0));
}

static void run_put(Line *line) {
    folder_put(line_word(line, 1), "%s", line_word(line, 0));
}

/* The build ID is the name. */
static void put_build_id(const char *name, const char *path) {
    struct {
        Elf64_Nhdr header;
        char owner[sizeof ELF_NOTE_GNU], id[20];
    } note = {{sizeof note.owner, sizeof note.id, NT_GNU_BUILD_ID}, ELF_NOTE_GNU, ""};
    g_strlcpy(note.id, name, sizeof note.id);
    folder_put_bytes(&note, sizeof note, "%s", path);
}

static uint64_t shown(uint64_t address) {
    return addresses_hidden ? 0 : address;
}

static void publish_code(void) {
    g_autoptr(GString) symbols = g_string_new("0000000000000000 A fixed_percpu_data\n");
    g_autoptr(GString) loaded = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(kernel_functions); i++) {
        uint64_t offset = i + 1 < G_N_ELEMENTS(kernel_functions) ? i * FUNCTION_BYTES : text_bytes;
        g_string_append_printf(symbols, "%016" PRIx64 " T %s\n", shown(kernel_base + offset),
                               kernel_functions[i]);
    }
    for (guint i = 0; i < modules->len; i++) {
        const Module *module = &g_array_index(modules, Module, i);
        g_string_append_printf(symbols, "%016" PRIx64 " t %s\t[%s]\n", shown(module->base),
                               module->function, module->name);
        g_string_append_printf(loaded, "%s %d 0 - Live 0x%016" PRIx64 "\n", module->name,
                               MODULE_BYTES, shown(module->base));
    }
    folder_put(symbols->str, "/proc/kallsyms");
    folder_put(loaded->str, "/proc/modules");
}

static void run_kernel(Line *line) {
    kernel_base = option_number(line, "base", kernel_base);
    text_bytes = option_number(line, "text", text_bytes);
    addresses_hidden = line_switch(line, "hidden", false);
    machine->counts_lost = line_switch(line, "counts-lost", true);
    machine->denies_machine = line_switch(line, "paranoid", false);
    put_build_id(line_option(line, "build", "first"), "/sys/kernel/notes");
    publish_code();
}

static void run_load(Line *line) {
    Module module = {.base = number_of(line_word(line, 1))};
    g_strlcpy(module.name, line_word(line, 0), sizeof module.name);
    g_strlcpy(module.function, line_word(line, 2), sizeof module.function);
    g_array_append_val(modules, module);
    g_autofree char *path = g_strdup_printf("/sys/module/%s/notes/.note.gnu.build-id", module.name);
    put_build_id(module.function, path);
    publish_code();
    publish_cpus();
}

static void run_unload(Line *line) {
    for (guint i = modules->len; i > 0; i--)
        if (g_str_equal(g_array_index(modules, Module, i - 1).name, line_word(line, 0)))
            g_array_remove_index(modules, i - 1);
    /* Held open, the folder keeps its inode number, which sysfs would not use again either. */
    g_autofree char *path = folder_path("/sys/module/%s", line_word(line, 0));
    if (open(path, O_PATH | O_CLOEXEC) < 0)
        g_error("%s is not loaded", line_word(line, 0));
    folder_remove("/sys/module/%s", line_word(line, 0));
    publish_code();
    publish_cpus();
}

uint32_t host_text_bytes(void) {
    return text_bytes;
}

uint64_t host_address(const char *place) {
    if (g_str_equal(place, "guest"))
        return GUEST_ADDRESS;
    for (size_t i = 0; i < G_N_ELEMENTS(kernel_functions); i++)
        if (g_str_equal(kernel_functions[i], place))
            return kernel_base + i * FUNCTION_BYTES + 8;
    for (guint i = 0; i < modules->len; i++)
        if (g_str_equal(g_array_index(modules, Module, i).function, place))
            return g_array_index(modules, Module, i).base + 8;
    return number_of(place);
}

void host_boot(void) {
    pmu_names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    modules = g_array_new(FALSE, FALSE, sizeof(Module));
    machine->lockable_bytes = UINT64_MAX;
    machine->rules[machine->n_rules++] = (Rule){.per_second = NS_PER_SECOND, .share = 100};
    machine->cpus[0].online = machine->cpus[1].online = true;
    publish_cpus();
    run_kernel(&(Line){0});
    folder_put("Linux version 6.1.0\n", "/proc/version");
    folder_put("6.1.100\n", "/proc/sys/kernel/osrelease");
    folder_put("processor\t: 0\nmodel name\t: Scripted\ncpu MHz\t\t: 1000.000\n", "/proc/cpuinfo");
}

const Command host_commands[] = {
    {"online", run_online},
    {"pmu", run_pmu},
    {"event", run_event},
    {"counters", run_counters},
    {"lockable", run_lockable},
    {"put", run_put},
    {"kernel", run_kernel},
    {"load", run_load},
    {"unload", run_unload},
    {"helper", run_helper},
    {NULL, NULL},
};
