#include "daemon/stacks/stacker.h"

#include <sys/sysinfo.h>

#include "daemon/stacks/rule_finder.h"
#include "daemon/stacks/walk.h"
#include "kernel-interface/sysfs.h"

/* A round trip to a worker costs as much as dozens of rules, so a few samples that wait only for
 * rules are left to gather company. */
#define GATHER_BYTES MIB
#define GATHER_US (200 * G_TIME_SPAN_MILLISECOND)
#define AHEAD_PER_BATCH 8
#define LOOK_AHEAD_BYTES 512
/* The longest chain that fits a record, or else STACK_FRAMES_MAX, and the mark of its end. */
#define FRAMES_ROOM (UINT16_MAX / sizeof(uint64_t) + 1)
#define STACK_WAIT_US ((int64_t)(STACK_WAIT_NS / NS_PER_US))

typedef enum {
    WAITS_FOR_NOTHING,
    WAITS_FOR_SOURCE,
    WAITS_FOR_RULE,
} Wait;

/* A sample on its way up its stack. */
typedef struct {
    Tally *tally;
    RecordCount key;
    uint64_t time_ns;
    pid_t pid;
    AddressSpace *space; /* as it was then */
    Source *generated;
    Frame *frames; /* innermost first, with the numbers of sources for images */
    guint n_frames;

    Walk walk;
    bool noted;     /* the walk's present frame is in `frames`, or is the sample's own */
    Source *source; /* of that frame */
    uint64_t offset;
} Climb;

/* A climb that waits. It is in the queue of all, and in that of what it waits for. */
typedef struct {
    Climb climb;
    GList age_link, wait_link;
    GQueue *queue;
    int64_t since_us;
    size_t size;
    unsigned n_asked; /* the batches of rules that it has waited for */
    uint8_t bytes[];
} Waiter;

struct Stacker {
    StackerParts parts;
    RuleFinder *finder;
    Source *cut, *failed;
    size_t chain_max; /* the kernel's limit on the frames that it follows */
    Frame *frames;    /* for the sample in hand */
    Frame *last;      /* the stack before it, outermost first, each with its own number as caller */
    guint n_last;
    uint64_t last_stamp;

    GQueue waiting;        /* oldest first */
    GHashTable *by_source; /* to a GQueue of those that wait for it */
    GQueue unasked, asked; /* those that wait for a rule */
    size_t waiting_bytes, waiting_bytes_max;
};

Stacker *stacker_new(const StackerParts *parts) {
    Stacker *stacker = g_new(Stacker, 1);
    *stacker = (Stacker){
        .parts = *parts,
        .finder = rule_finder_new(parts->pool, parts->progress, parts->data),
        .cut = source_new(IMAGE_LABEL, STACK_CUT),
        .failed = source_new(IMAGE_LABEL, STACK_FAILED),
        .chain_max = (size_t)sysfs_read_number("/proc/sys/kernel/perf_event_max_stack", 127),
        .frames = g_new(Frame, FRAMES_ROOM),
        .last = g_new(Frame, FRAMES_ROOM),
        .by_source = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)source_unref, g_free),
        .waiting_bytes_max = STACK_QUEUE_BYTES + STACK_QUEUE_BYTES_PER_CPU * (size_t)get_nprocs(),
    };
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
    rule_finder_free(stacker->finder);
    source_unref(stacker->cut);
    source_unref(stacker->failed);
    g_free(stacker->frames);
    g_free(stacker->last);
    g_free(stacker);
}

static void add_frame(Climb *climb, Source *source, uint64_t offset) {
    climb->frames[climb->n_frames++] =
        (Frame){offset, tally_source_number(climb->tally, source), 0};
}

/* Sets the climb's source and offset. NULL if the address is in no code that we know of. */
static const Mapping *locate(Stacker *stacker, Climb *climb, uint64_t address) {
    const Mapping *mapping = climb->space ? address_space_find(climb->space, address) : NULL;
    if (!mapping || mapping->source->kind == IMAGE_UNKNOWN)
        return NULL;
    Source *source = mapping->source;
    if (source->anonymous && climb->generated) {
        climb->source = climb->generated;
        climb->offset = jit_namer_mark(stacker->parts.jit, climb->tally, climb->source, address,
                                       climb->time_ns, JIT_CALLER);
        return mapping;
    }
    /* A run of frames in one file counts once toward keeping it. */
    if (source != climb->source && source_is_file(source))
        file_namer_touch(stacker->parts.files, source, climb->pid, climb->tally->stamp);
    climb->source = source;
    climb->offset = address - mapping->start + mapping->offset;
    return mapping;
}

static void finish(Stacker *stacker, Climb *climb, WalkResult result) {
    if (result != WALK_ROOT)
        add_frame(climb, result == WALK_CUT ? stacker->cut : stacker->failed, 0);
    /* Stacks in a row share their outer frames, which spares those the tree's table. */
    guint n = climb->n_frames;
    guint n_known = stacker->last_stamp == climb->tally->stamp ? stacker->n_last : 0;
    Frame *last = stacker->last;
    stacker->n_last = n;
    stacker->last_stamp = climb->tally->stamp;
    climb->key.caller = 0;
    for (guint depth = 0; depth < n; depth++) {
        Frame frame = climb->frames[n - 1 - depth];
        if (depth >= n_known || last[depth].offset != frame.offset ||
            last[depth].image != frame.image) {
            n_known = 0;
            frame.caller = climb->key.caller;
            last[depth] = (Frame){frame.offset, frame.image,
                                  stack_tree_add(climb->tally->record->stacks, &frame)};
        }
        climb->key.caller = last[depth].caller;
    }
    tally_count(climb->tally, &climb->key);
}

static Wait step(Stacker *stacker, Climb *climb, const Mapping *mapping, WalkResult *result) {
    const Source *source = climb->source;
    if (source_is_pending(source))
        return WAITS_FOR_SOURCE;
    const CfiRule *rule = NULL;
    if (source->kind == IMAGE_FILE || source->kind == IMAGE_VDSO) {
        rule = rule_finder_find(stacker->finder, &source->id, climb->offset);
        if (!rule && !rule_finder_gave_up(stacker->finder, &source->id))
            return WAITS_FOR_RULE;
        if (!rule) {
            *result = WALK_CUT;
            return WAITS_FOR_NOTHING;
        }
    }
    /* Nothing says that a file which could not be read keeps frame pointers. */
    if (source->kind == IMAGE_UNVERIFIED)
        *result = WALK_FAILED;
    else if (!rule || rule->kind == CFI_NONE)
        *result = walk_by_frame_pointer(&climb->walk, mapping->start, mapping->end);
    else
        *result = walk_by_rule(&climb->walk, rule);

    /* A handler returns to the very start of the trampoline, which no call precedes. */
    if (rule && rule->kind == CFI_SIGNAL && climb->n_frames > 0) {
        Frame *frame = &climb->frames[climb->n_frames - 1];
        frame->offset += frame->offset == climb->offset;
    }
    return WAITS_FOR_NOTHING;
}

/* Each frame needs its rule before the next is known, and both the stack and the table are cold.
 * `*seen` is how much of the snapshot has been looked through for addresses in this mapping. */
static void look_ahead(const Stacker *stacker, const Walk *walk, const Mapping *mapping,
                       uint64_t *seen) {
    uint64_t at = walk->registers[CFI_SP] - walk->start;
    if (at >= walk->size || at + LOOK_AHEAD_BYTES / 2 <= *seen)
        return;
    uint64_t from = MAX(at, *seen);
    *seen = MIN(at + LOOK_AHEAD_BYTES, walk->size);
    for (uint64_t line = *seen; line < MIN(*seen + LOOK_AHEAD_BYTES, walk->size); line += 64)
        __builtin_prefetch(walk->bytes + line);
    if (from < *seen)
        rule_finder_prefetch(stacker->finder, mapping, walk->bytes + from, *seen - from);
}

/* Counts the sample, unless it has to wait. */
static Wait ascend(Stacker *stacker, Climb *climb) {
    WalkResult result = WALK_ON;
    const Mapping *mapping = NULL;
    uint64_t seen = 0;
    while (result == WALK_ON) {
        uint64_t address = walk_address(&climb->walk);
        if (mapping && address - mapping->start < mapping->end - mapping->start &&
            climb->source == mapping->source) {
            climb->offset = address - mapping->start + mapping->offset;
        } else {
            mapping = locate(stacker, climb, address);
            seen = 0;
        }
        if (!mapping || climb->n_frames >= STACK_FRAMES_MAX) {
            result = mapping || (climb->space && address_space_overflowed(climb->space))
                         ? WALK_CUT
                         : WALK_FAILED;
            break;
        }
        if (!climb->noted)
            add_frame(climb, climb->source, climb->offset);
        climb->noted = true;
        look_ahead(stacker, &climb->walk, mapping, &seen);
        Wait wait = step(stacker, climb, mapping, &result);
        if (wait != WAITS_FOR_NOTHING)
            return wait;
        climb->noted = false;
    }
    finish(stacker, climb, result);
    return WAITS_FOR_NOTHING;
}

static void enqueue(Stacker *stacker, Waiter *waiter, Wait wait) {
    Climb *climb = &waiter->climb;
    climb->frames = g_memdup2(climb->frames, climb->n_frames * sizeof(Frame));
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
    size_t size = sizeof(Waiter) + climb->walk.size + 1024;
    if (stacker->waiting_bytes + size > stacker->waiting_bytes_max) {
        finish(stacker, climb, WALK_CUT);
        return;
    }
    Waiter *waiter = g_malloc(sizeof *waiter + climb->walk.size);
    *waiter = (Waiter){
        .climb = *climb,
        .age_link.data = waiter,
        .wait_link.data = waiter,
        .since_us = g_get_monotonic_time(),
        .size = size,
    };
    if (climb->walk.size > 0)
        waiter->climb.walk.bytes = memcpy(waiter->bytes, climb->walk.bytes, climb->walk.size);
    address_space_fork(climb->space);
    if (climb->generated)
        source_ref(climb->generated);
    climb->tally->n_waiting++;
    stacker->waiting_bytes += size;
    g_queue_push_tail_link(&stacker->waiting, &waiter->age_link);
    enqueue(stacker, waiter, wait);
}

/* The chain begins with the sample's own address. Hidden addresses make one frame at most. */
static void add_kernel_frames(const Stacker *stacker, Climb *climb, const SampleStack *stack) {
    const KernelMap *kernel = stacker->parts.kernel;
    for (size_t i = 1; i < stack->n_kernel && !kernel_map_is_restricted(kernel); i++) {
        uint64_t offset;
        Source *source = kernel_map_locate(kernel, stack->kernel[i] - 1, &offset);
        add_frame(climb, source, offset);
    }
}

/* Where the chain simply ends, there is no telling whether it has reached the root. */
static WalkResult add_user_chain(Stacker *stacker, Climb *climb, const SampleStack *stack) {
    for (size_t i = climb->noted ? 1 : 0; i < stack->n_user; i++) {
        if (!locate(stacker, climb, stack->user[i] - (i > 0)))
            return stack->user[i] == 0 ? WALK_ROOT : WALK_FAILED;
        add_frame(climb, climb->source, climb->offset);
    }
    return stack->n_kernel + stack->n_user >= stacker->chain_max ? WALK_CUT : WALK_ROOT;
}

/* io_uring's workers, and a task that has given up its memory, have registers of no meaning. */
static bool has_user_frames(const SampleStack *stack, const Walk *walk) {
    return stack->has_user_side && (!stack->registers || walk->registers[CFI_PC] != 0);
}

void stacker_count(Stacker *stacker, Tally *tally, const RecordCount *key, Source *source,
                   const Sample *sample, const Process *process) {
    const SampleStack *stack = &sample->stack;
    Climb climb = {
        .tally = tally,
        .key = *key,
        .time_ns = sample->time_ns,
        .pid = sample->pid,
        .space = process ? process->space : NULL,
        .generated = process ? process->generated : NULL,
        .frames = stacker->frames,
        .noted = sample->mode == MODE_USER,
        .source = source,
    };
    if (sample->mode == MODE_KERNEL)
        add_kernel_frames(stacker, &climb, stack);
    if (stack->registers)
        walk_begin(&climb.walk, stack, sample->mode);

    Wait wait;
    if (sample->stacks == STACKS_FRAME_POINTERS)
        finish(stacker, &climb, add_user_chain(stacker, &climb, stack));
    else if (stack->n_kernel >= stacker->chain_max)
        finish(stacker, &climb, WALK_CUT);
    else if (!has_user_frames(stack, &climb.walk))
        finish(stacker, &climb, sample->mode == MODE_USER ? WALK_FAILED : WALK_ROOT);
    else if (!stack->registers)
        finish(stacker, &climb, WALK_FAILED);
    else if ((wait = ascend(stacker, &climb)) != WAITS_FOR_NOTHING)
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
        uint64_t offset = address - mapping->start + mapping->offset;
        if (!rule_finder_find(stacker->finder, image, offset) &&
            !rule_finder_gave_up(stacker->finder, image))
            rule_finder_want(stacker->finder, image, offset);
    }
}

/* Takes it as far as it can go. If that is not the end, it waits again or else is cut. */
static void go_on(Stacker *stacker, Waiter *waiter, bool may_wait) {
    Climb *climb = &waiter->climb;
    g_queue_unlink(waiter->queue, &waiter->wait_link);
    g_autofree Frame *own = climb->frames;
    climb->frames =
        own ? memcpy(stacker->frames, own, climb->n_frames * sizeof *own) : stacker->frames;
    Wait wait = ascend(stacker, climb);
    if (wait != WAITS_FOR_NOTHING && may_wait) {
        enqueue(stacker, waiter, wait);
        return;
    }
    if (wait != WAITS_FOR_NOTHING)
        finish(stacker, climb, WALK_CUT);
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
        rule_finder_want(stacker->finder, &climb->source->id, climb->offset);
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
        if (rule_finder_find(stacker->finder, &waiter->climb.source->id, waiter->climb.offset))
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
