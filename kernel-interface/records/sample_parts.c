#include "kernel-interface/records/sample_parts.h"

#include <linux/perf_event.h>

#include "kernel-interface/records/registers.h"

/* For a stack in several records. Only the pages that get used take memory. */
static uint8_t joined[RED_ZONE_BYTES + HELPER_STACK_BYTES_MAX];

bool helper_output_decode(const struct perf_event_header *header, uint64_t output_id,
                          HelperOutput *record) {
    const struct {
        struct perf_event_header header;
        uint64_t id;
        pid_t pid, tid;
        uint64_t time_ns;
        HelperHeader helper;
    } *raw = (const void *)header;
    if (header->type != PERF_RECORD_SAMPLE || header->size < sizeof *raw || raw->id != output_id ||
        raw->helper.size > header->size - sizeof *raw)
        return false;
    *record =
        (HelperOutput){raw->pid, raw->tid, raw->time_ns, &raw->helper, (const void *)(raw + 1)};
    return true;
}

static void add_stack(SampleParts *parts, uint64_t address, const uint8_t *bytes, size_t size) {
    if (!parts->stack) {
        parts->stack = bytes;
        parts->stack_start = address;
        parts->stack_size = size;
        return;
    }
    uint64_t at = address - parts->stack_start;
    if (at < parts->stack_size || at > sizeof joined - size)
        return;
    if (parts->stack != joined)
        parts->stack = memcpy(joined, parts->stack, parts->stack_size);
    for (size_t i = parts->stack_size; i < at; i++)
        joined[i] = (uint8_t)(STACK_HOLE >> (parts->stack_start + i) % 8 * 8);
    memcpy(joined + at, bytes, size);
    parts->stack_size = at + size;
}

void sample_parts_add(SampleParts *parts, const HelperOutput *record) {
    const HelperHeader *header = record->header;
    if (header->part == 0)
        *parts =
            (SampleParts){.event_id = header->event_id, .pid = record->pid, .tid = record->tid};
    if (header->part != parts->n++ || header->event_id != parts->event_id ||
        record->tid != parts->tid) {
        *parts = (SampleParts){0};
    } else if (header->kind == HELPER_STACK) {
        add_stack(parts, header->address, record->bytes, header->size);
    } else if (header->kind == HELPER_RUNTIME) {
        parts->runtime = record->bytes;
        parts->runtime_size = header->size;
    }
}

void sample_parts_apply(SampleParts *parts, Sample *sample) {
    SampleStack *stack = &sample->stack;
    if (parts->n > 0 && parts->event_id == sample->event_id && parts->pid == sample->pid &&
        parts->tid == sample->tid && stack->registers) {
        stack->runtime = parts->runtime;
        stack->runtime_size = parts->runtime_size;
        uint64_t below = stack->registers[SAMPLED_SP] - parts->stack_start;
        if (below < parts->stack_size) {
            size_t stale = below > RED_ZONE_BYTES ? below - RED_ZONE_BYTES : 0;
            stack->bytes = parts->stack + stale;
            stack->n_bytes = parts->stack_size - stale;
            stack->n_below = below - stale;
        }
    }
    *parts = (SampleParts){0};
}
