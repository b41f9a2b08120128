/* Walks the frames of a thread of CPython. lib/interpreters/python_layout.h has the offsets.
 *
 * A thread's state is found in the interpreters' own lists, by its pthread_t, so it does not matter
 * which thread holds the GIL. A thread has a state in each sub-interpreter that it has entered. */
#pragma once

#include "kernel-interface/bpf/programs/remembered_frames.h"
#include "lib/interpreters/python_layout.h"

#ifdef __bpf__
#include "kernel-interface/bpf/programs/program_name.h"
#define PYTHON_IS_EMBEDDED(walker) \
    (!program_is_interpreter(((const Thread *)(walker)->thread)->task))
#else
#define PYTHON_IS_EMBEDDED(walker) false
#endif

#define PYTHON_SEARCH_STEPS_MAX 4096
#define PYTHON_STATES_MAX 4
/* A pthread_t is the thread pointer, or on arm64 lies just below it. */
#define PTHREAD_BYTES_MAX 4096
#define PYTHON_NEAR_STACK_BYTES (64 * 1024)
#define PYTHON_OWNED_BY_C_STACK 3 /* or more */
#define PYTHON_REFERENCE_TAGS 3UL

/* A thread's state begins so in every version. */
typedef struct {
    uint64_t previous, next, interpreter;
} PythonThreadLinks;

typedef struct {
    uint64_t interpreter, state; /* where the search is */
    uint64_t has_subinterpreters;
    uint64_t n_states, states[PYTHON_STATES_MAX];

    uint64_t frame, cframe;
    uint32_t first_item, run_item; /* of this state, and of the present run */
    uint32_t has_failed;
    /* Addresses are proof for as long as one walk lasts. */
    uint64_t last_code, last_function, last_copies;
    uint64_t process_key, code_key; /* for remembered_frames.h; 0 if there is none */

    /* Each has room for a word at any offset. */
    uint64_t frame_copy[PYTHON_OBJECT_BYTES / 8 + 1], code_copy[PYTHON_OBJECT_BYTES / 8 + 1];
} PythonWalk;

_Static_assert(sizeof(PythonWalk) <= sizeof((WalkMemory *)0)->own, "it must fit");

#define PYTHON_WALK(walker) ((PythonWalk *)(walker)->memory->own)
#define PYTHON_LAYOUT(walker) ((const PythonLayout *)(walker)->build->layout)
#define PYTHON_FIELD(type, copy, offset) \
    (*(const type *)((const uint8_t *)(copy) + ((offset) & (PYTHON_OBJECT_BYTES - sizeof(type)))))

WALK_INLINE bool python_copy(Walker *walker, uint64_t *copy, uint64_t size, uint64_t address) {
    WALK_OPAQUE(size);
    return size <= PYTHON_OBJECT_BYTES && walk_read(walker, copy, size, address);
}

/* Whether that state is the thread's, and is running Python. */
static __attribute__((noinline)) bool python_state_is_own(Walker *walker, uint64_t state) {
    const PythonLayout *layout = PYTHON_LAYOUT(walker);
    const WalkMemory *memory = walker->memory;
    uint64_t pointer = memory->thread_pointer;
    bool has_id =
        pointer ? pointer - walk_read_word(walker, state + layout->thread_id) < PTHREAD_BYTES_MAX
                : memory->is_only_thread;
    /* In 3.11 and 3.12 a thread borrows a sub-interpreter's state, whoever made that. */
    bool may_borrow = layout->cframe_previous && PYTHON_WALK(walker)->has_subinterpreters;
    if (!has_id && !may_borrow)
        return false;
    uint64_t top = walk_read_word(walker, state + layout->thread_frame);
    if (!layout->cframe_previous)
        return top != 0;
    /* The C libraries put the thread pointer above the stack of any thread but the first. */
    bool is_on_stack = top >= memory->sp && (pointer < memory->sp || top < pointer);
    return is_on_stack && (has_id || top - memory->sp < PYTHON_NEAR_STACK_BYTES) &&
           walk_read_word(walker, top + layout->cframe_previous) != 0;
}

static long python_search_step(uint32_t step, Walker *walker) {
    (void)step;
    const PythonLayout *layout = PYTHON_LAYOUT(walker);
    PythonWalk *walk = PYTHON_WALK(walker);
    if (!walk->state) {
        walk->interpreter = walk_read_word(walker, walk->interpreter + layout->interpreter_next);
        if (!walk->interpreter)
            return WALK_STOP;
        walk->state = walk_read_word(walker, walk->interpreter + layout->interpreter_threads);
        return WALK_ON;
    }
    PythonThreadLinks links;
    uint64_t state = walk->state;
    if (!walk_read(walker, &links, sizeof links, state) || links.interpreter != walk->interpreter)
        return WALK_STOP;
    walk->state = links.next;
    if (!python_state_is_own(walker, state))
        return WALK_ON;
    walk->states[walk->n_states++ % PYTHON_STATES_MAX] = state;
    return walk->has_subinterpreters && walk->n_states < PYTHON_STATES_MAX ? WALK_ON : WALK_STOP;
}

/* A state that has been freed is in no list, whatever its memory still holds. */
WALK_INLINE bool python_state_is_listed(Walker *walker, uint64_t state) {
    const PythonWalk *walk = PYTHON_WALK(walker);
    PythonThreadLinks links;
    return state == walk->state ||
           (walk_read(walker, &links, sizeof links, state) &&
            links.interpreter == walk->interpreter &&
            walk_read_word(walker, links.previous + sizeof links.previous) == state);
}

WALK_INLINE void python_find_states(Walker *walker) {
    const PythonLayout *layout = PYTHON_LAYOUT(walker);
    WalkMemory *memory = walker->memory;
    PythonWalk *walk = PYTHON_WALK(walker);
    walk->n_states = 0;
    walk->interpreter = walk_read_word(walker, memory->header.bias + layout->interpreters_address);
    if (!walk->interpreter)
        return;
    walk->has_subinterpreters =
        walk_read_word(walker, walk->interpreter + layout->interpreter_next);
    walk->state = walk_read_word(walker, walk->interpreter + layout->interpreter_threads);
    uint64_t *hint = &memory->thread_hints[memory->tid % THREAD_HINTS];
    if (*hint && !walk->has_subinterpreters && python_state_is_listed(walker, *hint) &&
        python_state_is_own(walker, *hint)) {
        walk->states[walk->n_states++ % PYTHON_STATES_MAX] = *hint;
        return;
    }
    WALK_LOOP(PYTHON_SEARCH_STEPS_MAX, python_search_step, walker);
    if (walk->n_states > 0)
        *hint = walk->states[0];
}

static __attribute__((noinline)) bool python_add_string(Walker *walker, uint64_t string) {
    const PythonLayout *layout = PYTHON_LAYOUT(walker);
    struct {
        uint64_t length, hash;
        uint32_t state;
    } __attribute__((packed, aligned(8))) header;
    if (!walk_read(walker, &header, __builtin_offsetof(__typeof__(header), state) + 4,
                   string + layout->object_type + sizeof(uint64_t)))
        return false;
    uint32_t bits = header.state >> (layout->string_kind_bit & 31);
    uint32_t character_bytes = bits & 7, is_compact = bits & 8, is_ascii = bits & 16;
    uint64_t data = string + (is_compact && is_ascii ? layout->ascii_data : layout->compact_data);
    if (!is_compact)
        data = walk_read_word(walker, data);
    return function_add_part(walker, data, header.length * character_bytes, character_bytes);
}

/* A version is never given twice, so with it an address is proof, and the content need not be read.
 */
WALK_INLINE bool python_recall_code(Walker *walker, uint64_t code, uint32_t version) {
    PythonWalk *walk = PYTHON_WALK(walker);
    if (!version || !walk->process_key)
        return false;
    uint32_t position;
    walk->code_key = walk_mix(walk_mix(walk->process_key, code), version);
    walk->last_function = recall_frame(walker, walk->code_key, &position);
    walk->last_code = walk->last_function ? code : 0;
    return walk->last_function != 0;
}

/* Sets what the walk knows of the last code object. False if its frames are not to be shown. */
WALK_INLINE bool python_read_code(Walker *walker, uint64_t code) {
    const PythonLayout *layout = PYTHON_LAYOUT(walker);
    PythonWalk *walk = PYTHON_WALK(walker);
    uint64_t *copy = walk->code_copy;
    walk->last_code = walk->last_function = walk->code_key = 0;
    /* A frame begins with its function, which loses its version if it is given other code. */
    if (layout->function_version && walk->process_key &&
        python_recall_code(walker, code,
                           walk_read_word(walker, walk->frame_copy[0] + layout->function_version)))
        return true;
    if (!python_copy(walker, copy, layout->code_bytes, code) ||
        PYTHON_FIELD(uint64_t, copy, layout->object_type) !=
            walker->memory->header.bias + layout->code_type_address)
        return true;
    uint64_t name = PYTHON_FIELD(uint64_t, copy, layout->code_name);
    uint64_t file = PYTHON_FIELD(uint64_t, copy, layout->code_file);
    uint32_t first_line = PYTHON_FIELD(uint32_t, copy, layout->code_first_line);
    /* From 3.13, a frame of such made-up code lies below a call of __init__. */
    if (name == file && first_line == 0)
        return false;
    walk->last_copies = PYTHON_FIELD(uint64_t, copy, layout->code_copies);
    if (layout->code_version &&
        python_recall_code(walker, code, PYTHON_FIELD(uint32_t, copy, layout->code_version)))
        return true;
    walk->last_code = code;

    function_begin(walker, first_line);
    walker->memory->definition.numbers[0] = layout->minor_version;
    if (!python_add_string(walker, name) || !python_add_string(walker, file))
        return true;
    /* A bytes object has its length, its hash, and then the bytes. */
    uint64_t length =
        PYTHON_FIELD(uint64_t, copy, layout->code_line_table) + layout->object_type + 8;
    uint64_t size;
    if (!walk_read(walker, &size, sizeof size, length) ||
        !function_add_part(walker, length + 2 * sizeof size, size, 0)) {
        /* The function keeps its name, and has no lines. */
        DefinitionHeader *definition = &walker->memory->definition;
        walker->memory->parts_size -= (definition->parts[PYTHON_PART_LINE_TABLE].size + 7) & ~7;
        definition->parts[PYTHON_PART_LINE_TABLE] = (DefinitionPart){.is_cut = true};
        definition->n_parts = PYTHON_PART_LINE_TABLE + 1;
        walk->code_key = 0;
    }
    walk->last_function = function_end(walker);
    if (walk->code_key)
        remember_frame(walk->code_key, walk->last_function, 0);
    return true;
}

WALK_INLINE uint32_t python_position(Walker *walker) {
    const PythonLayout *layout = PYTHON_LAYOUT(walker);
    const PythonWalk *walk = PYTHON_WALK(walker);
    const uint64_t *frame = walk->frame_copy;
    if (layout->minor_version <= 10)
        return PYTHON_FIELD(uint32_t, frame, layout->frame_position)
               << (layout->minor_version == 10);
    uint64_t bytecode = walk->last_code + layout->code_bytecode;
    if (layout->code_copies) {
        uint64_t index = PYTHON_FIELD(uint32_t, frame, layout->frame_copy_index);
        bytecode = walk_read_word(walker, walk->last_copies + (index + 1) * sizeof bytecode);
    }
    uint64_t position = PYTHON_FIELD(uint64_t, frame, layout->frame_position) - bytecode;
    /* Before 3.13, a frame that has not begun is at the instruction before the first. */
    return position + 2 < PYTHON_POSITION_UNKNOWN ? position : PYTHON_POSITION_UNKNOWN;
}

/* The evaluator links in its cframe before it has put a frame there. So the innermost run may be
 * what an earlier call left, and the walk then starts again from the cframe before it. */
WALK_INLINE long python_give_up_run(Walker *walker) {
    const PythonLayout *layout = PYTHON_LAYOUT(walker);
    PythonWalk *walk = PYTHON_WALK(walker);
    walker->memory->header.n_items = walk->run_item;
    if (!layout->cframe_previous || walk->run_item != walk->first_item || walk->has_failed) {
        walk->frame = 1;
        return WALK_STOP;
    }
    walk->has_failed = true;
    walk->cframe = walk_read_word(walker, walk->cframe + layout->cframe_previous);
    walk->frame = walk_read_word(walker, walk->cframe + layout->cframe_frame);
    return WALK_ON;
}

/* Up to 3.10 each frame has a call of the evaluator. In 3.11 the first frame of a call is marked.
 * From 3.12 a frame with no code lies below that one, on the call's own stack. */
static long python_frame_step(uint32_t step, Walker *walker) {
    const PythonLayout *layout = PYTHON_LAYOUT(walker);
    PythonWalk *walk = PYTHON_WALK(walker);
    uint64_t *copy = walk->frame_copy;
    (void)step;
    if (!walk->frame && walker->memory->header.n_items == walk->run_item &&
        (walk->has_failed || walk->run_item != walk->first_item))
        return WALK_STOP;
    if (!python_copy(walker, copy, layout->frame_bytes, walk->frame))
        return python_give_up_run(walker);

    uint8_t mark = PYTHON_FIELD(uint8_t, copy, layout->frame_entry);
    if (layout->minor_version < 12 || mark < PYTHON_OWNED_BY_C_STACK) {
        uint64_t code = PYTHON_FIELD(uint64_t, copy, layout->frame_code) & ~PYTHON_REFERENCE_TAGS;
        if (((code && code == walk->last_code) || python_read_code(walker, code)) &&
            !walk_add_frame(walker, walk->last_function, python_position(walker)))
            return WALK_STOP;
    }
    uint64_t frame = walk->frame;
    walk->frame = PYTHON_FIELD(uint64_t, copy, layout->frame_previous);
    mark = PYTHON_FIELD(uint8_t, copy, layout->frame_entry);
    if (layout->minor_version > 10 &&
        mark < (layout->minor_version == 11 ? 1 : PYTHON_OWNED_BY_C_STACK))
        return WALK_ON;

    uint64_t anchor = layout->minor_version > 10 ? frame : 0;
    if (layout->cframe_previous) {
        anchor = walk->cframe;
        uint64_t outer = walk_read_word(walker, anchor + layout->cframe_previous);
        if (walk_read_word(walker, outer + layout->cframe_frame) != walk->frame)
            return python_give_up_run(walker);
        walk->cframe = outer;
    }
    if (walker->memory->header.n_items > walk->run_item && !walk_add_entry(walker, anchor)) {
        walk->frame = frame;
        return WALK_STOP;
    }
    walk->run_item = walker->memory->header.n_items;
    return walk->frame ? WALK_ON : WALK_STOP;
}

static long python_state_step(uint32_t index, Walker *walker) {
    const PythonLayout *layout = PYTHON_LAYOUT(walker);
    WalkHeader *header = &walker->memory->header;
    PythonWalk *walk = PYTHON_WALK(walker);
    walk->frame =
        walk_read_word(walker, walk->states[index % PYTHON_STATES_MAX] + layout->thread_frame);
    if (layout->cframe_previous) {
        walk->cframe = walk->frame;
        walk->frame = walk_read_word(walker, walk->cframe + layout->cframe_frame);
    }
    walk->first_item = walk->run_item = header->n_items;
    walk->has_failed = false;
    WALK_LOOP(2 * WALK_ITEMS_MAX, python_frame_step, walker);
    header->is_whole = !walk->frame && header->n_items == walk->run_item;
    return header->is_whole ? WALK_ON : WALK_STOP;
}

WALK_INLINE void python_walk(Walker *walker) {
    PythonWalk *walk = PYTHON_WALK(walker);
    python_find_states(walker);
    /* Before 3.11 nothing shows which of several states this thread is really running. */
    if (walk->n_states > 1 && PYTHON_LAYOUT(walker)->minor_version <= 10)
        return;
    /* Each interpreter counts versions from 1, and a program that embeds one may start it anew. */
    walk->process_key = walk->has_subinterpreters || PYTHON_IS_EMBEDDED(walker)
                            ? 0
                            : remembered_process_key(walker);
    walk->last_code = 0;
    WALK_LOOP(walk->n_states, python_state_step, walker);
}
