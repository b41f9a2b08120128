/* Walks PHP's frames, which form a list that starts in executor_globals. See walker.h. */
#pragma once

#include "kernel-interface/bpf/programs/bounds.h"
#include "kernel-interface/bpf/programs/walker.h"
#include "lib/interpreters/php_layout.h"

#define PHP_BUILT_IN 1 /* types of function */
#define PHP_USER_FUNCTION 2
#define PHP_EVAL_CODE 4
#define PHP_TRAMPOLINE                                                                            \
    (1 << 18)                     /* a function that stands in for __call() while that is entered \
                                   */
#define PHP_CALL_IS_TOP (1 << 17) /* a frame that C code called */
#define PHP_CALL_IS_GENERATOR (1 << 24)
#define PHP_TYPE_OBJECT 8

#define PHP_OPCODE_SIZE 32
#define PHP_OPCODE_LINE 24
#define PHP_CLASS_NAME 8
#define PHP_STRING_LENGTH 16
#define PHP_STRING_BYTES 24
#define PHP_GENERATOR_FRAME 56
#define PHP_GENERATOR_VALUES_TYPE 144
#define PHP_GENERATOR_PARENT 152

#define PHP_NAME_MAX 4096
#define PHP_WORDS 64
#define PHP_FUNCTION_BYTES 184 /* as far as any version's first line */

/* The start of zend_execute_data. */
typedef struct {
    uint64_t opcode, call, result, function, object;
    uint32_t call_info, n_arguments;
    uint64_t previous;
} PhpFrame;

/* The start of zend_function. */
typedef struct {
    uint8_t type;
    uint32_t flags;
    uint64_t name, scope;
} PhpFunction;

typedef struct {
    PhpFrame frame;
    uint64_t next; /* the next frame of the list */
    uint64_t address;
    uint64_t opcodes, opcodes_size;
    uint64_t generator;
    uint32_t n_delegating;
    bool is_outside_fiber;
    /* The top of the native stack; later, frames of generators that delegate, outermost first. */
    uint64_t words[PHP_WORDS];
    uint64_t function[PHP_FUNCTION_BYTES / sizeof(uint64_t)];
} PhpWalk;

_Static_assert(sizeof(PhpWalk) <= sizeof((WalkMemory *)0)->own, "PhpWalk is too large");

WALK_INLINE PhpWalk *php_state(Walker *walker) {
    return (PhpWalk *)walker->memory->own;
}

WALK_INLINE const PhpLayout *php_layout(Walker *walker) {
    return (const PhpLayout *)walker->build->layout;
}

/* A field of the function that was read last. */
WALK_INLINE uint64_t php_function_word(const PhpWalk *walk, uint64_t offset) {
    uint64_t index = AT_MOST(offset / sizeof(uint64_t), PHP_FUNCTION_BYTES / sizeof(uint64_t) - 1);
    return walk->function[index] >> offset % 8 * 8;
}

WALK_INLINE bool php_is_own_opcode(const PhpWalk *walk, uint64_t opcode) {
    uint64_t place = opcode - walk->opcodes;
    return place < walk->opcodes_size && place % PHP_OPCODE_SIZE == 0;
}

static long php_check_saved_registers(uint32_t number, Walker *walker) {
    PhpWalk *walk = php_state(walker);
    const uint64_t *pair = &walk->words[AT_MOST(number, PHP_WORDS - 2)];
    if (pair[0] == walk->address && pair[1] != walk->frame.opcode &&
        php_is_own_opcode(walk, pair[1]))
        walk->frame.opcode = 0;
    return WALK_ON;
}

/* The evaluator keeps the running frame and its opcode in two registers, and stores the opcode in
 * the frame only before what may call or throw. A callee that needs those registers saves them side
 * by side. If what it saved is not what the frame has, the opcode is not known. */
WALK_INLINE void php_find_running_opcode(Walker *walker) {
    PhpWalk *walk = php_state(walker);
    const WalkMemory *memory = walker->memory;
    uint64_t frame = memory->registers[0], opcode = memory->registers[1];
    if (php_is_own_opcode(walk, opcode))
        walk->frame.opcode = frame == walk->address || opcode == walk->frame.opcode ? opcode : 0;
    else if (walk_read(walker, walk->words, sizeof walk->words, memory->sp))
        WALK_LOOP(PHP_WORDS - 1, php_check_saved_registers, walker);
    else
        walk->frame.opcode = 0;
}

/* No string makes an empty part. */
WALK_INLINE bool php_add_string(Walker *walker, uint64_t string) {
    uint64_t length = string ? walk_read_word(walker, string + PHP_STRING_LENGTH) : 0;
    return (length > 0 || !string) && length <= PHP_NAME_MAX &&
           function_add_part(walker, string + PHP_STRING_BYTES, length, 0);
}

WALK_INLINE uint64_t php_define(Walker *walker, uint64_t file, uint32_t first_line) {
    const PhpFunction *function = (const PhpFunction *)php_state(walker)->function;
    uint64_t class_name = 0;
    if (function->name && function->scope &&
        !(class_name = walk_read_word(walker, function->scope + PHP_CLASS_NAME)))
        return 0;
    function_begin(walker, first_line);
    return php_add_string(walker, function->name) && php_add_string(walker, class_name) &&
                   php_add_string(walker, file)
               ? function_end(walker)
               : 0;
}

/* After `yield from`, one frame with no function stands for all the generators that delegate. It
 * has the outermost, and each one's parent is the one that it delegates to. The last is running. */
static long php_collect_delegating(uint32_t number, Walker *walker) {
    PhpWalk *walk = php_state(walker);
    uint64_t parent = walk_read_word(walker, walk->generator + PHP_GENERATOR_PARENT);
    if (!parent || number >= PHP_WORDS) {
        walk->generator = parent;
        return WALK_STOP;
    }
    uint64_t frame = walk_read_word(walker, walk->generator + PHP_GENERATOR_FRAME);
    walk->words[AT_MOST(number, PHP_WORDS - 1)] = frame;
    walk->n_delegating = number + 1;
    walk->generator = parent;
    return WALK_ON;
}

WALK_INLINE long php_expand_placeholder(Walker *walker) {
    PhpWalk *walk = php_state(walker);
    if ((uint8_t)walk->frame.call_info != PHP_TYPE_OBJECT)
        return WALK_ON;
    walk->generator = walk->frame.object;
    WALK_LOOP(PHP_WORDS + 1, php_collect_delegating, walker);
    return walk->generator || walk->n_delegating == 0 ? WALK_STOP : WALK_ON;
}

/* Built-in functions are shorter than the others, and may end a mapping. */
WALK_INLINE bool php_read_function(Walker *walker) {
    PhpWalk *walk = php_state(walker);
    return walk_read(walker, walk->function, PHP_FUNCTION_BYTES, walk->frame.function) ||
           (walk_read(walker, walk->function, 96, walk->frame.function) &&
            (uint8_t)walk->function[0] == PHP_BUILT_IN);
}

/* A generator that passes on the values of an array or iterator does so without the evaluator. */
WALK_INLINE bool php_is_entry(Walker *walker) {
    const PhpWalk *walk = php_state(walker);
    const PhpFrame *frame = &walk->frame;
    return frame->call_info & PHP_CALL_IS_TOP && !walk->is_outside_fiber &&
           !(frame->call_info & PHP_CALL_IS_GENERATOR &&
             (uint8_t)walk_read_word(walker, frame->result + PHP_GENERATOR_VALUES_TYPE));
}

static long php_step(uint32_t number, Walker *walker) {
    PhpWalk *walk = php_state(walker);
    const PhpOffsets *offsets = &php_layout(walker)->offsets;
    if (walk->n_delegating > 0) {
        walk->n_delegating--;
        walk->address = walk->words[AT_MOST(walk->n_delegating, PHP_WORDS - 1)];
    } else if (!(walk->address = walk->next)) {
        walker->memory->header.is_whole = true;
        return WALK_STOP;
    }
    bool is_listed = walk->address == walk->next;
    if (!walk_read(walker, &walk->frame, sizeof walk->frame, walk->address))
        return WALK_STOP;
    if (is_listed)
        walk->next = walk->frame.previous;
    else
        walk->frame.call_info = 0; /* no call of the evaluator runs it now */
    if (!walk->frame.function)
        return is_listed ? php_expand_placeholder(walker) : WALK_STOP;
    if (!php_read_function(walker))
        return WALK_STOP;

    const PhpFunction *function = (const PhpFunction *)walk->function;
    uint64_t file = 0;
    uint32_t first_line = 0, line = 0;
    if (function->type == PHP_BUILT_IN) {
        walk->frame.call_info = 0;
        /* A fiber's first frame has no name or code. Its callers are on another native stack. */
        walk->is_outside_fiber |= !php_function_word(walk, offsets->handler);
        if (!function->name)
            return WALK_ON;
    } else if (function->type == PHP_USER_FUNCTION || function->type == PHP_EVAL_CODE) {
        file = php_function_word(walk, offsets->file);
        first_line = php_function_word(walk, offsets->first_line);
        walk->opcodes = php_function_word(walk, offsets->opcodes);
        walk->opcodes_size =
            (uint64_t)(uint32_t)php_function_word(walk, offsets->n_opcodes) * PHP_OPCODE_SIZE;
        if (number == 0)
            php_find_running_opcode(walker);
        if (php_is_own_opcode(walk, walk->frame.opcode))
            line = walk_read_word(walker, walk->frame.opcode + PHP_OPCODE_LINE);
    } else {
        return WALK_STOP;
    }
    if (!(function->flags & PHP_TRAMPOLINE) &&
        !walk_add_frame(walker, php_define(walker, file, first_line), line))
        return WALK_STOP;
    return !php_is_entry(walker) || walk_add_entry(walker, 0) ? WALK_ON : WALK_STOP;
}

/* PHP runs in one thread. Any others belong to libraries, and have no frames of PHP. */
WALK_INLINE void php_walk(Walker *walker) {
    PhpWalk *walk = php_state(walker);
    const PhpLayout *layout = php_layout(walker);
    uint64_t globals = walker->memory->header.bias + layout->executor_globals;
    if (!walker->memory->is_main_thread ||
        !walk_read(walker, &walk->next, sizeof walk->next, globals + layout->offsets.current_frame))
        return;
    walk->n_delegating = 0;
    walk->is_outside_fiber = false;
    WALK_LOOP(WALK_ITEMS_MAX, php_step, walker);
}
