#include "daemon/runtimes/node.h"

#include "daemon/runtimes/node_process.h"
#include "daemon/slice/seen_wait.h"
#include "daemon/slice/slice_function.h"
#include "lib/v8/v8_heap.h"

#define LAUNCHER_MAX_BYTES MIB
#define WAITS_MAX 100 /* answers for one sample */

/* Around the dispatch, the interpreter's frame is complete. */
#define BEFORE_DISPATCH_BYTES 12
#define AFTER_DISPATCH_BYTES 160

enum { /* below the frame pointer */
    SLOT_CONTEXT =
        8, /* or else a small number, which tells the type of a frame that is no function's */
    SLOT_CLOSURE = 16,
    SLOT_BYTECODE = 32,
    SLOT_OFFSET = 40, /* in baseline code, the feedback */
    SLOT_FEEDBACK = 48,
};

enum {
    NOTE_WAITS,
    NOTE_IS_INSIDE,     /* it has passed a frame of V8's */
    NOTE_ONLY_BUILTINS, /* so far; the registers may then be the interpreter's */
};

/* A frame, and what is known of it. */
typedef struct {
    const V8Layout *layout;
    NodeThread *thread; /* or NULL */
    const Unwind *unwind;
    const FrameStep *step;
    bool is_guess, is_builtin;
    uint64_t offset; /* of a builtin's program counter, in the file */

    bool is_function;
    const NodeObject *object; /* its code, or else its bytecode; or NULL */
    bool is_interpreted, is_webassembly;
    V8Leaf leaf;
} Visit;

/* 0 if it is not in the snapshot. */
static uint64_t word_at(const FrameStep *step, uint64_t address) {
    uint64_t word = 0;
    frame_step_read_word(step, address, &word);
    return word;
}

static uint64_t slot(const FrameStep *step, uint64_t below) {
    return word_at(step, step->registers[CFI_FP] - below);
}

/* False unless the frame is in a builtin, or in generated code. V8 may map its builtins twice. */
static bool locate(const RuntimeProcess *process, const MappedCode *code, uint64_t offset,
                   Visit *visit) {
    const CodeMapping *file = &process->file.code->mapping;
    visit->is_builtin =
        code->mapping.inode == file->inode && code->mapping.device == file->device &&
        offset >= visit->layout->builtins_start && offset < visit->layout->builtins_end;
    visit->offset = offset + !visit->step->interrupted;
    return visit->is_builtin || code->anonymous;
}

static bool find(Visit *visit, const NodeFrame *frame) {
    visit->object = NULL;
    return !visit->thread ||
           node_thread_find(visit->thread, frame, visit->unwind->time_ns, &visit->object);
}

static bool is_at_dispatch(const Visit *visit, uint64_t offset, uint64_t dispatch) {
    return visit->step->interrupted ? visit->leaf.kind == V8_LEAF_FRAMED && dispatch &&
                                          offset + BEFORE_DISPATCH_BYTES - dispatch <
                                              BEFORE_DISPATCH_BYTES + AFTER_DISPATCH_BYTES
                                    : offset == dispatch;
}

static bool examine_interpreted(Visit *visit, NodeFrame *frame) {
    visit->is_function = visit->is_interpreted = true;
    visit->object = NULL;
    frame->is_bytecode = true;
    frame->address = slot(visit->step, SLOT_BYTECODE);
    return !v8_is_pointer(frame->address) || find(visit, frame);
}

static bool find_leaf(Visit *visit, const NodeFrame *frame) {
    visit->leaf = (V8Leaf){.kind = V8_LEAF_UNKNOWN};
    return !visit->thread || node_thread_find_leaf(visit->thread, frame, visit->unwind->time_ns,
                                                   visit->object, &visit->leaf);
}

static bool examine_generated(Visit *visit, NodeFrame *frame) {
    const FrameStep *step = visit->step;
    uint64_t context = slot(step, SLOT_CONTEXT);
    bool has_type = context != 0 && context % 2 == 0;
    visit->is_webassembly = context == 2 * (uint64_t)visit->layout->fields[V8_FRAME_WASM];
    if (visit->is_webassembly || (has_type && !step->interrupted))
        return true;
    bool is_known = find(visit, frame);
    const NodeObject *code = visit->object;
    visit->is_function = code ? code->places != NULL : v8_is_pointer(context);
    if (step->interrupted && !code) {
        visit->leaf = (V8Leaf){.kind = V8_LEAF_UNKNOWN};
        if (!is_known)
            node_thread_want_leaf(visit->thread, frame->address);
    } else if (step->interrupted && code->kind == V8_BASELINE &&
               frame->address - code->start < code->mark) {
        visit->leaf = (V8Leaf){V8_LEAF_IN_MEMORY, CFI_SP, 0, sizeof(uint64_t)};
    } else if (step->interrupted) {
        is_known = find_leaf(visit, frame);
        /* A function is without a frame only near the instructions that make and remove it. */
        if (code->places && visit->leaf.kind == V8_LEAF_UNCLEAR)
            visit->leaf.kind = V8_LEAF_FRAMED;
    }
    if (is_known && code && code->kind == V8_INTERPRETER &&
        is_at_dispatch(visit, step->registers[CFI_PC] - code->start, code->mark))
        return examine_interpreted(visit, frame);
    return is_known;
}

/* False if an answer may tell more. */
static bool examine(Visit *visit) {
    const FrameStep *step = visit->step;
    NodeFrame frame = {
        .is_guess = visit->is_guess,
        .address = frame_step_address(step),
        .slots = {slot(step, SLOT_CLOSURE), slot(step, SLOT_OFFSET), slot(step, SLOT_FEEDBACK)},
    };
    visit->leaf = (V8Leaf){.kind = V8_LEAF_FRAMED};
    if (!visit->is_builtin)
        return examine_generated(visit, &frame);
    if (step->interrupted && !find_leaf(visit, &frame))
        return false;
    for (size_t i = 0; i < V8_DISPATCHES_MAX; i++)
        if (is_at_dispatch(visit, visit->offset, visit->layout->dispatches[i]))
            return examine_interpreted(visit, &frame);
    return true;
}

static bool step_without_frame(const Unwind *unwind, FrameStep *step, const V8Leaf *leaf) {
    uint64_t address = step->registers[leaf->base];
    if (leaf->kind == V8_LEAF_IN_MEMORY)
        address = word_at(step, address + (uint64_t)leaf->offset);
    address &= (UINT64_C(1) << 48) - 1; /* the rest may be a signature */
    if ((leaf->kind != V8_LEAF_IN_MEMORY && leaf->kind != V8_LEAF_IN_REGISTER) ||
        !address_space_find(unwind->space, address - 1))
        return false;
    step->registers[CFI_PC] = address;
    step->registers[CFI_SP] += (uint64_t)leaf->sp_change;
    step->interrupted = false;
    step->after_call = true;
    return true;
}

static StepResult step_by_frame(FrameStep *step) {
    StepResult result =
        step->on_chain ? STEP_CUT : frame_step_by_frame_pointer(step, 0, UINT64_MAX);
    return result == STEP_CUT ? frame_step_by_chain(step) : result;
}

/* Has the next question ask for all that the outer frames need too. Node's own C++ keeps frame
 * pointers as a rule; where it does not, the sample only waits once more. */
static void look_ahead(const RuntimeProcess *process, const Visit *first) {
    const Unwind *unwind = first->unwind;
    FrameStep step = unwind->step;
    StepResult result =
        step_without_frame(unwind, &step, &first->leaf) ? STEP_ON : step_by_frame(&step);
    for (guint n = unwind->n_frames; result == STEP_ON && n < STACK_FRAMES_MAX; n++) {
        uint64_t address = frame_step_address(&step);
        const Mapping *mapping = address_space_find(unwind->space, address);
        if (!mapping)
            return;
        Visit visit = {first->layout, first->thread, unwind, .step = &step, .is_guess = true};
        if (locate(process, mapping->code, address - mapping->start + mapping->offset, &visit))
            examine(&visit);
        result = step_by_frame(&step);
    }
}

/* A handler of a bytecode saves its offset in the frame only before it calls. Until then the offset
 * is in a register, beside the array. */
static uint32_t bytecode_offset(const Visit *visit) {
    const uint32_t *fields = visit->layout->fields;
    const uint64_t *registers = visit->step->registers;
    uint64_t first = (uint64_t)fields[V8_BYTECODE_DATA] - 1;
    uint64_t saved = (slot(visit->step, SLOT_OFFSET) >> 32) - first;
    uint64_t current = registers[fields[V8_BYTECODE_OFFSET_REGISTER]] - first;
    if (visit->unwind->notes[NOTE_ONLY_BUILTINS] && current < visit->object->mark &&
        current != saved)
        return registers[fields[V8_BYTECODE_REGISTER]] == visit->object->start
                   ? current
                   : NODE_OFFSET_UNKNOWN;
    return saved < visit->object->mark ? saved : NODE_OFFSET_UNKNOWN;
}

static void add_functions(const Visit *visit, Unwind *unwind) {
    const NodeObject *object = visit->object;
    if (object)
        node_places_add_frames(object->places,
                               visit->is_interpreted
                                   ? bytecode_offset(visit)
                                   : frame_step_address(visit->step) - object->start,
                               unwind);
    else
        unwind_add_frame(unwind,
                         open_slice_function_frame(
                             unwind->slice, slice_function_unnamed(LANGUAGE_JAVASCRIPT), 0, false));
}

/* Generated code right under a function passes for that function's, and optimized code may call
 * WebAssembly directly. */
static void add_webassembly(Unwind *unwind) {
    g_autoptr(SliceFunction) label =
        slice_function_get(&(RuntimeFunction){LANGUAGE_JAVASCRIPT, .name = "[webassembly]"});
    unwind_add_frame(unwind, open_slice_function_frame(unwind->slice, label, 0, false));
}

/* For a function whose instructions are unknown. Without a frame, it has its return address in the
 * link register, or on top of the stack with at most a saved frame pointer above it. */
static bool may_lack_frame(const Unwind *unwind) {
    const FrameStep *step = &unwind->step;
    uint64_t sp = step->registers[CFI_SP];
    return frame_step_has_link(step) ? frame_step_link_is_ambiguous(step, 0, UINT64_MAX)
                                     : address_space_find(unwind->space, word_at(step, sp)) ||
                                           word_at(step, sp) == step->registers[CFI_FP];
}

/* From this frame to the outermost one that has a record. With a part missing, it proves nothing.
 */
static bool check_stack(const Visit *visit) {
    FrameStep step = *visit->step;
    uint64_t start = MAX(step.registers[CFI_SP], step.start), end = start;
    while (!step.on_chain && frame_step_by_frame_pointer(&step, 0, UINT64_MAX) == STEP_ON)
        end = step.registers[CFI_SP];
    const uint8_t *bytes = end > start ? frame_step_bytes(&step, start, end - start) : NULL;
    return !bytes || node_thread_check_stack(visit->thread, visit->unwind->time_ns, start, bytes,
                                             end - start);
}

static bool may_wait(RuntimeProcess *process, Unwind *unwind) {
    return unwind->notes[NOTE_WAITS]++ < WAITS_MAX &&
           node_process_will_ask(process, unwind->time_ns);
}

static Claim claim(RuntimeProcess *process, Unwind *unwind, StepResult *result) {
    FrameStep *step = &unwind->step;
    Visit visit = {.layout = node_process_layout(process), .unwind = unwind, .step = step};
    if (!visit.layout)
        return may_wait(process, unwind) ? CLAIM_WAITS : CLAIM_DECLINED;
    if (!locate(process, unwind->code, unwind->offset, &visit)) {
        unwind->notes[NOTE_ONLY_BUILTINS] = false;
        return CLAIM_DECLINED;
    }
    visit.thread = node_process_thread(process, unwind->tid);
    bool is_placed = unwind->key.meter != METER_SEEN_WAIT || unwind->notes[NOTE_IS_INSIDE] ||
                     !visit.thread || check_stack(&visit);
    if (!(examine(&visit) && is_placed) && may_wait(process, unwind)) {
        look_ahead(process, &visit);
        return CLAIM_WAITS;
    }
    unwind->notes[NOTE_IS_INSIDE] = true;
    if (step->interrupted)
        unwind->notes[NOTE_ONLY_BUILTINS] = visit.is_builtin && unwind->n_frames == 0;
    if (visit.is_function)
        add_functions(&visit, unwind);
    if (visit.is_webassembly && unwind->noted && unwind->n_frames == 0)
        add_webassembly(unwind);
    if (visit.is_function || !visit.is_builtin)
        unwind->notes[NOTE_ONLY_BUILTINS] = false;
    if (step_without_frame(unwind, step, &visit.leaf)) {
        *result = STEP_ON;
    } else if (visit.is_function) {
        bool in_doubt = visit.leaf.kind != V8_LEAF_FRAMED && may_lack_frame(unwind);
        *result = step_by_frame(step);
        if (*result == STEP_ON && in_doubt)
            unwind_add_gap(unwind);
    } else if (visit.leaf.kind == V8_LEAF_FRAMED && (visit.is_builtin || visit.object)) {
        *result = step_by_frame(step);
    } else {
        return CLAIM_DECLINED;
    }
    return visit.is_function ? CLAIM_STEPPED : CLAIM_STEPPED_NATIVE;
}

/* Where V8 is in libnode, the program `node` is attached first, and has nothing. */
static bool begin(RuntimeProcess *process, G_GNUC_UNUSED Unwind *unwind, const Sample *sample) {
    if (process->next && process->next->runtime == process->runtime &&
        process->file.end - process->file.start < LAUNCHER_MAX_BYTES)
        return false;
    node_process_note_sample(process, sample->time_ns);
    return !process->is_refused;
}

const Runtime node_runtime = {
    .start = node_start,
    .stop = node_stop,
    .free = node_process_free,
    .poll = node_process_poll,
    .answered = node_process_answered,
    .begin = begin,
    .claim = claim,
};
