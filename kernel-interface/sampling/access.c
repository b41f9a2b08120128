#include "kernel-interface/sampling/access.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kernel-interface/broker/privilege.h"
#include "kernel-interface/events/event_attr.h"
#include "kernel-interface/host/kallsyms.h"
#include "kernel-interface/host/sysfs.h"
#include "kernel-interface/kernel.h"
#include "lib/base/files.h"
#include "lib/base/units.h"

static const EventCode cpu_clock = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};

static int probe_cpu(int cpu) {
    struct perf_event_attr attr = {.sample_period = NS_PER_SECOND, .disabled = 1};
    event_code_fill(&cpu_clock, &attr);
    auto_fd int fd = kernel_perf_open(&attr, -1, cpu, -1);
    return fd < 0 ? errno : 0;
}

/* Per-CPU variables may come first, and start at 0 for everyone. */
static bool look_at_first_function(const KernelSymbol *symbol, void *data) {
    Access *access = data;
    if (g_ascii_tolower(symbol->type) != 't')
        return true;
    access->has_kallsyms = true;
    access->sees_kernel_addresses = symbol->address != 0;
    return false;
}

static uint64_t hard_limit(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_max != RLIM_INFINITY ? limit.rlim_max
                                                                               : UINT64_MAX;
}

/* A user has an allowance for each CPU, and what passes it is charged to RLIMIT_MEMLOCK. */
static uint64_t lockable_bytes(const Access *access) {
    uint64_t limit = hard_limit(RLIMIT_MEMLOCK);
    if (limit == UINT64_MAX || access->paranoid < 0 || access_has(access, CAP_IPC_LOCK))
        return UINT64_MAX;
    int64_t allowance_kib = sysfs_read_number("/proc/sys/kernel/perf_event_mlock_kb", 516);
    return limit + (uint64_t)allowance_kib * KIB * access->cpus;
}

Access access_probe(void) {
    g_autoptr(GArray) online = sysfs_online_cpus();
    bool knows_cpus = online && online->len > 0;
    Access access = {
        .own_refusal = event_code_probe(&cpu_clock),
        .machine_refusal = probe_cpu(knows_cpus ? g_array_index(online, int, 0) : 0),
        .paranoid = (int)sysfs_read_number("/proc/sys/kernel/perf_event_paranoid", 2),
        .kptr_restrict = (int)sysfs_read_number("/proc/sys/kernel/kptr_restrict", 0),
        .capabilities = privilege_capabilities(),
        .descriptors = hard_limit(RLIMIT_NOFILE),
        .cpus = knows_cpus ? online->len : 0,
    };
    access.lockable_bytes = lockable_bytes(&access);
    kallsyms_read(kernel_open("/proc/kallsyms", O_RDONLY), look_at_first_function, &access);
    return access;
}
