#include "daemon/runtimes/jvm.h"

#include "daemon/runtimes/jvm_frame.h"
#include "kernel-interface/kernel.h"

#define YOUNG_NS (20 * NS_PER_SECOND)
#define IDLE_ENTRY_NS (600 * NS_PER_SECOND)
#define BUSY_ENTRY_NS (10 * NS_PER_SECOND)
#define FAILURES_MAX 5

/* A sample's notes. */
enum {
    NOTE_CALLEE,
    NOTE_HAS_GUESSED,
};

typedef struct {
    GQueue followed; /* RuntimeProcess, of those that have knowledge */
    size_t bytes;    /* of their caches */
} Jvms;

typedef struct {
    JvmKnowledge *knowledge; /* NULL until the JVM has started */
    unsigned n_failures;     /* in a row */
    uint64_t started_ns, expired_ns;
} JvmProcess;

static void *start(G_GNUC_UNUSED Runtimes *runtimes) {
    return g_new0(Jvms, 1);
}

/* A mapping that was found in /proc has the time of that scan, however old it is. */
static uint64_t start_time(const RuntimeProcess *process) {
    const Process *tracked = runtime_process(process);
    if (!tracked || process->file.mapped_ns > tracked->trusted_ns)
        return process->file.mapped_ns;
    uint64_t born_ns = tracked->born_ns - MIN(kernel_suspended_ns(), tracked->born_ns);
    return MAX(born_ns, tracked->changed_ns);
}

/* What a JVM has run is proven only from the first reading of its counters on. A fork of a JVM is
 * about to run another program. */
static void attach(RuntimeProcess *process, const RuntimeProcess *parent) {
    JvmProcess *state = process->state = g_new0(JvmProcess, 1);
    state->started_ns = start_time(process);
    if (!parent)
        runtime_want_poll(process);
}

static void free_process(RuntimeProcess *process) {
    JvmProcess *state = process->state;
    Jvms *jvms = process->shared;
    if (state->knowledge) {
        g_queue_remove(&jvms->followed, process);
        jvms->bytes -= jvm_cache_bytes(state->knowledge->cache);
    }
    jvm_knowledge_free(state->knowledge);
    g_free(state);
}

static size_t fair_share(const Jvms *jvms) {
    return MAX(JVM_CACHE_BYTES / MAX(jvms->followed.length, 1), JVM_CACHE_BYTES_MIN);
}

static void expire(const RuntimeProcess *process, uint64_t before_ns) {
    JvmCache *cache = ((JvmProcess *)process->state)->knowledge->cache;
    Jvms *jvms = process->shared;
    jvms->bytes -= jvm_cache_bytes(cache);
    jvm_cache_expire(cache, before_ns);
    jvms->bytes += jvm_cache_bytes(cache);
}

/* Those with more than their share lose what is not in use, and if need be all. */
static void make_room(const Jvms *jvms, uint64_t now_ns) {
    for (GList *link = jvms->followed.head; link && jvms->bytes > JVM_CACHE_BYTES;
         link = link->next) {
        const RuntimeProcess *process = link->data;
        const JvmCache *cache = ((JvmProcess *)process->state)->knowledge->cache;
        if (jvm_cache_bytes(cache) > fair_share(jvms))
            expire(process, now_ns - MIN(now_ns, BUSY_ENTRY_NS));
        if (jvm_cache_bytes(cache) > fair_share(jvms))
            expire(process, UINT64_MAX);
    }
}

static void ask(RuntimeProcess *process) {
    JvmProcess *state = process->state;
    JvmKnowledge *jvm = state->knowledge;
    if (process->has_ended)
        return;
    if (!jvm) {
        runtime_ask(process, NEEDS_FILE | NEEDS_MEMORY, NULL, 0);
        return;
    }
    if (jvm->wanted->len == 0)
        return;
    uint64_t now_ns = kernel_monotonic_ns();
    if (now_ns - state->expired_ns > IDLE_ENTRY_NS) {
        expire(process, state->expired_ns);
        state->expired_ns = now_ns;
    }
    make_room(process->shared, now_ns);
    g_autoptr(GByteArray) question = jvm_knowledge_ask(jvm, RUNTIME_QUESTION_BYTES_MAX);
    runtime_ask(process, NEEDS_MEMORY, question->data, question->len);
    jvm->asked_ns = process->asked_ns;
    jvm->is_asking = true;
    if (jvm->wanted->len > 0)
        runtime_want_poll(process);
}

static void take_introduction(RuntimeProcess *process, const JvmIntroduction *introduction) {
    if (introduction->state == JVM_NOT_HOTSPOT) {
        runtime_refuse(process, NULL);
    } else if (introduction->state == JVM_UNKNOWN_VERSION) {
        g_autofree char *why =
            g_strdup_printf("everprof reads Java 11, 17, 21 and 25, and cannot read this Java %u",
                            (unsigned)introduction->layout.version);
        runtime_refuse(process, why);
    } else if (introduction->state == JVM_READY) {
        Jvms *jvms = process->shared;
        JvmKnowledge *jvm = jvm_knowledge_new(&introduction->layout);
        jvm_cache_note_progress(jvm->cache, &introduction->progress, kernel_monotonic_ns());
        ((JvmProcess *)process->state)->knowledge = jvm;
        g_queue_push_tail(&jvms->followed, process);
        jvms->bytes += jvm_cache_bytes(jvm->cache);
    }
}

static void answered(RuntimeProcess *process, JobOutcome outcome, GBytes *answer) {
    JvmProcess *state = process->state;
    JvmKnowledge *jvm = state->knowledge;
    Jvms *jvms = process->shared;
    size_t size = 0;
    const uint8_t *bytes = outcome == JOB_DONE && answer ? g_bytes_get_data(answer, &size) : NULL;
    state->n_failures = bytes ? 0 : state->n_failures + 1;
    if (jvm)
        jvm->is_asking = false;
    if (jvm && bytes) {
        JvmQuestion question = {(const JvmRequest *)jvm->asked->data, jvm->asked->len,
                                jvm->asked_ns, kernel_monotonic_ns(),
                                jvm_cache_bytes(jvm->cache) +
                                    MIN(fair_share(jvms), JVM_ANSWER_BYTES)};
        jvms->bytes -= jvm_cache_bytes(jvm->cache);
        jvm_cache_take(jvm->cache, &question, bytes, size);
        jvms->bytes += jvm_cache_bytes(jvm->cache);
    } else if (!jvm && bytes && size == sizeof(JvmIntroduction)) {
        JvmIntroduction introduction;
        memcpy(&introduction, bytes, size);
        take_introduction(process, &introduction);
    } else if (!jvm && state->n_failures >= FAILURES_MAX && !process->has_ended) {
        runtime_refuse(process, "the JVM's memory cannot be read");
    }
}

static void add_frames(Unwind *unwind, const JvmFrame *frame) {
    for (uint32_t i = 0; i < frame->n_scopes; i++) {
        const CachedScope *scope = &frame->scopes[i];
        uint32_t line = i == 0 && frame->lacks_line ? 0 : scope->line;
        unwind_add_frame(unwind, open_slice_function_frame(unwind->slice, scope->function, line,
                                                           i + 1 < frame->n_scopes));
    }
    if (frame->is_gap)
        unwind_add_gap(unwind);
}

/* So that one question serves the whole stack, this goes on as if all that is cached still held.
 * Where that ends, it guesses. */
static void want_rest(JvmLookup *lookup, Unwind *unwind, JvmFrame *frame) {
    FrameStep step = unwind->step;
    for (int n = 0; n < STACK_FRAMES_MAX && frame->result == STEP_ON; n++) {
        jvm_frame_leave(frame, &step);
        if (!jvm_has_code_at(&lookup->jvm->layout, frame->pc))
            break;
        jvm_frame_describe(lookup, &step, frame->kind, frame);
    }
    if (!unwind->notes[NOTE_HAS_GUESSED])
        jvm_frames_guess(lookup, &step);
    unwind->notes[NOTE_HAS_GUESSED] = true;
}

static Claim claim_before_start(RuntimeProcess *process, const Unwind *unwind) {
    bool is_answered = unwind->time_ns <= process->asked_ns && !process->is_asking;
    if (process->has_ended || is_answered || !unwind->code->anonymous)
        return CLAIM_DECLINED;
    if (!process->is_asking)
        runtime_want_poll(process);
    return CLAIM_WAITS;
}

static Claim claim(RuntimeProcess *process, Unwind *unwind, StepResult *result) {
    const JvmProcess *state = process->state;
    JvmKnowledge *jvm = state->knowledge;
    if (!jvm)
        return claim_before_start(process, unwind);
    if (!jvm_has_code_at(&jvm->layout, unwind->step.registers[CFI_PC])) {
        unwind->notes[NOTE_CALLEE] = JVM_CALLEE_NATIVE;
        return CLAIM_DECLINED;
    }
    /* A JVM that ends takes with it what its last samples need, and most that end are young. */
    if (unwind->time_ns < state->started_ns + YOUNG_NS)
        runtime_hurry(process, 0);
    JvmLookup lookup = {jvm, unwind->time_ns, .may_wait = !process->has_ended};
    JvmFrame frame;
    jvm_frame_describe(&lookup, &unwind->step, (JvmCallee)unwind->notes[NOTE_CALLEE], &frame);
    if (lookup.must_wait) {
        want_rest(&lookup, unwind, &frame);
        runtime_want_poll(process);
        return CLAIM_WAITS;
    }
    add_frames(unwind, &frame);
    unwind->notes[NOTE_CALLEE] = frame.kind;
    *result = frame.result;
    if (frame.result == STEP_ON)
        jvm_frame_leave(&frame, &unwind->step);
    return CLAIM_STEPPED;
}

const Runtime runtime_jvm = {
    .start = start,
    .stop = g_free,
    .attach = attach,
    .free = free_process,
    .poll = ask,
    .answered = answered,
    .claim = claim,
};
