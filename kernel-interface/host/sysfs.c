#include "kernel-interface/host/sysfs.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "kernel-interface/kernel.h"
#include "lib/base/files.h"
#include "lib/base/units.h"

#define FILE_BYTES_MAX (32 * MIB) /* /proc/cpuinfo takes up to 4 KiB for each CPU */
#define CPU_NUMBER_MAX 65535
#define CPU_FOLDER "/sys/devices/system/cpu"
#define PMU_FOLDER "/sys/bus/event_source/devices"
#define INITIAL_PID_NAMESPACE_INODE 0xeffffffcU

char *sysfs_read(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *path = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    auto_fd int fd = kernel_open(path, O_RDONLY);
    char *text = fd < 0 ? NULL : fd_read_all(fd, FILE_BYTES_MAX, NULL);
    return text ? g_strchomp(text) : NULL;
}

int64_t sysfs_read_number(const char *path, int64_t otherwise) {
    g_autofree char *text = sysfs_read("%s", path);
    gint64 number;
    if (!text || !g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, &number, NULL))
        return otherwise;
    return number;
}

static bool cpu_range_append(char *range, GArray *cpus) {
    char *dash = strchr(range, '-');
    if (dash)
        *dash = '\0';
    guint64 lowest = cpus->len ? g_array_index(cpus, int, cpus->len - 1) + 1 : 0;
    guint64 first, last;
    if (lowest > CPU_NUMBER_MAX ||
        !g_ascii_string_to_unsigned(range, 10, lowest, CPU_NUMBER_MAX, &first, NULL) ||
        !g_ascii_string_to_unsigned(dash ? dash + 1 : range, 10, first, CPU_NUMBER_MAX, &last,
                                    NULL))
        return false;
    for (int cpu = (int)first; cpu <= (int)last; cpu++)
        g_array_append_val(cpus, cpu);
    return true;
}

GArray *cpu_list_parse(const char *text) {
    if (!text)
        return NULL;
    g_autoptr(GArray) cpus = g_array_new(FALSE, FALSE, sizeof(int));
    g_auto(GStrv) ranges = g_strsplit(text, ",", -1);
    for (char **range = ranges; *range; range++)
        if (!cpu_range_append(g_strstrip(*range), cpus))
            return NULL;
    return g_steal_pointer(&cpus);
}

GArray *sysfs_online_cpus(void) {
    g_autofree char *text = sysfs_read(CPU_FOLDER "/online");
    return cpu_list_parse(text);
}

/* The value of the first "KEY : VALUE" line of /proc/cpuinfo at or after `text`. */
static char *cpuinfo_value(const char *text, const char *key) {
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (!g_str_has_prefix(line, key))
            continue;
        const char *colon = line + strlen(key) + strspn(line + strlen(key), " \t");
        if (*colon == ':')
            return g_strstrip(g_strndup(colon + 1, strcspn(colon + 1, "\n")));
    }
    return NULL;
}

/* arm64 has no model name, only the fields of its identification register. */
static char *arm_model(const char *implementer, const char *part) {
    static const struct {
        const char *implementer, *part, *name;
    } servers[] = {
        {"0x41", "0xd03", "Arm Cortex-A53"},  {"0x41", "0xd07", "Arm Cortex-A57"},
        {"0x41", "0xd08", "Arm Cortex-A72"},  {"0x41", "0xd0b", "Arm Cortex-A76"},
        {"0x41", "0xd0c", "Arm Neoverse-N1"}, {"0x41", "0xd40", "Arm Neoverse-V1"},
        {"0x41", "0xd49", "Arm Neoverse-N2"}, {"0x41", "0xd4f", "Arm Neoverse-V2"},
        {"0x46", "0x001", "Fujitsu A64FX"},   {"0xc0", "0xac3", "AmpereOne"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(servers); i++)
        if (g_str_equal(servers[i].implementer, implementer) && g_str_equal(servers[i].part, part))
            return g_strdup(servers[i].name);
    return g_strdup_printf("arm64 implementer %s part %s", implementer, part);
}

static char *cpu_model(void) {
    g_autofree char *cpuinfo = sysfs_read("/proc/cpuinfo");
    g_autofree char *implementer = cpuinfo_value(cpuinfo, "CPU implementer");
    g_autofree char *part = cpuinfo_value(cpuinfo, "CPU part");
    if (implementer && part)
        return arm_model(implementer, part);
    char *name = cpuinfo_value(cpuinfo, "model name");
    return name ? name : g_strdup("unknown");
}

void host_facts_read(HostFacts *facts) {
    struct utsname system = {0};
    uname(&system);
    facts->name = g_strdup(system.nodename);
    facts->cpu = cpu_model();
    facts->kernel = g_strdup(system.release);
    facts->machine = g_strdup(system.machine);
}

void host_facts_clear(HostFacts *facts) {
    g_free(facts->name);
    g_free(facts->cpu);
    g_free(facts->kernel);
    g_free(facts->machine);
    *facts = (HostFacts){0};
}

uint64_t sysfs_cpu_frequency_hz(int cpu) {
    g_autofree char *path = g_strdup_printf(CPU_FOLDER "/cpu%d/cpufreq/cpuinfo_max_freq", cpu);
    int64_t khz = sysfs_read_number(path, 0);
    if (khz > 0)
        return khz * 1000;

    g_autofree char *cpuinfo = sysfs_read("/proc/cpuinfo");
    g_autofree char *heading = g_strdup_printf("processor\t: %d\n", cpu);
    g_autofree char *mhz = cpuinfo_value(cpuinfo ? strstr(cpuinfo, heading) : NULL, "cpu MHz");
    return mhz ? (uint64_t)(g_ascii_strtod(mhz, NULL) * 1e6) : 0;
}

/* Of /proc/stat. Guest time, in later columns, is already part of user time. */
enum {
    TIME_USER,
    TIME_NICE,
    TIME_SYSTEM,
    TIME_IDLE,
    TIME_IOWAIT,
    TIME_IRQ,
    TIME_SOFTIRQ,
    TIME_STEAL,
    TIME_COLUMNS
};

static bool read_cpu_times(uint64_t ns[TIME_COLUMNS]) {
    g_autofree char *text = sysfs_read("/proc/stat");
    if (!text || !g_str_has_prefix(text, "cpu "))
        return false;
    uint64_t tick_ns = NS_PER_SECOND / sysconf(_SC_CLK_TCK);
    char *at = text + strlen("cpu ");
    for (int column = 0; column < TIME_COLUMNS; column++)
        ns[column] = g_ascii_strtoull(at, &at, 10) * tick_ns;
    return true;
}

bool sysfs_cpu_time(uint64_t *busy_ns, uint64_t *capacity_ns) {
    uint64_t ns[TIME_COLUMNS];
    if (!read_cpu_times(ns))
        return false;
    *busy_ns = ns[TIME_USER] + ns[TIME_NICE] + ns[TIME_SYSTEM] + ns[TIME_IRQ] + ns[TIME_SOFTIRQ];
    *capacity_ns = *busy_ns + ns[TIME_IDLE] + ns[TIME_IOWAIT] + ns[TIME_STEAL];
    return true;
}

uint64_t sysfs_interrupt_time_ns(void) {
    uint64_t ns[TIME_COLUMNS];
    return read_cpu_times(ns) ? ns[TIME_IRQ] + ns[TIME_SOFTIRQ] : 0;
}

bool sysfs_sees_all_pids(void) {
    /* The file is missing from kernels that have no pid namespaces. */
    auto_fd int fd = kernel_open("/proc/self/ns/pid", O_RDONLY);
    struct stat status;
    return fd < 0 || fstat(fd, &status) < 0 || status.st_ino == INITIAL_PID_NAMESPACE_INODE;
}

static void core_pmu_clear(void *element) {
    CorePmu *pmu = element;
    g_free(pmu->name);
    g_clear_pointer(&pmu->cpus, g_array_unref);
}

GArray *sysfs_core_pmus(void) {
    GArray *pmus = g_array_new(FALSE, FALSE, sizeof(CorePmu));
    g_array_set_clear_func(pmus, core_pmu_clear);
    auto_fd int folder = kernel_open(PMU_FOLDER, O_RDONLY | O_DIRECTORY);
    g_autoptr(GPtrArray) names = folder < 0 ? NULL : folder_list(folder, ".", NULL);
    for (guint i = 0; names && i < names->len; i++) {
        /* Uncore PMUs have "cpumask" in place of "cpus". */
        const char *name = names->pdata[i];
        g_autofree char *cpus = sysfs_read(PMU_FOLDER "/%s/cpus", name);
        if (!cpus && !g_str_equal(name, "cpu"))
            continue;
        g_autofree char *type_path = g_strdup_printf(PMU_FOLDER "/%s/type", name);
        CorePmu pmu = {g_strdup(name), sysfs_read_number(type_path, 0), cpu_list_parse(cpus)};
        g_array_append_val(pmus, pmu);
    }
    return pmus;
}
