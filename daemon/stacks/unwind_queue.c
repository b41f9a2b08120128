#include "daemon/stacks/unwind_queue.h"

#include "daemon/stacks/unwind.h"
#include "kernel-interface/host/sysfs.h"

/* A round trip to a worker costs as much as dozens of rules, so a few samples that wait only for
 * rules are left to gather company. */
#define GATHER_BYTES MIB
#define GATHER_US (200 * G_TIME_SPAN_MILLISECOND)
#define AHEAD_PER_BATCH 8
#define STACK_WAIT_US ((int64_t)(STACK_WAIT_NS / NS_PER_US))

/* A climb that waits. It is in the queue of all, and in that of what it waits for. */
typedef struct {
    Unwind unwind;
    GList age_link, wait_link;
    GQueue *queue;
    int64_t since_us;
    size_t size;
    unsigned n_asked; /* the batches of rules that it has waited for */
    uint64_t words[]; /* what is left of the chain, and of the snapshot */
} Waiter;

struct UnwindQueue {
    UnwindParts parts;
    RuleFinder *finder;
    Unwinder *unwinder;

    GQueue waiting;        /* oldest first */
    GHashTable *by_source; /* to a GQueue of those that wait for it */
    GQueue unasked, asked; /* those that wait for a rule */
    size_t waiting_bytes, waiting_bytes_max;
};

UnwindQueue *unwind_queue_new(const UnwindParts *parts) {
    g_autoptr(GArray) cpus = sysfs_online_cpus();
    size_t n_cpus = cpus ? cpus->len : 1;
    UnwindQueue *unwinds = g_new(UnwindQueue, 1);
    *unwinds = (UnwindQueue){
        .parts = *parts,
        .finder = rule_finder_new(parts->pool, parts->progress, parts->data),
        .by_source = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)mapped_code_unref, g_free),
        .waiting_bytes_max =
            MIN(STACK_QUEUE_BYTES + STACK_QUEUE_BYTES_PER_CPU * n_cpus, STACK_QUEUE_BYTES_MAX),
    };
    unwinds->unwinder = unwinder_new(&unwinds->parts, unwinds->finder);
    return unwinds;
}

static void waiter_free(UnwindQueue *unwinds, Waiter *waiter) {
    g_queue_unlink(&unwinds->waiting, &waiter->age_link);
    unwinds->waiting_bytes -= waiter->size;
    waiter->unwind.open->n_waiting--;
    address_space_unref(waiter->unwind.space);
    mapped_code_unref(waiter->unwind.generated);
    g_free(waiter);
}

void unwind_queue_free(UnwindQueue *unwinds) {
    if (!unwinds)
        return;
    for (Waiter *waiter; (waiter = g_queue_peek_head(&unwinds->waiting));) {
        g_free(waiter->unwind.frames);
        waiter_free(unwinds, waiter);
    }
    g_hash_table_unref(unwinds->by_source);
    unwinder_free(unwinds->unwinder);
    rule_finder_free(unwinds->finder);
    g_free(unwinds);
}

static void enqueue(UnwindQueue *unwinds, Waiter *waiter, Wait wait) {
    Unwind *unwind = &waiter->unwind;
    unwind_suspend(unwind);
    waiter->queue = wait == WAITS_FOR_RULE ? &unwinds->unasked
                                           : g_hash_table_lookup(unwinds->by_source, unwind->code);
    if (!waiter->queue) {
        waiter->queue = g_new0(GQueue, 1);
        g_hash_table_insert(unwinds->by_source, mapped_code_ref(unwind->code), waiter->queue);
    }
    g_queue_push_tail_link(waiter->queue, &waiter->wait_link);
}

static void park(UnwindQueue *unwinds, Unwind *unwind, Wait wait) {
    frame_step_drop_passed(&unwind->step);
    const FrameStep *step = &unwind->step;
    size_t chain_bytes = step->chain_length * sizeof *step->chain;
    size_t size = sizeof(Waiter) + chain_bytes + step->size + 1024;
    if (unwinds->waiting_bytes + size > unwinds->waiting_bytes_max) {
        unwind_finish(unwinds->unwinder, unwind, STEP_CUT);
        return;
    }
    Waiter *waiter = g_malloc(sizeof *waiter + chain_bytes + step->size);
    *waiter = (Waiter){
        .unwind = *unwind,
        .age_link.data = waiter,
        .wait_link.data = waiter,
        .since_us = g_get_monotonic_time(),
        .size = size,
    };
    if (chain_bytes > 0)
        waiter->unwind.step.chain = memcpy(waiter->words, step->chain, chain_bytes);
    if (step->size > 0)
        waiter->unwind.step.bytes =
            memcpy(waiter->words + step->chain_length, step->bytes, step->size);
    address_space_fork(unwind->space);
    if (unwind->generated)
        mapped_code_ref(unwind->generated);
    unwind->open->n_waiting++;
    unwinds->waiting_bytes += size;
    g_queue_push_tail_link(&unwinds->waiting, &waiter->age_link);
    enqueue(unwinds, waiter, wait);
}

void unwind_queue_count(UnwindQueue *unwinds, OpenSlice *open, const RecordCount *key,
                        MappedCode *code, const Sample *sample, const Process *process) {
    Unwind unwind = {
        .open = open,
        .key = *key,
        .time_ns = sample->time_ns,
        .pid = sample->pid,
        .space = process ? process->space : NULL,
        .generated = process ? process->generated : NULL,
        .code = code,
    };
    Wait wait = unwind_begin(unwinds->unwinder, &unwind, sample);
    if (wait != WAITS_FOR_NOTHING)
        park(unwinds, &unwind, wait);
}

/* A stack that keeps missing is likely to miss at every frame. To spare it a round trip for
 * each, this asks about every word on it that could be a return address. */
static void want_ahead(UnwindQueue *unwinds, const Unwind *unwind) {
    const FrameStep *step = &unwind->step;
    for (uint64_t at = 0; at + sizeof(uint64_t) <= step->size; at += sizeof(uint64_t)) {
        uint64_t address = frame_step_word_as_call(step, at);
        const Mapping *mapping = address_space_find(unwind->space, address);
        if (!mapping || mapping->code->kind != IMAGE_FILE)
            continue;
        const ImageId *image = &mapping->code->id;
        uint64_t offset = address - mapping->start + mapping->offset - mapping->code->base;
        if (!rule_finder_find(unwinds->finder, image, offset) &&
            !rule_finder_gave_up(unwinds->finder, image))
            rule_finder_want(unwinds->finder, image, offset);
    }
}

/* Takes it as far as it can go. If that is not the end, it waits again or else is cut. */
static void go_on(UnwindQueue *unwinds, Waiter *waiter, bool may_wait) {
    Unwind *unwind = &waiter->unwind;
    g_queue_unlink(waiter->queue, &waiter->wait_link);
    Wait wait = unwind_resume(unwinds->unwinder, unwind);
    if (wait != WAITS_FOR_NOTHING && may_wait) {
        enqueue(unwinds, waiter, wait);
        return;
    }
    if (wait != WAITS_FOR_NOTHING)
        unwind_finish(unwinds->unwinder, unwind, STEP_CUT);
    waiter_free(unwinds, waiter);
}

/* Those that must wait for the same thing again come behind the rest. */
static void resume_queue(UnwindQueue *unwinds, GQueue *queue) {
    for (guint n = queue->length; n > 0; n--)
        go_on(unwinds, queue->head->data, true);
}

/* Returns whether any source had its answer. */
static bool resume_codes(UnwindQueue *unwinds) {
    g_autoptr(GPtrArray) answered = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, unwinds->by_source);
    for (void *code; g_hash_table_iter_next(&iterator, &code, NULL);)
        if (!mapped_code_is_pending(code))
            g_ptr_array_add(answered, code);
    for (guint i = 0; i < answered->len; i++) {
        GQueue *queue = g_hash_table_lookup(unwinds->by_source, answered->pdata[i]);
        resume_queue(unwinds, queue);
        if (queue->length == 0)
            g_hash_table_remove(unwinds->by_source, answered->pdata[i]);
    }
    return answered->len > 0;
}

static bool should_ask(const UnwindQueue *unwinds, int64_t now_us) {
    const Waiter *oldest = unwinds->waiting.head ? unwinds->waiting.head->data : NULL;
    return oldest && (oldest->unwind.open->closed || unwinds->waiting_bytes > GATHER_BYTES ||
                      now_us - oldest->since_us > GATHER_US);
}

static void ask_for_rules(UnwindQueue *unwinds) {
    unsigned n_ahead = 0;
    for (Waiter *waiter; rule_finder_has_room(unwinds->finder) &&
                         (waiter = g_queue_peek_head(&unwinds->unasked));) {
        const Unwind *unwind = &waiter->unwind;
        g_queue_unlink(waiter->queue, &waiter->wait_link);
        g_queue_push_tail_link(waiter->queue = &unwinds->asked, &waiter->wait_link);
        rule_finder_want(unwinds->finder, &unwind->code->id, unwind->wanted);
        if (++waiter->n_asked % 4 == 0 && n_ahead++ < AHEAD_PER_BATCH)
            want_ahead(unwinds, unwind);
    }
    rule_finder_ask(unwinds->finder);
}

/* An answer may also serve those that came while it was awaited. */
static void resume_rules(UnwindQueue *unwinds) {
    if (unwinds->asked.length == 0 || rule_finder_is_asking(unwinds->finder))
        return;
    for (guint n = unwinds->unasked.length; n > 0; n--) {
        Waiter *waiter = g_queue_peek_head(&unwinds->unasked);
        if (rule_finder_find(unwinds->finder, &waiter->unwind.code->id, waiter->unwind.wanted))
            go_on(unwinds, waiter, true);
        else
            g_queue_push_tail_link(&unwinds->unasked, g_queue_pop_head_link(&unwinds->unasked));
    }
    resume_queue(unwinds, &unwinds->asked);
}

void unwind_queue_resume(UnwindQueue *unwinds) {
    int64_t now_us = g_get_monotonic_time();
    resume_rules(unwinds);
    for (Waiter *oldest; (oldest = g_queue_peek_head(&unwinds->waiting)) &&
                         now_us >= oldest->since_us + STACK_WAIT_US;)
        go_on(unwinds, oldest, false);
    do
        file_namer_flush(unwinds->parts.files);
    while (resume_codes(unwinds));
    if (should_ask(unwinds, now_us))
        ask_for_rules(unwinds);
}
