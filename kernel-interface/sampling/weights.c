#include "kernel-interface/sampling/weights.h"

/* A sample begins with its event's id. */
static bool is_sample_of(const struct perf_event_header *header, const Counter *counter) {
    return header->type == PERF_RECORD_SAMPLE &&
           header->size >= sizeof *header + sizeof counter->id &&
           *(const uint64_t *)(header + 1) == counter->id;
}

bool weights_apply(const Sampler *sampler, const SamplerCpu *cpu,
                   const struct perf_event_header *header) {
    for (uint32_t m = 0; sampler->follow && m < sampler->meters->len; m++)
        if (is_sample_of(header, &cpu->counters[m]))
            return sampler_meter(sampler, m)->pace.floats;
    return false;
}

uint64_t weights_take(const SamplerMeter *meter, Counter *counter, uint64_t events) {
    events += counter->unweighed;
    counter->unweighed = events % meter->pace.period;
    return events / meter->pace.period;
}

/* The mean is taken over events, not samples, so that the many samples with which the kernel feels
 * its way up from a period of 1 count for little. */
uint64_t weights_suited_period(const Sampler *sampler, uint32_t meter) {
    double sum = 0, squares = 0;
    for (guint i = 0; i < sampler->cpus->len; i++) {
        const SamplerCpu *cpu = sampler->cpus->pdata[i];
        Ring ring = cpu->sample_ring;
        if (cpu->counters[meter].fd < 0)
            continue;
        ring_refresh(&ring);
        for (const struct perf_event_header *header; (header = ring_peek(&ring));
             ring_advance(&ring, header)) {
            Sample sample = {.has_period = true};
            if (is_sample_of(header, &cpu->counters[meter]))
                sample_decode(header, &sample);
            sum += (double)sample.period;
            squares += (double)sample.period * (double)sample.period;
        }
    }
    return sum > 0 ? (uint64_t)(squares / sum + 0.5) : 0;
}

/* What is left of a long period would give the next sample a weight that is not its own. */
void weights_set_period(Sampler *sampler, uint32_t meter, uint64_t period) {
    sampler_meter(sampler, meter)->pace.period = period;
    for (guint i = 0; i < sampler->cpus->len; i++)
        ((SamplerCpu *)sampler->cpus->pdata[i])->counters[meter].unweighed %= period;
}
