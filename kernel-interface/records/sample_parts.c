#include "kernel-interface/records/sample_parts.h"

#include <linux/perf_event.h>

#include "kernel-interface/records/registers.h"

/* For a stack in several records. Only the pages that get used take memory. */
static uint8_t joined_inner[RED_ZONE_BYTES + HELPER_STACK_BYTES_MAX];
static uint8_t joined_outer[HELPER_OUTER_STACK_BYTES];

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

/* A hole ends at a page's start, so its words are counted from there. */
static void fill_hole(uint8_t *bytes, size_t size) {
    const uint64_t word = STACK_HOLE;
    for (; size >= sizeof word; size -= sizeof word)
        memcpy(bytes + size - sizeof word, &word, sizeof word);
    memset(bytes, 0xff, size);
}

static void add_stack(StackPiece *piece, uint8_t *joined, size_t room, const HelperOutput *record) {
    size_t size = record->header->size;
    if (!piece->bytes) {
        *piece = (StackPiece){record->bytes, record->header->address, size};
        return;
    }
    uint64_t at = record->header->address - piece->start;
    if (at < piece->size || at > room - size)
        return;
    if (piece->bytes != joined)
        piece->bytes = memcpy(joined, piece->bytes, piece->size);
    fill_hole(joined + piece->size, at - piece->size);
    memcpy(joined + at, record->bytes, size);
    piece->size = at + size;
}

void sample_parts_add(SampleParts *parts, const HelperOutput *record) {
    const HelperHeader *header = record->header;
    if (header->part == 0)
        *parts = (SampleParts){.event_id = header->event_id,
                               .pid = record->pid,
                               .tid = record->tid,
                               .runner = {header->user_flags & HELPER_HAS_UID,
                                          header->user_flags & HELPER_CONTAINED, header->uid}};
    if (header->part != parts->n++ || header->event_id != parts->event_id ||
        record->tid != parts->tid) {
        *parts = (SampleParts){0};
    } else if (header->kind == HELPER_STACK) {
        add_stack(&parts->inner, joined_inner, sizeof joined_inner, record);
    } else if (header->kind == HELPER_OUTER_STACK) {
        add_stack(&parts->outer, joined_outer, sizeof joined_outer, record);
    } else if (header->kind == HELPER_RUNTIME) {
        parts->runtime = record->bytes;
        parts->runtime_size = header->size;
    }
}

void sample_parts_apply(SampleParts *parts, Sample *sample) {
    SampleStack *stack = &sample->stack;
    sample->runner = (Runner){0};
    if (parts->n > 0 && parts->event_id == sample->event_id && parts->pid == sample->pid &&
        parts->tid == sample->tid && stack->registers) {
        sample->runner = parts->runner;
        stack->runtime = parts->runtime;
        stack->runtime_size = parts->runtime_size;
        uint64_t below = stack->registers[SAMPLED_SP] - parts->inner.start;
        if (below < parts->inner.size) {
            size_t stale = below > RED_ZONE_BYTES ? below - RED_ZONE_BYTES : 0;
            stack->bytes = parts->inner.bytes + stale;
            stack->n_bytes = parts->inner.size - stale;
            stack->n_below = below - stale;
            stack->outer = parts->outer;
        }
    }
    *parts = (SampleParts){0};
}
