#include "daemon/stacks/unwind_queue.h"

#include "daemon/stacks/unwind.h"
#include "kernel-interface/host/sysfs.h"
#include "kernel-interface/kernel.h"

/* A round trip to a worker costs as much as dozens of rules, so samples that need rules wait
 * briefly for others to share a batch with. */
#define GATHER_BYTES MIB
#define GATHER_US (200 * G_TIME_SPAN_MILLISECOND)
#define AHEAD_PER_BATCH 8
#define STACK_WAIT_US ((int64_t)(STACK_WAIT_NS / NS_PER_US))

/* A suspended sample. It is in the queue of all of them, and in the queue of what it waits for. */
typedef struct {
    Unwind unwind;
    GList age_link, wait_link;
    GQueue *queue;
    int64_t since_us;
    size_t size;
    uint64_t n_answers; /* that its runtime had got when it began to wait for one */
    unsigned n_asked;   /* the batches of rules that it has waited for */
    uint64_t words[];   /* what is left of the chain, what the helper captured, and the snapshot */
} Waiter;

struct UnwindQueue {
    UnwindParts parts;
    RuleFinder *finder;
    Unwinder *unwinder;

    GQueue waiting;        /* oldest first */
    GHashTable *by_code;   /* to a GQueue of those that wait for it */
    GQueue unasked, asked; /* those that wait for a rule */
    GQueue for_runtime;
    size_t waiting_bytes, waiting_bytes_max;
};

UnwindQueue *unwind_queue_new(const UnwindParts *parts) {
    g_autoptr(GArray) cpus = sysfs_online_cpus();
    size_t n_cpus = cpus ? cpus->len : 1;
    UnwindQueue *self = g_new(UnwindQueue, 1);
    *self = (UnwindQueue){
        .parts = *parts,
        .finder = rule_finder_new(parts->workers),
        .by_code = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)mapped_code_unref, g_free),
        .waiting_bytes_max =
            MIN(STACK_QUEUE_BYTES + STACK_QUEUE_BYTES_PER_CPU * n_cpus, STACK_QUEUE_BYTES_MAX),
    };
    self->unwinder = unwinder_new(&self->parts, self->finder);
    return self;
}

static void waiter_free(UnwindQueue *self, Waiter *waiter) {
    g_queue_unlink(&self->waiting, &waiter->age_link);
    self->waiting_bytes -= waiter->size;
    waiter->unwind.slice->n_waiting--;
    address_space_unref(waiter->unwind.space);
    mapped_code_unref(waiter->unwind.generated);
    runtime_process_unref(waiter->unwind.runtime);
    g_free(waiter);
}

void unwind_queue_free(UnwindQueue *self) {
    if (!self)
        return;
    for (Waiter *waiter; (waiter = g_queue_peek_head(&self->waiting));) {
        g_free(waiter->unwind.frames);
        waiter_free(self, waiter);
    }
    g_hash_table_unref(self->by_code);
    unwinder_free(self->unwinder);
    rule_finder_free(self->finder);
    g_free(self);
}

static void enqueue(UnwindQueue *self, Waiter *waiter, Wait wait) {
    Unwind *unwind = &waiter->unwind;
    unwind_suspend(unwind);
    waiter->n_answers = unwind->runtime ? unwind->runtime->n_answers : 0;
    waiter->queue = wait == WAITS_FOR_RULE      ? &self->unasked
                    : wait == WAITS_FOR_RUNTIME ? &self->for_runtime
                                                : g_hash_table_lookup(self->by_code, unwind->code);
    if (!waiter->queue) {
        waiter->queue = g_new0(GQueue, 1);
        g_hash_table_insert(self->by_code, mapped_code_ref(unwind->code), waiter->queue);
    }
    g_queue_push_tail_link(waiter->queue, &waiter->wait_link);
}

static void suspend(UnwindQueue *self, Unwind *unwind, Wait wait) {
    frame_step_drop_passed(&unwind->step);
    const FrameStep *step = &unwind->step;
    size_t chain_bytes = step->chain_length * sizeof *step->chain;
    size_t captured_words = (unwind->n_captured + sizeof(uint64_t) - 1) / sizeof(uint64_t);
    size_t copied_bytes =
        chain_bytes + captured_words * sizeof(uint64_t) + step->size + step->outer.size;
    size_t size = sizeof(Waiter) + copied_bytes + 1024;
    if (self->waiting_bytes + size > self->waiting_bytes_max) {
        unwind_finish(self->unwinder, unwind, STEP_CUT);
        return;
    }
    Waiter *waiter = g_malloc(sizeof *waiter + copied_bytes);
    *waiter = (Waiter){
        .unwind = *unwind,
        .age_link.data = waiter,
        .wait_link.data = waiter,
        .since_us = kernel_timer_us(),
        .size = size,
    };
    if (chain_bytes > 0)
        waiter->unwind.step.chain = memcpy(waiter->words, step->chain, chain_bytes);
    uint64_t *captured = waiter->words + step->chain_length;
    if (captured_words > 0)
        waiter->unwind.captured = memcpy(captured, unwind->captured, unwind->n_captured);
    if (step->size > 0)
        waiter->unwind.step.bytes = memcpy(captured + captured_words, step->bytes, step->size);
    if (step->outer.size > 0)
        waiter->unwind.step.outer.bytes =
            memcpy((uint8_t *)(captured + captured_words) + step->size, step->outer.bytes,
                   step->outer.size);
    if (unwind->runtime)
        runtime_process_ref(unwind->runtime);
    address_space_fork(unwind->space);
    if (unwind->generated)
        mapped_code_ref(unwind->generated);
    unwind->slice->n_waiting++;
    self->waiting_bytes += size;
    g_queue_push_tail_link(&self->waiting, &waiter->age_link);
    enqueue(self, waiter, wait);
}

void unwind_queue_count(UnwindQueue *self, OpenSlice *slice, const RecordCount *key,
                        MappedCode *code, const Sample *sample, Process *process) {
    Unwind unwind = {
        .slice = slice,
        .key = *key,
        .time_ns = sample->time_ns,
        .pid = sample->pid,
        .tid = sample->tid,
        .space = process ? process->space : NULL,
        .generated = process ? process->generated : NULL,
        .is_starting = process && process->awaits_libc,
        .code = code,
    };
    if (process && process->runtimes)
        runtimes_begin(process, &unwind, sample);
    Wait wait = unwind_begin(self->unwinder, &unwind, sample);
    if (wait != WAITS_FOR_NOTHING)
        suspend(self, &unwind, wait);
}

/* A stack that has needed several new rules is likely to need one at every frame. To save a
 * round trip for each, this asks about every word on it that could be a return address. */
static void want_ahead(UnwindQueue *self, const Unwind *unwind) {
    const FrameStep *step = &unwind->step;
    for (uint64_t at = 0; at + sizeof(uint64_t) <= step->size; at += sizeof(uint64_t)) {
        uint64_t address = frame_step_word_as_call(step, at);
        const Mapping *mapping = address_space_find(unwind->space, address);
        if (!mapping || mapping->code->kind != IMAGE_FILE)
            continue;
        const ImageId *image = &mapping->code->id;
        uint64_t offset = address - mapping->start + mapping->offset - mapping->code->base;
        if (!rule_finder_find(self->finder, image, offset) &&
            !rule_finder_gave_up(self->finder, image))
            rule_finder_want(self->finder, image, offset);
    }
}

/* Unwinds it as far as possible. If it is not done, it waits again or else is cut. */
static void go_on(UnwindQueue *self, Waiter *waiter, bool may_wait) {
    Unwind *unwind = &waiter->unwind;
    g_queue_unlink(waiter->queue, &waiter->wait_link);
    Wait wait = unwind_resume(self->unwinder, unwind);
    if (wait != WAITS_FOR_NOTHING && may_wait) {
        enqueue(self, waiter, wait);
        return;
    }
    if (wait != WAITS_FOR_NOTHING)
        unwind_finish(self->unwinder, unwind, STEP_CUT);
    waiter_free(self, waiter);
}

/* Those that must wait for the same thing again come behind the rest. */
static void resume_queue(UnwindQueue *self, GQueue *queue) {
    for (guint n = queue->length; n > 0; n--)
        go_on(self, queue->head->data, true);
}

/* Resumes the samples whose code a worker has now checked. Returns whether there was such code. */
static bool resume_identified(UnwindQueue *self) {
    g_autoptr(GPtrArray) answered = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, self->by_code);
    for (void *code; g_hash_table_iter_next(&iterator, &code, NULL);)
        if (!mapped_code_is_pending(code))
            g_ptr_array_add(answered, code);
    for (guint i = 0; i < answered->len; i++) {
        GQueue *queue = g_hash_table_lookup(self->by_code, answered->pdata[i]);
        resume_queue(self, queue);
        if (queue->length == 0)
            g_hash_table_remove(self->by_code, answered->pdata[i]);
    }
    return answered->len > 0;
}

static bool should_ask(const UnwindQueue *self, int64_t now_us) {
    const Waiter *oldest = self->waiting.head ? self->waiting.head->data : NULL;
    return oldest && (oldest->unwind.slice->closed || self->waiting_bytes > GATHER_BYTES ||
                      now_us - oldest->since_us > GATHER_US);
}

static void ask_for_rules(UnwindQueue *self) {
    unsigned n_ahead = 0;
    for (Waiter *waiter;
         rule_finder_has_room(self->finder) && (waiter = g_queue_peek_head(&self->unasked));) {
        const Unwind *unwind = &waiter->unwind;
        g_queue_unlink(waiter->queue, &waiter->wait_link);
        g_queue_push_tail_link(waiter->queue = &self->asked, &waiter->wait_link);
        rule_finder_want(self->finder, &unwind->code->id, unwind->wanted);
        if (++waiter->n_asked % 4 == 0 && n_ahead++ < AHEAD_PER_BATCH)
            want_ahead(self, unwind);
    }
    rule_finder_ask(self->finder);
}

/* An answer may also serve those that came while it was awaited. */
static void resume_rules(UnwindQueue *self) {
    if (self->asked.length == 0 || rule_finder_is_asking(self->finder))
        return;
    for (guint n = self->unasked.length; n > 0; n--) {
        Waiter *waiter = g_queue_peek_head(&self->unasked);
        if (rule_finder_find(self->finder, &waiter->unwind.code->id, waiter->unwind.wanted))
            go_on(self, waiter, true);
        else
            g_queue_push_tail_link(&self->unasked, g_queue_pop_head_link(&self->unasked));
    }
    resume_queue(self, &self->asked);
}

static void resume_runtimes(UnwindQueue *self) {
    GList *link = self->for_runtime.head;
    for (guint n = self->for_runtime.length; n > 0; n--) {
        Waiter *waiter = link->data;
        link = link->next;
        const RuntimeProcess *runtime = waiter->unwind.runtime;
        if (runtime->n_answers != waiter->n_answers || (runtime->has_ended && !runtime->is_asking))
            go_on(self, waiter, true);
    }
}

void unwind_queue_end_waiting(UnwindQueue *self) {
    while (self->waiting.head)
        go_on(self, self->waiting.head->data, false);
}

void unwind_queue_resume(UnwindQueue *self) {
    int64_t now_us = kernel_timer_us();
    resume_runtimes(self);
    resume_rules(self);
    for (Waiter *oldest; (oldest = g_queue_peek_head(&self->waiting)) &&
                         now_us >= oldest->since_us + STACK_WAIT_US;)
        go_on(self, oldest, false);
    /* A file can be identified later, but an interpreter is not walked until it is inspected. */
    runtimes_poll(self->parts.runtimes);
    do
        file_namer_flush(self->parts.files);
    while (resume_identified(self));
    if (should_ask(self, now_us))
        ask_for_rules(self);
    runtimes_poll(self->parts.runtimes);
}
