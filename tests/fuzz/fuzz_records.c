/* The input is one of the kernel's records. It is decoded as a task record and as a sample of each
 * kind of event, and the sample's stack is walked. It is also taken for one of the in-kernel
 * helper's, between two pieces of a stack. */
#include <linux/perf_event.h>

#include "daemon/frames/frame_step.h"
#include "kernel-interface/records/registers.h"
#include "kernel-interface/records/sample_parts.h"
#include "tests/fuzz/fuzz.h"

#define STACK 0x7000
#define STACK_WORDS 16

static void seed(uint32_t type, const uint64_t *words, size_t n) {
    struct perf_event_header header = {type, PERF_RECORD_MISC_USER, 0};
    g_autoptr(GString) bytes = g_string_new_len((char *)&header, sizeof header);
    g_string_append_len(bytes, (const char *)words, (gssize)(n * sizeof *words));
    fuzz_seed(bytes->str, bytes->len);
}

void fuzz_prepare(void) {
    uint64_t words[128] = {1,       0x401000,          100,     5, 4, PERF_CONTEXT_KERNEL,
                           0x81000, PERF_CONTEXT_USER, 0x401000};
    size_t n = 9;
    for (uint32_t type = PERF_RECORD_MMAP; type < PERF_RECORD_MAX; type++)
        seed(type, words, 20);
    words[n++] = PERF_SAMPLE_REGS_ABI_64;
    for (int i = 0; i < SAMPLED_REGISTERS; i++)
        words[n++] = STACK;
    words[n++] = STACK_WORDS * 8;
    for (int i = 0; i < STACK_WORDS; i++)
        words[n++] = STACK + 16 + i * 8;
    words[n++] = STACK_WORDS * 8;
    seed(PERF_RECORD_SAMPLE, words, n + 1);
    HelperHeader part = {.kind = HELPER_STACK, .part = 1, .size = 64, .address = STACK + 4096};
    memcpy(&words[3], &part, sizeof part);
    seed(PERF_RECORD_SAMPLE, words, 20);
}

/* Takes turns between a frame pointer and a function's usual rule, and outlives the ring. */
static void frame_step_stack(const Sample *sample) {
    static const CfiRule rule = {
        CFI_CALL,
        true,
        3,
        {{.target = CFI_CFA, .base = CFI_FP, .offset = 16},
         {.target = CFI_FP, .base = CFI_CFA, .offset = -16, .load = true},
         {.target = CFI_RETURN, .base = CFI_CFA, .offset = -8, .load = true}}};
    FrameStep step;
    frame_step_begin(&step, &sample->stack, sample->mode);
    g_autofree uint8_t *copy = NULL;
    StepResult result = STEP_ON;
    for (int depth = 0; depth < 64 && result == STEP_ON; depth++) {
        result = depth % 2 ? frame_step_by_rule(&step, &rule)
                           : frame_step_by_frame_pointer(&step, 0, STACK);
        if (result == STEP_CUT && frame_step_owns_record(&step, &rule))
            result = frame_step_by_chain(&step);
        if (depth == 2) {
            frame_step_drop_passed(&step);
            step.bytes = copy = g_memdup2(step.bytes, step.size);
        }
    }
}

static void join_as_part(const struct perf_event_header *header) {
    static const uint8_t piece[64];
    HelperOutput output;
    if (!helper_output_decode(header, 1, &output))
        return;
    fuzz_touch(output.bytes, output.header->size);
    SampleParts parts = {0};
    HelperHeader own = {.kind = HELPER_STACK,
                        .size = sizeof piece,
                        .event_id = output.header->event_id,
                        .address = STACK};
    sample_parts_add(&parts, &(HelperOutput){output.pid, output.tid, 0, &own, piece});
    sample_parts_add(&parts, &output);
    own.part = (uint16_t)parts.n;
    own.address += HELPER_STACK_BYTES_MAX;
    sample_parts_add(&parts, &(HelperOutput){output.pid, output.tid, 0, &own, piece});
    uint64_t registers[SAMPLED_REGISTERS] = {[SAMPLED_SP] = STACK + (uint16_t)output.time_ns};
    Sample sample = {.event_id = own.event_id,
                     .pid = output.pid,
                     .tid = output.tid,
                     .stack.registers = registers};
    sample_parts_apply(&parts, &sample);
    fuzz_touch(sample.stack.bytes, sample.stack.n_bytes);
    fuzz_touch(sample.stack.runtime, sample.stack.runtime_size);
}

void fuzz_one(const uint8_t *data, size_t size) {
    /* The ring passes on only records that it holds whole. */
    size = MIN(size, UINT16_MAX) / 8 * 8;
    if (size == 0)
        return;
    g_autofree struct perf_event_header *header = g_memdup2(data, size);
    header->size = size;

    join_as_part(header);
    TaskRecord record;
    if (task_record_decode(header, &record))
        fuzz_touch_text(record.text);
    for (StackMode mode = STACKS_NONE; mode <= STACKS_UNWIND; mode++) {
        Sample sample = {.stacks = mode};
        if (sample_decode(header, &sample) != SAMPLE_RECORD_SAMPLE)
            continue;
        fuzz_touch(sample.stack.kernel, sample.stack.n_kernel * sizeof(uint64_t));
        fuzz_touch(sample.stack.user, sample.stack.n_user * sizeof(uint64_t));
        fuzz_touch(sample.stack.bytes, sample.stack.n_bytes);
        if (sample.stack.registers)
            frame_step_stack(&sample);
    }
}
