#include "kernel-interface/sampling/drain.h"

#include <sys/epoll.h>

#include "kernel-interface/sampling/weights.h"
#include "lib/base/units.h"

/* The kernel ends a throttling at its next tick. An event that was not running then, on an idle CPU
 * or in a sleeping task, reports the end much later, though it missed nothing meanwhile. */
#define THROTTLE_MAX_NS (10 * NS_PER_MS)

void drain_acknowledge(Sampler *sampler) {
    struct epoll_event events[64];
    epoll_wait(sampler->poll_fd, events, G_N_ELEMENTS(events), 0);
}

/* Returns whether the ring was full at any time before it was released. */
static bool drain_task_ring(SamplerCpu *cpu, uint64_t until_ns, TaskRecordHandler *handle,
                            void *data) {
    Ring *ring = &cpu->task_ring;
    uint64_t first = ring->tail;
    ring_refresh(ring);
    for (const struct perf_event_header *header; (header = ring_peek(ring));) {
        TaskRecord record;
        if (task_record_decode(header, &record)) {
            if (record.time_ns >= until_ns)
                break;
            cpu->last_record_ns = record.time_ns;
            handle(&record, data);
        }
        ring_advance(ring, header);
    }
    ring_refresh(ring);
    ring_release(ring);
    return ring->size - (ring->head - first) < TASK_RECORD_MAX_BYTES;
}

uint64_t drain_task_records(Sampler *sampler, uint64_t until_ns, TaskRecordHandler *handle,
                            void *data) {
    uint64_t loss_ns = UINT64_MAX;
    for (guint i = 0; i < sampler->cpus->len; i++) {
        SamplerCpu *cpu = sampler->cpus->pdata[i];
        if (drain_task_ring(cpu, until_ns, handle, data))
            loss_ns = MIN(loss_ns, cpu->last_record_ns);
    }
    return loss_ns;
}

static bool find_meter(const Sampler *sampler, const SamplerCpu *cpu, Sample *sample) {
    for (sample->meter = 0; sample->meter < sampler->meters->len; sample->meter++)
        if (cpu->counters[sample->meter].id == sample->event_id)
            return true;
    return false;
}

static void note_sample(const Sampler *sampler, SamplerCpu *cpu, const Sample *sample) {
    Counter *counter = &cpu->counters[sample->meter];
    counter->in_burst = pace_is_burst(&sampler_meter(sampler, sample->meter)->pace,
                                      sample->time_ns - counter->sampled_ns);
    counter->sampled_ns = sample->time_ns;
}

/* A loss or a throttling has other causes too, so only events that came too fast are blamed. */
static void note_overrun(Sampler *sampler, SamplerCpu *cpu) {
    for (uint32_t m = 0; m < sampler->meters->len; m++) {
        sampler_meter(sampler, m)->overran |= cpu->counters[m].in_burst;
        cpu->counters[m].in_burst = false;
    }
}

static void note_throttling(Sampler *sampler, SamplerCpu *cpu, const Sample *record, bool begins) {
    Counter *counter = &cpu->counters[record->meter];
    if (!begins && counter->throttled_at_ns) {
        uint64_t ns = MIN(record->time_ns - counter->throttled_at_ns, THROTTLE_MAX_NS);
        counter->throttled_ns += ns;
        sampler_meter(sampler, record->meter)->throttled_ns += ns;
    }
    counter->throttled_at_ns = begins ? record->time_ns : 0;
}

static void handle_record(Sampler *sampler, SamplerCpu *cpu, SampleRecordType type, Sample *sample,
                          SampleHandler *handle, void *data) {
    if (type == SAMPLE_RECORD_LOST || type == SAMPLE_RECORD_THROTTLE)
        note_overrun(sampler, cpu);
    if (type == SAMPLE_RECORD_LOST)
        /* The helper's records are among them, so only the counters can tell. */
        cpu->lost_in_records += sampler->flags & PERF_HELPER ? 0 : sample->address;
    else if (type == SAMPLE_RECORD_DROPPED)
        cpu->dropped += sample->address;
    else if (type == SAMPLE_RECORD_OTHER || !find_meter(sampler, cpu, sample))
        cpu->lost_in_records += type == SAMPLE_RECORD_SAMPLE;
    else if (type == SAMPLE_RECORD_SAMPLE) {
        note_sample(sampler, cpu, sample);
        sample->weight = sample->has_period
                             ? weights_take(sampler_meter(sampler, sample->meter),
                                            &cpu->counters[sample->meter], sample->period)
                             : 1;
        if (sample->weight > 0)
            handle(sample, data);
    } else
        note_throttling(sampler, cpu, sample, type == SAMPLE_RECORD_THROTTLE);
}

/* A record that wraps is copied into a buffer that all rings share. It stays there while this ring
 * is read, since one reading passes the ring's end at most once. */
uint64_t drain_samples(Sampler *sampler, SamplerCpu *cpu, uint64_t until_ns, SampleHandler *handle,
                       NoteHandler *handle_note, void *data) {
    Ring *ring = &cpu->sample_ring;
    if (!ring->control)
        return UINT64_MAX;
    uint64_t next_ns = UINT64_MAX, parts_start = 0;
    Sample sample = {.cpu = cpu->number, .stacks = sampler->stacks};
    SampleParts parts = {0};
    ring_refresh(ring);
    for (const struct perf_event_header *header; (header = ring_peek(ring));
         ring_advance(ring, header)) {
        HelperOutput output;
        if (cpu->helper.fd >= 0 && helper_output_decode(header, cpu->helper.id, &output)) {
            if (output.time_ns >= until_ns) {
                next_ns = output.time_ns;
                break;
            }
            if (output.header->kind != HELPER_NOTE) {
                parts_start = output.header->part == 0 ? ring->tail : parts_start;
                sample_parts_add(&parts, &output);
            } else if (handle_note && ring->tail >= cpu->notes_passed) {
                cpu->notes_passed = ring->tail + header->size;
                handle_note(&output, cpu->number, data);
            }
            continue;
        }
        sample.has_period = weights_apply(sampler, cpu, header);
        SampleRecordType type = sample_decode(header, &sample);
        if (type == SAMPLE_RECORD_SAMPLE && sample.time_ns >= until_ns) {
            next_ns = sample.time_ns;
            break;
        }
        sample.runner = (Runner){0};
        if (type == SAMPLE_RECORD_SAMPLE && parts.n > 0)
            sample_parts_apply(&parts, &sample);
        else if (parts.n > 0)
            parts = (SampleParts){0};
        handle_record(sampler, cpu, type, &sample, handle, data);
    }
    /* Parts whose sample is still to come are read again with it, unless they would block it. */
    if (parts.n > 0 && ring->tail - parts_start <= ring->size / 2)
        ring->tail = parts_start;
    ring_release(ring);
    return next_ns;
}
