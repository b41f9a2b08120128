/* Runs in the interrupt of each sample, before the kernel writes it, and emits the sample's parts.
 * The kernel never runs it twice at once on a CPU. */
#include "kernel-interface/bpf/programs/discards.h"
#include "kernel-interface/bpf/programs/runtimes.h"
#include "kernel-interface/bpf/programs/user_stack.h"

/* The kernel lends the functions that read memory only to programs that say so. */
char program_license[] SEC("license") = "GPL";

typedef struct {
    uint64_t event_id;
    uint32_t uid;
    uint16_t n_parts;
    uint8_t user_flags;
    StackCopy stack;
} Scratch;

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, HelperSettings);
} settings SEC(".maps");

/* By CPU, the event that writes into its ring of samples. */
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __type(key, uint32_t);
    __type(value, uint32_t);
} outputs SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, Scratch);
} sample_scratch SEC(".maps");

static __always_inline bool read_user(const Thread *thread, void *to, uint32_t size,
                                      uint64_t from) {
    (void)thread;
    return bpf_probe_read_user(to, size, (const void *)from) == 0;
}

static __always_inline bool emit(const Thread *thread, HelperHeader *header, HelperRecordKind kind,
                                 uint32_t size) {
    Scratch *scratch = bpf_map_lookup_elem(&sample_scratch, &(uint32_t){0});
    if (!scratch)
        return false;
    header->kind = kind;
    header->size = size;
    header->event_id = scratch->event_id;
    header->part = scratch->n_parts;
    header->uid = scratch->uid;
    header->user_flags = scratch->user_flags;
    scratch->n_parts += kind != HELPER_NOTE;
    return bpf_perf_event_output(thread->context, &outputs, BPF_F_CURRENT_CPU, &header->kind,
                                 sizeof *header - sizeof header->raw_size + size) == 0;
}

/* The context begins with the sample's registers. Those of a precise event are from a moment before
 * the interrupt, and the unwinder starts from them. */
static __always_inline void use_sampled_stack_pointer(Thread *thread) {
    const volatile uint64_t *registers = thread->context;
#ifdef __TARGET_ARCH_x86
    enum {
        CS = 17,
        SP = 19
    };
    if (registers[CS] & 3)
        thread->sp = registers[SP];
#else
    enum {
        SP = 31,
        PSTATE = 33
    };
    if ((registers[PSTATE] & 0xf) == 0)
        thread->sp = registers[SP];
#endif
}

/* The daemon is woken at a third. */
static __always_inline bool ring_is_filling(const struct perf_event *event) {
    const struct perf_event_mmap_page *ring = BPF_CORE_READ(event, rb, user_page);
    return BPF_CORE_READ(ring, data_head) - BPF_CORE_READ(ring, data_tail) >
           BPF_CORE_READ(ring, data_size) / 3 * 2;
}

/* Not inlined, so that its variables take none of the 512 bytes of stack that the walkers have. */
static __noinline void emit_sampled_stack(const Thread *thread, const HelperSettings *limits,
                                          const struct perf_event *event, StackCopy *copy) {
    /* While the daemon is behind, it is better to cut deep stacks than to lose samples. */
    HelperSettings taken = *limits;
    if (taken.whole_stack_bytes > taken.stack_bytes && ring_is_filling(event))
        taken.whole_stack_bytes = taken.stack_bytes;
    emit_user_stack(thread, &taken, copy);
}

static __always_inline void emit_parts(void *context, const struct perf_event *event) {
    const HelperSettings *limits = bpf_map_lookup_elem(&settings, &(uint32_t){0});
    Scratch *scratch = bpf_map_lookup_elem(&sample_scratch, &(uint32_t){0});
    Thread thread = {.context = context};
    if (!limits || !scratch || !thread_fill(&thread, bpf_get_current_task_btf(), limits) ||
        thread.pid == 0)
        return;
    use_sampled_stack_pointer(&thread);
    scratch->event_id = BPF_CORE_READ(event, id);
    scratch->n_parts = 0;
    scratch->uid = (uint32_t)bpf_get_current_uid_gid();
    scratch->user_flags =
        HELPER_HAS_UID |
        (task_is_contained(thread.task, limits->pid_namespace) ? HELPER_CONTAINED : 0);

    HelperRecord *record = &scratch->stack.record;
    uint64_t size = AT_MOST(walk_runtime(&thread, record), HELPER_RECORD_BYTES_MAX);
    if (size > 0)
        emit(&thread, &record->header, HELPER_RUNTIME, size);
    emit_sampled_stack(&thread, limits, event, &scratch->stack);
}

/* Returns 1 whatever happens, since 0 would drop the sample. */
SEC("perf_event")
int everprof_sample(void *context) {
    const struct perf_event *event =
        BPF_CORE_READ((struct bpf_perf_event_data_kern *)context, event);
    emit_parts(context, event);
    count_discards(event);
    return 1;
}
