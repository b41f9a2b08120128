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
    GArray *frames; /* Frame, innermost first, with the numbers of sources for images */

    Walk walk;
    bool noted;     /* the walk's present frame is in `frames`, or is the sample's own */
    Source *source; /* of that frame */
    uint64_t offset;
    uint8_t *bytes; /* once it waits */
    Wait wait;
    int64_t since_us;
    unsigned n_asked; /* the batches of rules that it has waited for */
} Climb;

struct Stacker {
    StackerParts parts;
    RuleFinder *finder;
    Source *cut, *failed;
    size_t chain_max; /* the kernel's limit on the frames that it follows */
    GArray *frames;   /* for the sample in hand */
    GArray *last; /* the stack before it, outermost first: Frame, with its own number as caller */
    uint64_t last_stamp;
    unsigned n_ahead; /* stacks that have asked ahead in this batch */
    GQueue waiting;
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
        .frames = g_array_new(FALSE, FALSE, sizeof(Frame)),
        .last = g_array_new(FALSE, FALSE, sizeof(Frame)),
        .waiting_bytes_max = STACK_QUEUE_BYTES + STACK_QUEUE_BYTES_PER_CPU * (size_t)get_nprocs(),
    };
    return stacker;
}

static size_t climb_bytes(const Climb *climb) {
    return sizeof *climb + climb->walk.size + 1024;
}

static void climb_free(void *data) {
    Climb *climb = data;
    climb->tally->n_waiting--;
    address_space_unref(climb->space);
    source_unref(climb->generated);
    g_array_unref(climb->frames);
    g_free(climb->bytes);
    g_free(climb);
}

void stacker_free(Stacker *stacker) {
    if (!stacker)
        return;
    g_queue_clear_full(&stacker->waiting, climb_free);
    rule_finder_free(stacker->finder);
    source_unref(stacker->cut);
    source_unref(stacker->failed);
    g_array_unref(stacker->frames);
    g_array_unref(stacker->last);
    g_free(stacker);
}

static void add_frame(Climb *climb, Source *source, uint64_t offset) {
    Frame frame = {offset, tally_source_number(climb->tally, source), 0};
    g_array_append_val(climb->frames, frame);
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
    guint n = climb->frames->len;
    guint n_known = stacker->last_stamp == climb->tally->stamp ? stacker->last->len : 0;
    Frame *last = (void *)g_array_set_size(stacker->last, n)->data;
    stacker->last_stamp = climb->tally->stamp;
    climb->key.caller = 0;
    for (guint depth = 0; depth < n; depth++) {
        Frame frame = g_array_index(climb->frames, Frame, n - 1 - depth);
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
    if (rule && rule->kind == CFI_SIGNAL && climb->frames->len > 0) {
        Frame *frame = &g_array_index(climb->frames, Frame, climb->frames->len - 1);
        frame->offset += frame->offset == climb->offset;
    }
    return WAITS_FOR_NOTHING;
}

/* Counts the sample, unless it has to wait. */
static Wait ascend(Stacker *stacker, Climb *climb) {
    WalkResult result = WALK_ON;
    while (result == WALK_ON) {
        const Mapping *mapping = locate(stacker, climb, walk_address(&climb->walk));
        if (!mapping || climb->frames->len >= STACK_FRAMES_MAX) {
            result = mapping || (climb->space && address_space_overflowed(climb->space))
                         ? WALK_CUT
                         : WALK_FAILED;
            break;
        }
        if (!climb->noted)
            add_frame(climb, climb->source, climb->offset);
        climb->noted = true;
        Wait wait = step(stacker, climb, mapping, &result);
        if (wait != WAITS_FOR_NOTHING)
            return wait;
        climb->noted = false;
    }
    finish(stacker, climb, result);
    return WAITS_FOR_NOTHING;
}

static void park(Stacker *stacker, Climb *climb) {
    if (stacker->waiting_bytes + climb_bytes(climb) > stacker->waiting_bytes_max) {
        finish(stacker, climb, WALK_CUT);
        return;
    }
    Climb *own = g_memdup2(climb, sizeof *climb);
    own->bytes = walk_detach(&own->walk);
    own->frames = g_array_copy(climb->frames);
    own->space = address_space_fork(climb->space);
    own->generated = climb->generated ? source_ref(climb->generated) : NULL;
    own->since_us = g_get_monotonic_time();
    own->tally->n_waiting++;
    stacker->waiting_bytes += climb_bytes(own);
    g_queue_push_tail(&stacker->waiting, own);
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

void stacker_count(Stacker *stacker, Tally *tally, const RecordCount *key, const Sample *sample,
                   const Process *process) {
    const SampleStack *stack = &sample->stack;
    Climb climb = {
        .tally = tally,
        .key = *key,
        .time_ns = sample->time_ns,
        .pid = sample->pid,
        .space = process ? process->space : NULL,
        .generated = process ? process->generated : NULL,
        .frames = g_array_set_size(stacker->frames, 0),
        .noted = sample->mode == MODE_USER,
        .source = tally->sources->pdata[key->image],
    };
    if (sample->mode == MODE_KERNEL)
        add_kernel_frames(stacker, &climb, stack);
    if (stack->registers)
        walk_begin(&climb.walk, stack, sample->mode);

    if (sample->stacks == STACKS_FRAME_POINTERS)
        finish(stacker, &climb, add_user_chain(stacker, &climb, stack));
    else if (stack->n_kernel >= stacker->chain_max)
        finish(stacker, &climb, WALK_CUT);
    else if (!has_user_frames(stack, &climb.walk))
        finish(stacker, &climb, sample->mode == MODE_USER ? WALK_FAILED : WALK_ROOT);
    else if (!stack->registers)
        finish(stacker, &climb, WALK_FAILED);
    else if (ascend(stacker, &climb) != WAITS_FOR_NOTHING)
        park(stacker, &climb);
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

static void want_rules(Stacker *stacker, Climb *climb) {
    if (!rule_finder_has_room(stacker->finder))
        return;
    rule_finder_want(stacker->finder, &climb->source->id, climb->offset);
    if (++climb->n_asked % 4 == 0 && stacker->n_ahead++ < AHEAD_PER_BATCH)
        want_ahead(stacker, climb);
}

/* Returns whether any waits for a source that has not been asked about yet. */
static bool resume_all(Stacker *stacker) {
    int64_t now_us = g_get_monotonic_time();
    bool unasked = false;
    for (GList *link = stacker->waiting.head, *next; link; link = next) {
        next = link->next;
        Climb *climb = link->data;
        Wait wait = climb->wait = ascend(stacker, climb);
        if (wait != WAITS_FOR_NOTHING && now_us < climb->since_us + STACK_WAIT_US) {
            unasked |= wait == WAITS_FOR_SOURCE && climb->source->state == SOURCE_UNCHECKED;
            continue;
        }
        if (wait != WAITS_FOR_NOTHING)
            finish(stacker, climb, WALK_CUT);
        stacker->waiting_bytes -= climb_bytes(climb);
        climb_free(climb);
        g_queue_delete_link(&stacker->waiting, link);
    }
    return unasked;
}

static bool should_ask(const Stacker *stacker) {
    const Climb *oldest = stacker->waiting.head ? stacker->waiting.head->data : NULL;
    return oldest && (oldest->tally->closed || stacker->waiting_bytes > GATHER_BYTES ||
                      g_get_monotonic_time() - oldest->since_us > GATHER_US);
}

void stacker_resume(Stacker *stacker) {
    file_namer_flush(stacker->parts.files);
    for (bool again = stacker->waiting.length > 0; again;) {
        again = resume_all(stacker);
        file_namer_flush(stacker->parts.files);
    }
    if (!should_ask(stacker) || !rule_finder_has_room(stacker->finder))
        return;
    stacker->n_ahead = 0;
    for (GList *link = stacker->waiting.head; link; link = link->next)
        if (((Climb *)link->data)->wait == WAITS_FOR_RULE)
            want_rules(stacker, link->data);
    rule_finder_ask(stacker->finder);
}
