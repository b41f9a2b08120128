/* Gathers the in-kernel helper's records about a sample, and adds them to that sample.
 *
 * Parts belong to a sample only if they name its event and its thread, are numbered from 0 with
 * none missing, and come right before it. An event's samples cannot interrupt each other, and the
 * kernel reports any loss before its next record, so no other sample can fit that. */
#pragma once

#include "kernel-interface/bpf/helper_records.h"
#include "kernel-interface/records/records.h"

/* A page of the stack that could not be read is filled with this word, which is no address. */
#define STACK_HOLE UINT64_C(0xdeadffffffffffff)

typedef struct {
    pid_t pid, tid;
    uint64_t time_ns;
    const HelperHeader *header;
    const uint8_t *bytes; /* `header->size` of them, aligned to 8 */
} HelperOutput;

/* False unless it is a well-formed record of the event `output_id`. It points into the record. */
bool helper_output_decode(const struct perf_event_header *header, uint64_t output_id,
                          HelperOutput *record);

/* Starts as zeros, and is zeroed when records were lost. The records that it was given must stay
 * where they are. All instances share one buffer, so only one can be in use. */
typedef struct {
    unsigned n; /* 0 if there are none */
    uint64_t event_id;
    pid_t pid, tid;
    const uint8_t *runtime;
    size_t runtime_size;
    StackPiece inner, outer;
    Runner runner;
} SampleParts;

void sample_parts_add(SampleParts *parts, const HelperOutput *record);

/* Empties `parts`. A sample that they do not belong to stays as it is. */
void sample_parts_apply(SampleParts *parts, Sample *sample);
