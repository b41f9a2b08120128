#include "kernel-interface/events/event_attr.h"

#include <errno.h>
#include <linux/perf_event.h>

#include "kernel-interface/kernel.h"
#include "lib/base/files.h"

void event_code_fill(const EventCode *code, struct perf_event_attr *attr) {
    attr->size = sizeof *attr;
    attr->type = code->type;
    attr->config = code->config;
    attr->config1 = code->config1;
    attr->config2 = code->config2;
    attr->exclude_user = code->exclude_user;
    attr->exclude_kernel = code->exclude_kernel;
    attr->exclude_hv = code->exclude_hv;
    attr->exclude_host = code->exclude_host;
    attr->precise_ip = code->precise;
}

int event_attr_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int leader) {
    int fd = kernel_perf_open(attr, pid, cpu, leader);
    if (fd >= 0 || errno != EOPNOTSUPP || attr->type == PERF_TYPE_SOFTWARE)
        return fd;
    struct perf_event_attr host_only = *attr;
    host_only.exclude_guest = 1;
    fd = kernel_perf_open(&host_only, pid, cpu, leader);
    if (fd < 0)
        errno = EOPNOTSUPP;
    return fd;
}

int event_code_probe(const EventCode *code) {
    /* With a period, since some PMUs count but have no interrupt to sample with. */
    struct perf_event_attr attr = {.sample_period = code->counts_only ? 0 : 1000000, .disabled = 1};
    event_code_fill(code, &attr);
    attr.exclude_user = 0;
    attr.exclude_kernel = !code->counts_only;
    int cpu = code->cpus ? g_array_index(code->cpus, int, 0) : -1;
    auto_fd int fd = event_attr_open(&attr, code->is_shared ? -1 : 0, cpu, -1);
    return fd < 0 ? errno : 0;
}
