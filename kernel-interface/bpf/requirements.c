#include "kernel-interface/bpf/requirements.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "kernel-interface/kernel.h"
#include "lib/base/files.h"

#define VERSION(major, minor, patch) ((major) << 24 | (minor) << 16 | (patch))

/* Empty if it cannot be read. */
static const char *read_line(const char *path, char line[static 128]) {
    auto_fd int fd = kernel_open(path, O_RDONLY);
    ssize_t size = fd < 0 ? 0 : read(fd, line, 127);
    line[MAX(size, 0)] = '\0';
    return line;
}

static uint64_t parse_version(const char *text) {
    uint64_t numbers[3] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(numbers) && g_ascii_isdigit(*text); i++) {
        char *end;
        numbers[i] = strtoul(text, &end, 10);
        text = end + (*end == '.');
    }
    return VERSION(numbers[0], numbers[1], numbers[2]);
}

/* Debian's release is 6.1.0 for every 6.1, and the true version is in the description. */
static uint64_t kernel_version(void) {
    char line[128];
    const char *debian = strstr(read_line("/proc/sys/kernel/version", line), "Debian ");
    return parse_version(debian ? debian + strlen("Debian ")
                                : read_line("/proc/sys/kernel/osrelease", line));
}

/* With hardened user copies, these kernels take a lock when a BPF program reads user memory. The
 * sample may have interrupted its holder, which would hang the machine. */
static bool may_deadlock(uint64_t version) {
    return (version >= VERSION(5, 19, 0) && version < VERSION(6, 1, 39)) ||
           (version >= VERSION(6, 2, 0) && version < VERSION(6, 4, 0));
}

static const char *find_obstacle(uint64_t capabilities) {
    const uint64_t narrow = UINT64_C(1) << CAP_BPF | UINT64_C(1) << CAP_PERFMON;
    if (!(capabilities >> CAP_SYS_ADMIN & 1) && (capabilities & narrow) != narrow)
        return "it takes root, CAP_SYS_ADMIN, or both CAP_BPF and CAP_PERFMON";
    uint64_t version = kernel_version();
    if (version < VERSION(5, 19, 0) || may_deadlock(version))
        return "it takes Linux 6.4 or later, or 6.1 from 6.1.39";
    auto_fd int btf = kernel_open("/sys/kernel/btf/vmlinux", O_RDONLY);
    if (btf < 0)
        return "the kernel has no /sys/kernel/btf/vmlinux, which takes CONFIG_DEBUG_INFO_BTF";
    char line[128];
    if (strstr(read_line("/sys/kernel/security/lockdown", line), "[confidentiality]"))
        return "the kernel is locked down for confidentiality";
    return NULL;
}

bool helper_requirements_met(uint64_t capabilities, HelperRefusal *refusal) {
    const char *obstacle = find_obstacle(capabilities);
    g_strlcpy(refusal->text, obstacle ? obstacle : "", sizeof refusal->text);
    return !obstacle;
}
