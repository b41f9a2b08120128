#include "daemon/stacks/climb.h"

#include "daemon/stacks/rules.h"
#include "kernel-interface/sysfs.h"

#define LOOK_AHEAD_BYTES RULES_PREFETCH_MAX_BYTES
/* The longest chain that fits a record, or else STACK_FRAMES_MAX, and two marks. */
#define FRAMES_ROOM (UINT16_MAX / sizeof(uint64_t) + 2)

struct Climber {
    const StackerParts *parts;
    const RuleFinder *finder;
    Source *cut, *failed, *gap;
    size_t chain_max; /* the kernel's limit on the frames that it follows */
    Frame *frames;    /* for the sample in hand */
    Frame *last;      /* the stack before it, outermost first, each with its own number as caller */
    guint n_last;
    uint64_t last_stamp;
};

Climber *climber_new(const StackerParts *parts, const RuleFinder *finder) {
    Climber *climber = g_new(Climber, 1);
    *climber = (Climber){
        .parts = parts,
        .finder = finder,
        .cut = source_new(IMAGE_LABEL, STACK_CUT),
        .failed = source_new(IMAGE_LABEL, STACK_FAILED),
        .gap = source_new(IMAGE_LABEL, STACK_GAP),
        .chain_max = (size_t)sysfs_read_number("/proc/sys/kernel/perf_event_max_stack", 127),
        .frames = g_new(Frame, FRAMES_ROOM),
        .last = g_new(Frame, FRAMES_ROOM),
    };
    return climber;
}

void climber_free(Climber *climber) {
    if (!climber)
        return;
    source_unref(climber->cut);
    source_unref(climber->failed);
    source_unref(climber->gap);
    g_free(climber->frames);
    g_free(climber->last);
    g_free(climber);
}

static void add_frame(Climb *climb, Source *source, uint64_t offset) {
    climb->frames[climb->n_frames++] =
        (Frame){offset, tally_source_number(climb->tally, source), 0};
}

static void add_user_frame(const Climber *climber, Climb *climb) {
    Source *source = climb->source;
    uint64_t offset = climb->offset;
    if (move_checks_apply(climb->generated, source))
        source = move_checks_stand_in(climber->parts->moves, climb->tally, climb->generated, source,
                                      &offset, climb->time_ns);
    add_frame(climb, source, offset);
}

/* Sets the climb's source and offset. NULL if the address is in no code that we know of. */
static const Mapping *locate(Climber *climber, Climb *climb, uint64_t address) {
    const Mapping *mapping = climb->space ? address_space_find(climb->space, address) : NULL;
    if (!mapping || mapping->source->kind == IMAGE_UNKNOWN)
        return NULL;
    Source *source = mapping->source;
    if (source->anonymous && climb->generated) {
        climb->source = climb->generated;
        climb->offset = jit_namer_mark(climber->parts->jit, climb->tally, climb->source, address,
                                       climb->time_ns, JIT_CALLER);
        return mapping;
    }
    /* A run of frames in one file counts once toward keeping it. */
    if (source != climb->source && source_is_file(source))
        file_namer_touch(climber->parts->files, source, climb->pid, climb->tally->stamp);
    climb->source = source;
    climb->offset = address - mapping->start + mapping->offset;
    return mapping;
}

static bool ends_in_gap(const Climb *climb) {
    return climb->after_gap && climb->after_gap == climb->n_frames;
}

void climb_finish(Climber *climber, Climb *climb, WalkResult result) {
    if (ends_in_gap(climb)) {
        climb->n_frames--;
        result = result == WALK_ROOT ? WALK_FAILED : result;
    }
    if (result != WALK_ROOT)
        add_frame(climb, result == WALK_CUT ? climber->cut : climber->failed, 0);
    /* Stacks in a row share their outer frames, which spares those the tree's table. */
    guint n = climb->n_frames;
    guint n_known = climber->last_stamp == climb->tally->stamp ? climber->n_last : 0;
    Frame *last = climber->last;
    climber->n_last = n;
    climber->last_stamp = climb->tally->stamp;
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

static void add_gap(const Climber *climber, Climb *climb) {
    add_frame(climb, climber->gap, 0);
    climb->after_gap = climb->n_frames;
}

/* If the frame has no record, the frame pointer is an outer frame's, and the return address lies
 * between it and the stack pointer. So where no word there could be one, the record is its own. */
static bool may_lack_record(const Climb *climb, const Mapping *mapping) {
    const Walk *walk = &climb->walk;
    if (walk->on_chain || walk_has_link(walk))
        return walk->on_chain || walk_link_is_ambiguous(walk, mapping->start, mapping->end);
    uint64_t end = walk->registers[CFI_FP] - walk->start;
    for (uint64_t at = walk->registers[CFI_SP] - walk->start; at < end; at += sizeof(uint64_t))
        if (at >= walk->size || address_space_find(climb->space, walk_word_as_call(walk, at)))
            return true;
    return false;
}

/* Generated code that calls has a record, if its runtime keeps frame pointers at all; and its
 * frames are full of stale return addresses. The exception is a trampoline, which does no more than
 * align the stack, and lies between two frames in files. */
static bool may_be_trampoline(const Climb *climb) {
    const Walk *walk = &climb->walk;
    uint64_t place = walk->registers[CFI_SP] + sizeof(uint64_t);
    if (!climb->calls_file || walk->on_chain || place >= walk->registers[CFI_FP])
        return false;
    const Mapping *caller =
        address_space_find(climb->space, walk_word_as_call(walk, place - walk->start));
    return caller && source_is_file(caller->source);
}

static WalkResult step_without_rule(const Climber *climber, Climb *climb, const Mapping *mapping,
                                    bool is_file) {
    Walk *walk = &climb->walk;
    bool in_doubt =
        is_file || !walk->after_call ? may_lack_record(climb, mapping) : may_be_trampoline(climb);
    WalkResult result =
        walk->on_chain ? WALK_CUT : walk_by_frame_pointer(walk, mapping->start, mapping->end);
    if (result == WALK_CUT)
        result = walk_by_chain(walk);
    if (result == WALK_ON && in_doubt)
        add_gap(climber, climb);
    return result;
}

/* Go's runtime leaves the frame pointer on the goroutine's stack, and Go's code always keeps it. A
 * function there that has no record of its own has its return address out of reach. */
static WalkResult step_over_switch(const Climber *climber, Climb *climb, const CfiRule *rule) {
    bool in_doubt = !rule->has_record || !climb->walk.after_call;
    climb->in_goroutine = true;
    WalkResult result = walk_by_chain(&climb->walk);
    if (result == WALK_ON && in_doubt)
        add_gap(climber, climb);
    return result;
}

static WalkResult step_by_rule(const Climber *climber, Climb *climb, const CfiRule *rule) {
    Walk *walk = &climb->walk;
    if ((rule->kind == CFI_SWITCH && (walk->on_chain || !walk_owns_record(walk, rule))) ||
        (climb->in_goroutine && (rule->kind == CFI_CALL || rule->kind == CFI_PUSHES)))
        return step_over_switch(climber, climb, rule);
    if (walk->on_chain)
        return rule->kind == CFI_ROOT ? WALK_ROOT
               : rule->has_record     ? walk_by_chain(walk)
                                      : WALK_CUT;
    WalkResult result = walk_by_rule(walk, rule);
    return result == WALK_CUT && walk_owns_record(walk, rule) ? walk_by_chain(walk) : result;
}

/* A coroutine's first function is made to return somewhere. But without a table's word for it, an
 * address that no call leads to is more likely a pointer that was taken for a return address. */
static WalkResult end_at_planted(Climb *climb) {
    if (climb->by_table || (!climb->walk.on_chain && climb->walk.registers[CFI_FP] == 0))
        return WALK_ROOT;
    climb->n_frames -= climb->walk.after_call;
    return WALK_FAILED;
}

/* NULL if it is not remembered; `wanted` then says what to ask about. */
static const CfiRule *find_rule(const Climber *climber, Climb *climb) {
    const Walk *walk = &climb->walk;
    climb->wanted = climb->offset - climb->source->base;
    const CfiRule *rule = rule_finder_find(climber->finder, &climb->source->id, climb->wanted);
    if (!rule || rule->kind != CFI_BARE)
        return rule;
    climb->wanted +=
        !walk->interrupted + (walk->after_call ? CFI_FROM_RETURN_ADDRESS : CFI_FROM_INSTRUCTION);
    return rule_finder_find(climber->finder, &climb->source->id, climb->wanted);
}

/* A rule that leads on from a call shows that its library is still there. Code that had moved there
 * would get by on a leaf's rule, or on one that goes by the frame pointer, so those show nothing.
 */
static WalkResult step_and_vouch(const Climber *climber, Climb *climb, const CfiRule *rule) {
    const Walk *walk = &climb->walk;
    uint64_t sp = walk->registers[CFI_SP], fp = walk->registers[CFI_FP];
    WalkResult result = step_by_rule(climber, climb, rule);
    if (result == WALK_ON && !walk->on_chain && walk->registers[CFI_SP] > sp + sizeof sp &&
        walk->registers[CFI_SP] != fp + 2 * sizeof fp &&
        address_space_find(climb->space, walk_address(walk)))
        move_checks_note_unwound(climb->tally, &climb->frames[climb->n_frames - 1], climb->time_ns);
    return result;
}

static Wait step(Climber *climber, Climb *climb, const Mapping *mapping, WalkResult *result) {
    static const CfiRule none = {.kind = CFI_NONE};
    const Source *source = climb->source;
    if (source_is_pending(source))
        return WAITS_FOR_SOURCE;
    bool has_rules = source->kind == IMAGE_FILE || source->kind == IMAGE_VDSO;
    const CfiRule *rule = has_rules ? find_rule(climber, climb) : &none;
    if (!rule && !rule_finder_gave_up(climber->finder, &source->id))
        return WAITS_FOR_RULE;
    if (!rule) {
        *result = WALK_CUT;
        return WAITS_FOR_NOTHING;
    }

    /* A handler returns to the very start of the trampoline, which no call precedes. */
    if ((rule->kind == CFI_SIGNAL || rule->kind == CFI_PLANTED) && climb->n_frames > 0) {
        Frame *frame = &climb->frames[climb->n_frames - 1];
        frame->offset += climb->walk.after_call && frame->offset == climb->offset;
    }
    /* Nothing says that a file which could not be read keeps frame pointers. */
    if (source->kind == IMAGE_UNVERIFIED)
        *result = WALK_FAILED;
    else if (rule->kind == CFI_CLEARED && !climb->walk.on_chain &&
             climb->walk.registers[CFI_FP] == 0)
        *result = WALK_ROOT;
    else if (rule->kind == CFI_NONE || rule->kind == CFI_CLEARED)
        *result = step_without_rule(climber, climb, mapping, has_rules);
    else if (rule->kind == CFI_PLANTED)
        *result = end_at_planted(climb);
    else if (climb->generated && climb->walk.after_call && climb->wanted < CFI_OFFSET_LIMIT)
        *result = step_and_vouch(climber, climb, rule);
    else
        *result = step_by_rule(climber, climb, rule);
    climb->calls_file = has_rules;
    climb->by_table = rule->kind != CFI_NONE && climb->wanted < CFI_OFFSET_LIMIT;
    return WAITS_FOR_NOTHING;
}

/* Each frame needs its rule before the next is known, and both the stack and the table are cold.
 * `*seen` is how much of the snapshot has been looked through for addresses in this mapping. */
static void look_ahead(const Climber *climber, const Walk *walk, const Mapping *mapping,
                       uint64_t *seen) {
    uint64_t at = walk->registers[CFI_SP] - walk->start;
    if (at >= walk->size || at + LOOK_AHEAD_BYTES / 2 <= *seen)
        return;
    uint64_t from = MAX(at, *seen);
    *seen = MIN(at + LOOK_AHEAD_BYTES, walk->size);
    for (uint64_t line = *seen; line < MIN(*seen + LOOK_AHEAD_BYTES, walk->size); line += 64)
        __builtin_prefetch(walk->bytes + line);
    if (from < *seen)
        rule_finder_prefetch(climber->finder, mapping, walk->bytes + from, *seen - from);
}

static Wait ascend(Climber *climber, Climb *climb) {
    WalkResult result = WALK_ON;
    const Mapping *mapping = NULL;
    uint64_t seen = 0;
    while (result == WALK_ON) {
        uint64_t address = walk_address(&climb->walk);
        if (mapping && address - mapping->start < mapping->end - mapping->start &&
            climb->source == mapping->source) {
            climb->offset = address - mapping->start + mapping->offset;
        } else {
            mapping = locate(climber, climb, address);
            seen = 0;
        }
        if (!mapping || climb->n_frames >= STACK_FRAMES_MAX) {
            result = mapping || (climb->space && address_space_overflowed(climb->space))
                         ? WALK_CUT
                         : WALK_FAILED;
            break;
        }
        if (!climb->noted)
            add_user_frame(climber, climb);
        climb->noted = true;
        look_ahead(climber, &climb->walk, mapping, &seen);
        Wait wait = step(climber, climb, mapping, &result);
        if (wait != WAITS_FOR_NOTHING)
            return wait;
        climb->noted = false;
    }
    climb_finish(climber, climb, result);
    return WAITS_FOR_NOTHING;
}

/* The chain begins with the sample's own address. Hidden addresses make one frame at most. */
static void add_kernel_frames(const Climber *climber, Climb *climb, const SampleStack *stack) {
    const KernelMap *kernel = climber->parts->kernel;
    for (size_t i = 1; i < stack->n_kernel && !kernel_map_is_restricted(kernel); i++) {
        uint64_t offset;
        Source *source = kernel_map_locate(kernel, stack->kernel[i] - 1, &offset);
        if (source == kernel->dynamic)
            offset = timed_offset_make(climb->tally, offset, climb->time_ns, TIMED_COARSELY);
        add_frame(climb, source, offset);
    }
}

/* A 32-bit program has only the chain, and nothing shows that each of its frames has a record. */
static void add_user_chain(Climber *climber, Climb *climb, const SampleStack *stack) {
    for (size_t i = climb->noted ? 1 : 0; i < stack->n_user && climb->n_frames < STACK_FRAMES_MAX &&
                                          locate(climber, climb, stack->user[i] - (i > 0));
         i++) {
        if (i == 1)
            add_gap(climber, climb);
        add_user_frame(climber, climb);
    }
}

/* io_uring's workers, and a task that has given up its memory, have registers of no meaning. */
static bool has_user_frames(const SampleStack *stack, const Walk *walk) {
    return stack->has_user_side && (!stack->registers || walk->registers[CFI_PC] != 0);
}

Wait climb_begin(Climber *climber, Climb *climb, const Sample *sample) {
    const SampleStack *stack = &sample->stack;
    climb->frames = climber->frames;
    climb->noted = sample->mode == MODE_USER;
    if (sample->mode == MODE_KERNEL)
        add_kernel_frames(climber, climb, stack);
    if (stack->registers)
        walk_begin(&climb->walk, stack, sample->mode);
    else if (sample->stacks == STACKS_FRAME_POINTERS)
        add_user_chain(climber, climb, stack);

    if (stack->n_kernel >= climber->chain_max)
        climb_finish(climber, climb, WALK_CUT);
    else if (!has_user_frames(stack, &climb->walk))
        climb_finish(climber, climb, sample->mode == MODE_USER ? WALK_FAILED : WALK_ROOT);
    else if (!stack->registers)
        climb_finish(climber, climb, WALK_FAILED);
    else
        return ascend(climber, climb);
    return WAITS_FOR_NOTHING;
}

void climb_put_aside(Climb *climb) {
    climb->frames = g_memdup2(climb->frames, climb->n_frames * sizeof(Frame));
}

Wait climb_resume(Climber *climber, Climb *climb) {
    g_autofree Frame *own = climb->frames;
    climb->frames =
        own ? memcpy(climber->frames, own, climb->n_frames * sizeof *own) : climber->frames;
    return ascend(climber, climb);
}
