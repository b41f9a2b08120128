#include "daemon/stacks/stacker.h"

#include "daemon/stacks/climb.h"
#include "kernel-interface/sysfs.h"

/* A round trip to a worker costs as much as dozens of rules, so a few samples that wait only for
 * rules are left to gather company. */
#define GATHER_BYTES MIB
#define GATHER_US (200 * G_TIME_SPAN_MILLISECOND)
#define AHEAD_PER_BATCH 8
#define STACK_WAIT_US ((int64_t)(STACK_WAIT_NS / NS_PER_US))

/* A climb that waits. It is in the queue of all, and in that of what it waits for. */
typedef struct {
    Climb climb;
    GList age_link, wait_link;
    GQueue *queue;
    int64_t since_us;
    size_t size;
    unsigned n_asked; /* the batches of rules that it has waited for */
    uint64_t words[]; /* what is left of the chain, and of the snapshot */
} Waiter;

struct Stacker {
    StackerParts parts;
    RuleFinder *finder;
    Climber *climber;

    GQueue waiting;        /* oldest first */
    GHashTable *by_source; /* to a GQueue of those that wait for it */
    GQueue unasked, asked; /* those that wait for a rule */
    size_t waiting_bytes, waiting_bytes_max;
};

Stacker *stacker_new(const StackerParts *parts) {
    g_autoptr(GArray) cpus = sysfs_online_cpus();
    size_t n_cpus = cpus ? cpus->len : 1;
    Stacker *stacker = g_new(Stacker, 1);
    *stacker = (Stacker){
        .parts = *parts,
        .finder = rule_finder_new(parts->pool, parts->progress, parts->data),
        .by_source = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)source_unref, g_free),
        .waiting_bytes_max =
            MIN(STACK_QUEUE_BYTES + STACK_QUEUE_BYTES_PER_CPU * n_cpus, STACK_QUEUE_BYTES_MAX),
    };
    stacker->climber = climber_new(&stacker->parts, stacker->finder);
    return stacker;
}

static void waiter_free(Stacker *stacker, Waiter *waiter) {
    g_queue_unlink(&stacker->waiting, &waiter->age_link);
    stacker->waiting_bytes -= waiter->size;
    waiter->climb.tally->n_waiting--;
    address_space_unref(waiter->climb.space);
    source_unref(waiter->climb.generated);
    g_free(waiter);
}

void stacker_free(Stacker *stacker) {
    if (!stacker)
        return;
    for (Waiter *waiter; (waiter = g_queue_peek_head(&stacker->waiting));) {
        g_free(waiter->climb.frames);
        waiter_free(stacker, waiter);
    }
    g_hash_table_unref(stacker->by_source);
    climber_free(stacker->climber);
    rule_finder_free(stacker->finder);
    g_free(stacker);
}

static void enqueue(Stacker *stacker, Waiter *waiter, Wait wait) {
    Climb *climb = &waiter->climb;
    climb_put_aside(climb);
    waiter->queue = wait == WAITS_FOR_RULE ? &stacker->unasked
                                           : g_hash_table_lookup(stacker->by_source, climb->source);
    if (!waiter->queue) {
        waiter->queue = g_new0(GQueue, 1);
        g_hash_table_insert(stacker->by_source, source_ref(climb->source), waiter->queue);
    }
    g_queue_push_tail_link(waiter->queue, &waiter->wait_link);
}

static void park(Stacker *stacker, Climb *climb, Wait wait) {
    walk_drop_passed(&climb->walk);
    const Walk *walk = &climb->walk;
    size_t chain_bytes = walk->chain_length * sizeof *walk->chain;
    size_t size = sizeof(Waiter) + chain_bytes + walk->size + 1024;
    if (stacker->waiting_bytes + size > stacker->waiting_bytes_max) {
        climb_finish(stacker->climber, climb, WALK_CUT);
        return;
    }
    Waiter *waiter = g_malloc(sizeof *waiter + chain_bytes + walk->size);
    *waiter = (Waiter){
        .climb = *climb,
        .age_link.data = waiter,
        .wait_link.data = waiter,
        .since_us = g_get_monotonic_time(),
        .size = size,
    };
    if (chain_bytes > 0)
        waiter->climb.walk.chain = memcpy(waiter->words, walk->chain, chain_bytes);
    if (walk->size > 0)
        waiter->climb.walk.bytes =
            memcpy(waiter->words + walk->chain_length, walk->bytes, walk->size);
    address_space_fork(climb->space);
    if (climb->generated)
        source_ref(climb->generated);
    climb->tally->n_waiting++;
    stacker->waiting_bytes += size;
    g_queue_push_tail_link(&stacker->waiting, &waiter->age_link);
    enqueue(stacker, waiter, wait);
}

void stacker_count(Stacker *stacker, Tally *tally, const RecordCount *key, Source *source,
                   const Sample *sample, const Process *process) {
    Climb climb = {
        .tally = tally,
        .key = *key,
        .time_ns = sample->time_ns,
        .pid = sample->pid,
        .space = process ? process->space : NULL,
        .generated = process ? process->generated : NULL,
        .source = source,
    };
    Wait wait = climb_begin(stacker->climber, &climb, sample);
    if (wait != WAITS_FOR_NOTHING)
        park(stacker, &climb, wait);
}

/* A stack that keeps missing is likely to miss at every frame. To spare it a round trip for
 * each, this asks about every word on it that could be a return address. */
static void want_ahead(Stacker *stacker, const Climb *climb) {
    const Walk *walk = &climb->walk;
    for (uint64_t at = 0; at + sizeof(uint64_t) <= walk->size; at += sizeof(uint64_t)) {
        uint64_t address = walk_word_as_call(walk, at);
        const Mapping *mapping = address_space_find(climb->space, address);
        if (!mapping || mapping->source->kind != IMAGE_FILE)
            continue;
        const ImageId *image = &mapping->source->id;
        uint64_t offset = address - mapping->start + mapping->offset - mapping->source->base;
        if (!rule_finder_find(stacker->finder, image, offset) &&
            !rule_finder_gave_up(stacker->finder, image))
            rule_finder_want(stacker->finder, image, offset);
    }
}

/* Takes it as far as it can go. If that is not the end, it waits again or else is cut. */
static void go_on(Stacker *stacker, Waiter *waiter, bool may_wait) {
    Climb *climb = &waiter->climb;
    g_queue_unlink(waiter->queue, &waiter->wait_link);
    Wait wait = climb_resume(stacker->climber, climb);
    if (wait != WAITS_FOR_NOTHING && may_wait) {
        enqueue(stacker, waiter, wait);
        return;
    }
    if (wait != WAITS_FOR_NOTHING)
        climb_finish(stacker->climber, climb, WALK_CUT);
    waiter_free(stacker, waiter);
}

/* Those that must wait for the same thing again come behind the rest. */
static void resume_queue(Stacker *stacker, GQueue *queue) {
    for (guint n = queue->length; n > 0; n--)
        go_on(stacker, queue->head->data, true);
}

/* Returns whether any source had its answer. */
static bool resume_sources(Stacker *stacker) {
    g_autoptr(GPtrArray) answered = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, stacker->by_source);
    for (void *source; g_hash_table_iter_next(&iterator, &source, NULL);)
        if (!source_is_pending(source))
            g_ptr_array_add(answered, source);
    for (guint i = 0; i < answered->len; i++) {
        GQueue *queue = g_hash_table_lookup(stacker->by_source, answered->pdata[i]);
        resume_queue(stacker, queue);
        if (queue->length == 0)
            g_hash_table_remove(stacker->by_source, answered->pdata[i]);
    }
    return answered->len > 0;
}

static bool should_ask(const Stacker *stacker, int64_t now_us) {
    const Waiter *oldest = stacker->waiting.head ? stacker->waiting.head->data : NULL;
    return oldest && (oldest->climb.tally->closed || stacker->waiting_bytes > GATHER_BYTES ||
                      now_us - oldest->since_us > GATHER_US);
}

static void ask_for_rules(Stacker *stacker) {
    unsigned n_ahead = 0;
    for (Waiter *waiter; rule_finder_has_room(stacker->finder) &&
                         (waiter = g_queue_peek_head(&stacker->unasked));) {
        const Climb *climb = &waiter->climb;
        g_queue_unlink(waiter->queue, &waiter->wait_link);
        g_queue_push_tail_link(waiter->queue = &stacker->asked, &waiter->wait_link);
        rule_finder_want(stacker->finder, &climb->source->id, climb->wanted);
        if (++waiter->n_asked % 4 == 0 && n_ahead++ < AHEAD_PER_BATCH)
            want_ahead(stacker, climb);
    }
    rule_finder_ask(stacker->finder);
}

/* An answer may also serve those that came while it was awaited. */
static void resume_rules(Stacker *stacker) {
    if (stacker->asked.length == 0 || rule_finder_is_asking(stacker->finder))
        return;
    for (guint n = stacker->unasked.length; n > 0; n--) {
        Waiter *waiter = g_queue_peek_head(&stacker->unasked);
        if (rule_finder_find(stacker->finder, &waiter->climb.source->id, waiter->climb.wanted))
            go_on(stacker, waiter, true);
        else
            g_queue_push_tail_link(&stacker->unasked, g_queue_pop_head_link(&stacker->unasked));
    }
    resume_queue(stacker, &stacker->asked);
}

void stacker_resume(Stacker *stacker) {
    int64_t now_us = g_get_monotonic_time();
    resume_rules(stacker);
    for (Waiter *oldest; (oldest = g_queue_peek_head(&stacker->waiting)) &&
                         now_us >= oldest->since_us + STACK_WAIT_US;)
        go_on(stacker, oldest, false);
    do
        file_namer_flush(stacker->parts.files);
    while (resume_sources(stacker));
    if (should_ask(stacker, now_us))
        ask_for_rules(stacker);
}
