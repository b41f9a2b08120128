#include "daemon/stacks/unwind.h"

#include "daemon/slice/timed_offset.h"
#include "daemon/stacks/skid.h"
#include "kernel-interface/host/sysfs.h"

/* The longest chain that fits a record, or else STACK_FRAMES_MAX, and two marks. */
#define FRAMES_ROOM (UINT16_MAX / sizeof(uint64_t) + 2)

struct Unwinder {
    const UnwindParts *parts;
    const RuleFinder *finder;
    MappedCode *cut, *failed, *gap;
    size_t chain_max; /* the kernel's limit on the frames that it follows */
    Frame *frames;    /* of the sample that is being unwound */
    Frame *last;      /* the stack before it, outermost first, each with its own number as caller */
    guint n_last;
    uint64_t last_stamp;
    bool skid_spares_registers;
};

Unwinder *unwinder_new(const UnwindParts *parts, const RuleFinder *finder) {
    Unwinder *unwinder = g_new(Unwinder, 1);
    *unwinder = (Unwinder){
        .parts = parts,
        .finder = finder,
        .cut = mapped_code_new(IMAGE_LABEL, STACK_CUT),
        .failed = mapped_code_new(IMAGE_LABEL, STACK_FAILED),
        .gap = mapped_code_new(IMAGE_LABEL, STACK_GAP),
        .chain_max = (size_t)sysfs_read_number("/proc/sys/kernel/perf_event_max_stack", 127),
        .skid_spares_registers = skid_spares_registers(),
        .frames = g_new(Frame, FRAMES_ROOM),
        .last = g_new(Frame, FRAMES_ROOM),
    };
    return unwinder;
}

void unwinder_free(Unwinder *unwinder) {
    if (!unwinder)
        return;
    mapped_code_unref(unwinder->cut);
    mapped_code_unref(unwinder->failed);
    mapped_code_unref(unwinder->gap);
    g_free(unwinder->frames);
    g_free(unwinder->last);
    g_free(unwinder);
}

static void add_frame(Unwind *unwind, MappedCode *code, uint64_t offset) {
    unwind->frames[unwind->n_frames++] =
        (Frame){offset, open_slice_code_number(unwind->slice, code), 0};
}

/* A caller in anonymous memory is a frame of its process's generated code. */
static void add_native_frame(const Unwinder *unwinder, Unwind *unwind, uint64_t address) {
    MappedCode *code = unwind->code;
    uint64_t offset = unwind->offset;
    if (code->anonymous && unwind->generated) {
        code = unwind->generated;
        offset = jit_namer_mark(unwinder->parts->jit, unwind->slice, code, address, unwind->time_ns,
                                JIT_CALLER);
    } else if (move_checks_apply(unwind->generated, code)) {
        code = move_checks_stand_in(unwinder->parts->moves, unwind->slice, unwind->generated, code,
                                    &offset, unwind->time_ns);
    }
    add_frame(unwind, code, offset);
}

/* Sets the unwind's `code` and `offset`. NULL if the address is in no code that we know of. */
static const Mapping *locate(Unwinder *unwinder, Unwind *unwind, uint64_t address) {
    const Mapping *mapping = unwind->space ? address_space_find(unwind->space, address) : NULL;
    if (!mapping || mapping->code->kind == IMAGE_UNKNOWN)
        return NULL;
    MappedCode *code = mapping->code;

    /* A run of frames in one file counts once toward keeping it. */
    if (code != unwind->code && mapped_code_is_file(code)) {
        file_namer_touch(unwinder->parts->files, code, unwind->pid, unwind->slice->stamp);
        if (unwind->key.meter == METER_SEEN_WAIT)
            file_namer_discount(code);
    }
    unwind->code = code;
    unwind->offset = address - mapping->start + mapping->offset;
    return mapping;
}

void unwind_finish(Unwinder *unwinder, Unwind *unwind, StepResult result) {
    const Runtime *runtime = unwind->runtime ? unwind->runtime->runtime : NULL;
    if (runtime && runtime->finish && !unwind->runtime->is_refused)
        result = runtime->finish(unwind->runtime, unwind, result);
    if (runtime && unwind->n_frames >= STACK_FRAMES_MAX)
        result = STEP_CUT;
    if (unwind_ends_in_gap(unwind)) {
        unwind->n_frames--;
        result = result == STEP_ROOT ? STEP_FAILED : result;
    }
    if (result != STEP_ROOT)
        add_frame(unwind, result == STEP_CUT ? unwinder->cut : unwinder->failed, 0);
    /* Consecutive stacks often share outer frames, which then need no look-up in the tree. */
    guint n = unwind->n_frames;
    guint n_known = unwinder->last_stamp == unwind->slice->stamp ? unwinder->n_last : 0;
    Frame *last = unwinder->last;
    unwinder->n_last = n;
    unwinder->last_stamp = unwind->slice->stamp;
    unwind->key.caller = 0;
    for (guint depth = 0; depth < n; depth++) {
        Frame frame = unwind->frames[n - 1 - depth];
        if (depth >= n_known || last[depth].offset != frame.offset ||
            last[depth].image != frame.image) {
            n_known = 0;
            frame.caller = unwind->key.caller;
            last[depth] = (Frame){frame.offset, frame.image,
                                  stack_tree_add(unwind->slice->record->stacks, &frame)};
        }
        unwind->key.caller = last[depth].caller;
    }
    open_slice_count(unwind->slice, &unwind->key);
}

/* If the frame has no record, the frame pointer is an outer frame's, and the return address lies
 * between it and the stack pointer. So where no word there could be one, the record is its own. */
static bool may_lack_record(const Unwind *unwind, const Mapping *mapping) {
    const FrameStep *step = &unwind->step;
    if (step->on_chain || frame_step_has_link(step))
        return step->on_chain || frame_step_link_is_ambiguous(step, mapping->start, mapping->end);
    uint64_t end = step->registers[CFI_FP] - step->start;
    for (uint64_t at = step->registers[CFI_SP] - step->start; at < end; at += sizeof(uint64_t))
        if (!frame_step_read_word(step, step->start + at, &(uint64_t){0}) ||
            address_space_find(unwind->space, frame_step_word_as_call(step, at)))
            return true;
    return false;
}

/* Generated code that calls has a record, if its runtime keeps frame pointers at all; and its
 * frames are full of stale return addresses. The exception is a trampoline, which does no more than
 * align the stack, and lies between two frames in files. */
static bool may_be_trampoline(const Unwind *unwind) {
    const FrameStep *step = &unwind->step;
    uint64_t place = step->registers[CFI_SP] + sizeof(uint64_t);
    if (!unwind->calls_file || step->on_chain || place >= step->registers[CFI_FP])
        return false;
    const Mapping *caller =
        address_space_find(unwind->space, frame_step_word_as_call(step, place - step->start));
    return caller && mapped_code_is_file(caller->code);
}

static StepResult step_without_rule(Unwind *unwind, const Mapping *mapping, bool is_file) {
    FrameStep *step = &unwind->step;
    bool trusts_runtime =
        !is_file && !(unwind->generated && unwind->generated->omits_frame_pointers);
    bool in_doubt = !trusts_runtime || !step->after_call ? may_lack_record(unwind, mapping)
                                                         : may_be_trampoline(unwind);
    StepResult result =
        step->on_chain ? STEP_CUT : frame_step_by_frame_pointer(step, mapping->start, mapping->end);
    if (result == STEP_CUT)
        result = frame_step_by_chain(step);
    if (result == STEP_ON && in_doubt)
        unwind_add_gap(unwind);
    return result;
}

/* Crosses a switch of stacks, as in Go, which leaves the frame pointer on the other stack. Code
 * there always keeps frame pointers. If a function has no frame record of its own, its return
 * address is out of reach. */
static StepResult step_over_switch(Unwind *unwind, const CfiRule *rule) {
    bool in_doubt = !rule->has_record || !unwind->step.after_call;
    unwind->past_switch = true;
    StepResult result = frame_step_by_chain(&unwind->step);
    if (result == STEP_ON && in_doubt)
        unwind_add_gap(unwind);
    return result;
}

static StepResult step_by_rule(Unwind *unwind, const CfiRule *rule) {
    FrameStep *step = &unwind->step;
    if ((rule->kind == CFI_SWITCH && (step->on_chain || !frame_step_owns_record(step, rule))) ||
        (unwind->past_switch && (rule->kind == CFI_CALL || rule->kind == CFI_PUSHES)))
        return step_over_switch(unwind, rule);
    if (step->on_chain)
        return rule->kind == CFI_ROOT ? STEP_ROOT
               : rule->has_record     ? frame_step_by_chain(step)
                                      : STEP_CUT;
    StepResult result = frame_step_by_rule(step, rule);
    return result == STEP_CUT && frame_step_owns_record(step, rule) ? frame_step_by_chain(step)
                                                                    : result;
}

/* A coroutine's first function is given a return address that follows no call. Unless an unwind
 * table led there, such an address is more likely some pointer that was mistaken for a return
 * address. */
static StepResult end_at_planted(Unwind *unwind) {
    if (unwind->by_table || (!unwind->step.on_chain && unwind->step.registers[CFI_FP] == 0))
        return STEP_ROOT;
    unwind->n_frames -= unwind->step.after_call;
    return STEP_FAILED;
}

/* NULL if it is not remembered; `wanted` then says what to ask about. */
static const CfiRule *find_rule(const Unwinder *unwinder, Unwind *unwind) {
    const FrameStep *step = &unwind->step;
    unwind->wanted = unwind->offset - unwind->code->base;
    const CfiRule *rule = rule_finder_find(unwinder->finder, &unwind->code->id, unwind->wanted);
    if (!rule || rule->kind != CFI_BARE)
        return rule;
    unwind->wanted +=
        !step->interrupted + (step->after_call ? CFI_FROM_RETURN_ADDRESS : CFI_FROM_INSTRUCTION);
    return rule_finder_find(unwinder->finder, &unwind->code->id, unwind->wanted);
}

/* A rule that finds a valid caller shows that its library is still mapped. That is not so for
 * the rule of a leaf, or one that uses the frame pointer, since those would also fit other code
 * that had moved there. */
static StepResult step_and_confirm_library(Unwind *unwind, const CfiRule *rule) {
    const FrameStep *step = &unwind->step;
    uint64_t sp = step->registers[CFI_SP], fp = step->registers[CFI_FP];
    StepResult result = step_by_rule(unwind, rule);
    if (result == STEP_ON && !step->on_chain && step->registers[CFI_SP] > sp + sizeof sp &&
        step->registers[CFI_SP] != fp + 2 * sizeof fp &&
        address_space_find(unwind->space, frame_step_address(step)))
        move_checks_note_unwound(unwind->slice, &unwind->frames[unwind->n_frames - 1],
                                 unwind->time_ns);
    return result;
}

static Wait step_to_caller(Unwinder *unwinder, Unwind *unwind, const Mapping *mapping,
                           StepResult *result) {
    static const CfiRule none = {.kind = CFI_NONE};
    const MappedCode *code = unwind->code;
    if (mapped_code_is_pending(code))
        return WAITS_FOR_IMAGE;
    bool has_rules = code->kind == IMAGE_FILE || code->kind == IMAGE_VDSO;
    const CfiRule *rule = has_rules ? find_rule(unwinder, unwind) : &none;
    if (!rule && !rule_finder_gave_up(unwinder->finder, &code->id))
        return WAITS_FOR_RULE;
    if (!rule) {
        *result = STEP_CUT;
        return WAITS_FOR_NOTHING;
    }

    /* A handler returns to the very start of the trampoline, which no call precedes. */
    if ((rule->kind == CFI_SIGNAL || rule->kind == CFI_PLANTED) && unwind->n_frames > 0) {
        Frame *frame = &unwind->frames[unwind->n_frames - 1];
        frame->offset += unwind->step.after_call && frame->offset == unwind->offset;
    }
    /* Nothing says that a file which could not be read keeps frame pointers. */
    if (code->kind == IMAGE_UNVERIFIED)
        *result = STEP_FAILED;
    else if (rule->kind == CFI_CLEARED && !unwind->step.on_chain &&
             unwind->step.registers[CFI_FP] == 0)
        *result = STEP_ROOT;
    else if (rule->kind == CFI_NONE || rule->kind == CFI_CLEARED)
        *result = step_without_rule(unwind, mapping, has_rules);
    else if (rule->kind == CFI_PLANTED)
        *result = end_at_planted(unwind);
    else if (unwind->generated && unwind->step.after_call && unwind->wanted < CFI_OFFSET_LIMIT)
        *result = step_and_confirm_library(unwind, rule);
    else
        *result = step_by_rule(unwind, rule);
    unwind->calls_file = has_rules;
    unwind->by_table = rule->kind != CFI_NONE && unwind->wanted < CFI_OFFSET_LIMIT;
    return WAITS_FOR_NOTHING;
}

/* Adds the frame at that address, with any of a runtime that it stands for or runs, and steps out
 * of it. */
static Wait pass_frame(Unwinder *unwinder, Unwind *unwind, const Mapping *mapping, uint64_t address,
                       StepResult *result) {
    RuntimeProcess *process = unwind->runtime;
    const Runtime *runtime = process && !process->is_refused ? process->runtime : NULL;
    Claim claim =
        runtime && runtime->claim ? runtime->claim(process, unwind, result) : CLAIM_DECLINED;
    if (claim == CLAIM_WAITS)
        return WAITS_FOR_RUNTIME;
    if (claim == CLAIM_STEPPED_NATIVE && !unwind->noted)
        add_native_frame(unwinder, unwind, address);
    if (claim != CLAIM_DECLINED) {
        unwind->calls_file = unwind->by_table = false;
        return WAITS_FOR_NOTHING;
    }
    if (!unwind->noted)
        add_native_frame(unwinder, unwind, address);
    unwind->noted = true;
    uint64_t sp = unwind->step.on_chain ? 0 : unwind->step.registers[CFI_SP];
    Wait wait = step_to_caller(unwinder, unwind, mapping, result);
    if (wait != WAITS_FOR_NOTHING)
        return wait;
    if (runtime && runtime->passed)
        runtime->passed(process, unwind,
                        &(NativeFrame){unwind->code, unwind->offset, address, sp, *result});
    else if (!process && unwind->code->runtime)
        runtimes_meet(unwinder->parts->runtimes, unwind->pid, mapping);
    return WAITS_FOR_NOTHING;
}

/* Nothing tells whether two places in generated code are in one function. */
static Wait cross_skid(Unwinder *unwinder, Unwind *unwind, StepResult *result) {
    const Mapping *mapping = locate(unwinder, unwind, frame_step_address(&unwind->step));
    if (mapping && mapped_code_is_pending(mapping->code))
        return WAITS_FOR_IMAGE;
    if (!mapping || (mapping->code->kind != IMAGE_FILE && mapping->code->kind != IMAGE_VDSO))
        *result = STEP_FAILED;
    else if (!skid_cross(unwinder->finder, unwind, mapping, unwinder->skid_spares_registers,
                         result))
        return WAITS_FOR_RULE;
    unwind->precise_address = 0;
    return WAITS_FOR_NOTHING;
}

static Wait unwind_frames(Unwinder *unwinder, Unwind *unwind) {
    StepResult result = STEP_ON;
    Wait skid = unwind->precise_address ? cross_skid(unwinder, unwind, &result) : WAITS_FOR_NOTHING;
    if (skid != WAITS_FOR_NOTHING)
        return skid;
    const Mapping *mapping = NULL;
    while (result == STEP_ON) {
        uint64_t address = frame_step_address(&unwind->step);
        if (mapping && address - mapping->start < mapping->end - mapping->start)
            unwind->offset = address - mapping->start + mapping->offset;
        else
            mapping = locate(unwinder, unwind, address);
        if (!mapping || unwind->n_frames >= STACK_FRAMES_MAX) {
            result = mapping || (unwind->space && address_space_overflowed(unwind->space))
                         ? STEP_CUT
                         : STEP_FAILED;
            break;
        }
        Wait wait = pass_frame(unwinder, unwind, mapping, address, &result);
        if (wait != WAITS_FOR_NOTHING)
            return wait;
        unwind->noted = false;
    }
    unwind_finish(unwinder, unwind, result);
    return WAITS_FOR_NOTHING;
}

/* The chain begins with the sample's own address. Hidden addresses make one frame at most. */
static void add_kernel_frames(const Unwinder *unwinder, Unwind *unwind, const SampleStack *stack) {
    const KernelMap *kernel = unwinder->parts->kernel;
    for (size_t i = 1; i < stack->n_kernel && !kernel_map_is_restricted(kernel); i++) {
        uint64_t offset;
        MappedCode *code = kernel_map_locate(kernel, stack->kernel[i] - 1, &offset);
        if (code == kernel->dynamic)
            offset = timed_offset_make(unwind->slice, offset, unwind->time_ns, TIMED_COARSELY);
        add_frame(unwind, code, offset);
    }
}

/* A 32-bit program has only the chain, and nothing shows that each of its frames has a record. */
static void add_user_chain(Unwinder *unwinder, Unwind *unwind, const SampleStack *stack) {
    for (size_t i = unwind->noted ? 1 : 0;
         i < stack->n_user && unwind->n_frames < STACK_FRAMES_MAX &&
         locate(unwinder, unwind, stack->user[i] - (i > 0));
         i++) {
        if (i == 1)
            unwind_add_gap(unwind);
        if (unwind->n_frames < STACK_FRAMES_MAX)
            add_native_frame(unwinder, unwind, stack->user[i] - (i > 0));
    }
}

/* io_uring's workers, and a task that has given up its memory, have registers of no meaning. */
static bool has_user_frames(const SampleStack *stack, const FrameStep *step) {
    return stack->has_user_side && (!stack->registers || step->registers[CFI_PC] != 0);
}

/* Until execve returns, the registers are those of the program that it has replaced. */
static bool is_inside_exec(const Unwind *unwind, const Sample *sample) {
    return unwind->is_starting && sample->mode == MODE_KERNEL && sample->stack.registers &&
           sample->stack.n_bytes == 0 && !address_space_overflowed(unwind->space) &&
           !address_space_find(unwind->space, unwind->step.registers[CFI_PC]);
}

/* While the kernel saves or restores a thread's registers, it can give none. */
static bool lacks_user_registers(const Unwind *unwind, const Sample *sample) {
    return sample->is_of_counter && !sample->stack.has_user_side && unwind->space &&
           address_space_mappings(unwind->space)->len > 0;
}

/* Moves to where the interrupt came. False if that was in the kernel, whose stack pointer the
 * sample then has. */
static bool begin_at_interrupt(Unwind *unwind, const Sample *sample) {
    const SampleStack *stack = &sample->stack;
    if (!sample->is_precise || sample->mode != MODE_USER || !stack->registers)
        return true;
    if (stack->n_user > 0 && stack->user[0] != unwind->step.registers[CFI_PC]) {
        unwind->precise_address = unwind->step.registers[CFI_PC];
        unwind->step.registers[CFI_PC] = stack->user[0];
    }
    return stack->n_kernel == 0;
}

Wait unwind_begin(Unwinder *unwinder, Unwind *unwind, const Sample *sample) {
    const SampleStack *stack = &sample->stack;
    unwind->frames = unwinder->frames;
    unwind->gap = unwinder->gap;
    unwind->noted = sample->mode == MODE_USER;
    /* Which of the kernel's functions an address is in is not known here. */
    if (sample->is_precise && sample->mode == MODE_KERNEL && stack->n_kernel > 0 &&
        stack->kernel[0] != sample->address)
        unwind_add_gap(unwind);
    if (sample->mode == MODE_KERNEL)
        add_kernel_frames(unwinder, unwind, stack);
    if (stack->registers)
        frame_step_begin(&unwind->step, stack, sample->mode);
    else if (sample->stacks == STACKS_FRAME_POINTERS)
        add_user_chain(unwinder, unwind, stack);

    bool lacks_registers =
        lacks_user_registers(unwind, sample) || !begin_at_interrupt(unwind, sample);
    if (stack->n_kernel >= unwinder->chain_max)
        unwind_finish(unwinder, unwind, STEP_CUT);
    else if (lacks_registers || !has_user_frames(stack, &unwind->step) ||
             is_inside_exec(unwind, sample))
        unwind_finish(unwinder, unwind,
                      lacks_registers || sample->mode == MODE_USER ? STEP_FAILED : STEP_ROOT);
    else if (!stack->registers)
        unwind_finish(unwinder, unwind, STEP_FAILED);
    else
        return unwind_frames(unwinder, unwind);
    return WAITS_FOR_NOTHING;
}

void unwind_suspend(Unwind *unwind) {
    unwind->frames = g_memdup2(unwind->frames, unwind->n_frames * sizeof(Frame));
}

Wait unwind_resume(Unwinder *unwinder, Unwind *unwind) {
    g_autofree Frame *own = unwind->frames;
    unwind->frames =
        own ? memcpy(unwinder->frames, own, unwind->n_frames * sizeof *own) : unwinder->frames;
    return unwind_frames(unwinder, unwind);
}
