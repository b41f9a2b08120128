#include "kernel-interface/sampling/sampler_helper.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "kernel-interface/bpf/kernel_bpf.h"
#include "kernel-interface/kernel.h"
#include "lib/base/files.h"

/* A ring has room for a few of the deepest stacks above its wake-up mark. */
#define RING_MIN_WHOLE_STACKS 8
/* A virtual CPU that is paused just after the helper has run leaves a gap too, but seldom. */
#define GAPS_MIN 8

HelperSettings helper_settings_make(uint32_t whole_stack_bytes, uint32_t stack_bytes) {
    auto_fd int fd = kernel_open("/proc/self/ns/pid", O_PATH);
    struct stat status;
    return (HelperSettings){whole_stack_bytes, stack_bytes,
                            fstat(fd, &status) == 0 ? status.st_ino : INITIAL_PID_NAMESPACE};
}

void sampler_helper_open(Sampler *sampler) {
    HelperRefusal *refusal = &sampler->helper_refusal;
    sampler->settings_fd = broker_open_helper(sampler->broker, HELPER_SAMPLE_SETTINGS, refusal);
    if (sampler->settings_fd >= 0)
        sampler->outputs_fd = broker_open_helper(sampler->broker, HELPER_SAMPLE_OUTPUTS, refusal);
    if (sampler->outputs_fd >= 0)
        sampler->discards_fd = broker_open_helper(sampler->broker, HELPER_SAMPLE_DISCARDS, refusal);
    if (sampler->discards_fd < 0)
        return;
    kernel_bpf_lookup(sampler->discards_fd, &(uint32_t){0}, &sampler->discards);
    /* A ring's own count of lost records includes the helper's. */
    if (!(sampler->flags & PERF_COUNT_LOST))
        g_strlcpy(refusal->text, "this kernel does not count each event's lost samples",
                  sizeof refusal->text);
    else if (sampler->follow)
        g_strlcpy(refusal->text, "it takes the right to sample every CPU", sizeof refusal->text);
    else
        sampler->flags |= PERF_HELPER;
}

void sampler_helper_close(Sampler *sampler) {
    fd_clear(&sampler->settings_fd);
    fd_clear(&sampler->outputs_fd);
    fd_clear(&sampler->discards_fd);
}

bool sampler_helper_open_cpu(const Sampler *sampler, SamplerCpu *cpu, int ring_fd) {
    if (!(sampler->flags & PERF_HELPER) || ring_fd < 0)
        return true;
    PerfRequest request = {.is_helper_output = true, .cpu = cpu->number};
    int fd = cpu->helper.fd = broker_open_perf(sampler->broker, &request);
    return fd >= 0 && kernel_perf_ioctl(fd, PERF_EVENT_IOC_ID, (uintptr_t)&cpu->helper.id) == 0 &&
           kernel_perf_ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring_fd) == 0 &&
           kernel_perf_ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) == 0;
}

static HelperSettings settings_of(const Sampler *sampler) {
    if (sampler->stacks != STACKS_UNWIND)
        return helper_settings_make(0, 0);
    uint32_t whole_bytes =
        MIN(sampler->whole_stack_bytes, sampler->sample_ring_bytes / RING_MIN_WHOLE_STACKS);
    return helper_settings_make(MAX(whole_bytes, sampler->stack_bytes), sampler->stack_bytes);
}

void sampler_helper_enable_cpu(const Sampler *sampler, SamplerCpu *cpu) {
    if (cpu->helper.fd < 0 || cpu->helper_writes)
        return;
    HelperSettings settings = settings_of(sampler);
    cpu->helper_writes = kernel_bpf_update(sampler->settings_fd, &(uint32_t){0}, &settings) == 0 &&
                         kernel_bpf_update(sampler->outputs_fd, &cpu->number, &cpu->helper.fd) == 0;
}

/* The map would otherwise keep the event, and with it the ring. */
void sampler_helper_close_cpu(const Sampler *sampler, SamplerCpu *cpu) {
    if (cpu->helper_writes)
        kernel_bpf_delete(sampler->outputs_fd, &cpu->number);
    fd_clear(&cpu->helper.fd);
}

uint64_t sampler_helper_take_discards(Sampler *sampler) {
    HelperDiscards now, before = sampler->discards;
    if (!(sampler->flags & PERF_HELPER) ||
        kernel_bpf_lookup(sampler->discards_fd, &(uint32_t){0}, &now) < 0 ||
        now.gaps - before.gaps < GAPS_MIN)
        return 0;
    sampler->discards = now;
    return now.samples - before.samples;
}
