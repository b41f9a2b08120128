#include "daemon/collect/hidden_idle.h"

#include "kernel-interface/host/sysfs.h"

struct HiddenIdle {
    bool sees_all_pids;
    uint64_t work_ns; /* since boot, at the last poll */
    GArray *left_ns;  /* uint64_t, for each meter: work that no sample stands for yet */
};

HiddenIdle *hidden_idle_new(bool sees_all_pids) {
    HiddenIdle *self = g_new(HiddenIdle, 1);
    *self = (HiddenIdle){sees_all_pids, 0, g_array_new(FALSE, TRUE, sizeof(uint64_t))};
    return self;
}

void hidden_idle_free(HiddenIdle *self) {
    g_array_unref(self->left_ns);
    g_free(self);
}

void hidden_idle_poll(HiddenIdle *self, const Sampler *sampler) {
    if (sampler->follow)
        return; /* inherited events never see the idle task */
    uint64_t work_ns = 0;
    if (self->sees_all_pids)
        work_ns = sysfs_interrupt_time_ns();
    else
        sysfs_cpu_time(&work_ns, &(uint64_t){0});
    uint64_t new_ns = self->left_ns->len > 0 ? work_ns - MIN(self->work_ns, work_ns) : 0;
    self->work_ns = work_ns;
    g_array_set_size(self->left_ns, sampler->meters->len);
    for (uint32_t m = 0; m < sampler->meters->len; m++) {
        /* Whole periods that were left over were spent on top of other tasks, and sampled there. */
        uint64_t *left_ns = &g_array_index(self->left_ns, uint64_t, m);
        *left_ns = MIN(*left_ns, sampler_meter(sampler, m)->pace.period) + new_ns;
    }
}

bool hidden_idle_may_be_work(HiddenIdle *self, const Sampler *sampler, uint32_t meter) {
    const SamplerMeter *sampled = sampler_meter(sampler, meter);
    /* Time bounds no other event, and a halted CPU counts few. */
    if (sampled->code.unit != EVENT_COUNTS_NANOSECONDS || meter >= self->left_ns->len)
        return true;
    uint64_t *left_ns = &g_array_index(self->left_ns, uint64_t, meter);
    if (*left_ns < sampled->pace.period)
        return false;
    *left_ns -= sampled->pace.period;
    return true;
}
