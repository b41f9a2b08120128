/* Walks Ruby's control frames, an array at the end of the running fiber's VM stack. See walker.h.
 */
#pragma once

#include "kernel-interface/bpf/programs/bounds.h"
#include "kernel-interface/bpf/programs/remembered_frames.h"
#include "kernel-interface/bpf/programs/ruby_objects.h"

#define RUBY_CONTEXT_THREAD 48
/* A thread or fiber has this much, below its VM stack. That of the main thread is on the heap. */
#define RUBY_NATIVE_STACK_BYTES (1 << 20)

/* Of an environment's flags. */
#define RUBY_FRAME_KIND_MASK 0x7fff0001
#define RUBY_FRAME_TOP 0x44440001
#define RUBY_FRAME_C_METHOD 0x55550001
#define RUBY_FRAME_EVAL 0x77770001
#define RUBY_FRAME_DUMMY 0x79990001
#define RUBY_FRAME_IS_ENTRY 0x20
#define RUBY_FRAME_IS_C 0x80
#define RUBY_ENVIRONMENT_IS_LOCAL 0x2

/* The types of Ruby's internal objects. */
#define RUBY_INTERNAL_MASK 0xf01f
#define RUBY_SPECIAL_VARIABLES 0x201a
#define RUBY_METHOD_ENTRY 0x601a
#define RUBY_CODE 0x701a

#define RUBY_CODE_OF_FILE 0 /* types of body */
#define RUBY_CODE_OF_SCRIPT 7

#define RUBY_METHOD_TYPE_MASK 0xf
#define RUBY_METHOD_IN_RUBY 0
#define RUBY_BLOCK_DEPTH_MAX 32

/* The index of instructions that have a line: ranks of 7 bits for the first 54 places, and then
 * blocks of 512 bits. */
#define RUBY_DIRECT_RANKS 54
#define RUBY_LINE_ENTRY_SIZE 12

typedef struct {
    uint64_t stack, stack_words, frame;
} RubyContext;

typedef struct {
    uint64_t pc, sp, code, self, environment;
} RubyFrame;

/* What lies just before and at an environment's address. */
typedef struct {
    uint64_t method, outer, flags;
} RubyEnvironment;

/* A method's definition. */
typedef struct {
    uint64_t type, code, rest[2], id, serial;
} RubyMethod;

#define RUBY_BODY_WORDS 23

/* The start of the body of an instruction sequence. */
typedef union {
    struct {
        uint32_t type, size;
        uint64_t instructions, parameters[6], path, base_label, label, first_line;
    };
    uint64_t words[RUBY_BODY_WORDS];
} RubyBody;

typedef struct {
    uint64_t entries, n_entries, index;
} RubyLines;

typedef struct {
    uint64_t rank, ranks_within, bits[8];
} RubyRankBlock;

typedef struct {
    RubyHeap heap;
    uint64_t storage;
    RubyContext context; /* `frame` moves outward */
    RubyFrame frame;
    RubyEnvironment environment;
    RubyMethod method;
    RubyBody body;
    RubyLines lines;
    RubyRankBlock block;
    uint64_t strings[N_RUBY_PARTS], klass;
    uint64_t process_key, key; /* the frame has none if that is 0 */
    uint32_t line;
} RubyWalk;

_Static_assert(sizeof(RubyWalk) <= sizeof((WalkMemory *)0)->own, "RubyWalk is too large");

WALK_INLINE RubyWalk *ruby_state(Walker *walker) {
    return (RubyWalk *)walker->memory->own;
}

WALK_INLINE uint64_t ruby_body_word(const RubyWalk *walk, uint64_t offset) {
    return walk->body.words[AT_MOST(offset / sizeof(uint64_t), RUBY_BODY_WORDS - 1)];
}

WALK_INLINE bool ruby_read_environment(Walker *walker, uint64_t address) {
    RubyEnvironment *environment = &ruby_state(walker)->environment;
    return walk_read(walker, environment, sizeof *environment, address - 2 * sizeof(uint64_t)) &&
           environment->flags & 1;
}

/* Reads it into the heap's `object`, if it is of that internal type. */
WALK_INLINE bool ruby_read_internal(Walker *walker, uint64_t value, uint64_t type) {
    return ruby_read_object(walker, value) &&
           (ruby_heap(walker)->object.flags & RUBY_INTERNAL_MASK) == type;
}

static long ruby_leave_block(__attribute__((unused)) uint32_t number, Walker *walker) {
    RubyWalk *walk = ruby_state(walker);
    if (walk->environment.flags & RUBY_ENVIRONMENT_IS_LOCAL)
        return WALK_STOP;
    if ((walk->environment.flags & RUBY_FRAME_KIND_MASK) == RUBY_FRAME_EVAL)
        walk->key = 0; /* the method does not keep that code */
    if (ruby_may_take(walker, 1) &&
        ruby_read_environment(walker, walk->environment.outer & ~UINT64_C(3)))
        return WALK_ON;
    walk->heap.is_readable = false;
    return WALK_STOP;
}

/* Reads the method in whose text the frame's code is, and sets `klass`; to 0 if there is none. */
WALK_INLINE void ruby_read_method(Walker *walker) {
    RubyWalk *walk = ruby_state(walker);
    const RubyObject *object = &walk->heap.object;
    if (!(walk->environment.flags & RUBY_ENVIRONMENT_IS_LOCAL))
        WALK_LOOP(RUBY_BLOCK_DEPTH_MAX, ruby_leave_block, walker);
    uint64_t type = ruby_read_object(walker, walk->environment.method);
    if (type && (object->flags & RUBY_INTERNAL_MASK) == RUBY_SPECIAL_VARIABLES)
        type = ruby_read_object(walker, object->klass);
    bool is_method = type && (object->flags & RUBY_INTERNAL_MASK) == RUBY_METHOD_ENTRY &&
                     walk_read(walker, &walk->method, sizeof walk->method, object->words[0]);
    walk->klass = is_method ? object->klass : 0;
}

WALK_INLINE uint64_t ruby_count_bits(uint64_t word) {
    word -= word >> 1 & 0x5555555555555555;
    word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
    return ((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

/* The line of the instruction that holds that word of the code; 0 if it is not known. */
static __attribute__((noinline)) uint32_t ruby_line_at(Walker *walker, uint64_t place) {
    RubyWalk *walk = ruby_state(walker);
    uint64_t rank = 1, index = walk->lines.index, n_entries = (uint32_t)walk->lines.n_entries;
    if (n_entries > 1 && place < RUBY_DIRECT_RANKS) {
        rank = walk_read_word(walker, index + place / 9 * 8) >> place % 9 * 7 & 0x7f;
    } else if (n_entries > 1) {
        place -= RUBY_DIRECT_RANKS;
        const RubyRankBlock *block = &walk->block;
        if (!walk_read(walker, &walk->block, sizeof *block,
                       index + RUBY_DIRECT_RANKS / 9 * sizeof index + place / 512 * sizeof *block))
            return 0;
        uint64_t word = AT_MOST(place % 512 / 64, 7);
        rank = (uint32_t)block->rank + ruby_count_bits(block->bits[word] << (63 - place % 64)) +
               (word ? block->ranks_within >> (word - 1) * 9 & 0x1ff : 0);
    }
    int32_t line = 0;
    if (rank - 1 < n_entries)
        walk_read(walker, &line, sizeof line,
                  walk->lines.entries + (rank - 1) * RUBY_LINE_ENTRY_SIZE);
    return line > 0 ? line : 0;
}

/* A frame's pc is past the instruction that has called. But while the loop itself runs the frame,
 * the pc may also be at an instruction that has just been jumped to, or is under way. */
WALK_INLINE void ruby_find_line(Walker *walker, bool is_innermost) {
    RubyWalk *walk = ruby_state(walker);
    const RubyLayout *layout = ruby_layout(walker);
    const WalkMemory *memory = walker->memory;
    uint64_t lines = layout->version.lines;
    walk->lines = (RubyLines){ruby_body_word(walk, lines), ruby_body_word(walk, lines + 16),
                              ruby_body_word(walk, lines + 24)};
    uint64_t place = (walk->frame.pc - walk->body.instructions) / sizeof(uint64_t);
    if (place > walk->body.size)
        return;
    walk->line = ruby_line_at(walker, place > 0 ? place - 1 : 0);
    if (is_innermost && place < walk->body.size &&
        memory->pc - memory->header.bias - layout->loop_start < layout->loop_size &&
        ruby_line_at(walker, place) != walk->line)
        walk->line = 0;
}

/* The label of a file's outermost code lies among the library's constants. After a fork, their page
 * cannot be read until the child has touched it. */
WALK_INLINE void ruby_find_constant_label(Walker *walker) {
    RubyWalk *walk = ruby_state(walker);
    const RubyObject *label = &walk->heap.object;
    if ((walk->body.type != RUBY_CODE_OF_FILE && walk->body.type != RUBY_CODE_OF_SCRIPT) ||
        !ruby_read_string(walker, walk->body.label) || !(label->flags & RUBY_STRING_IS_CONSTANT) ||
        (label->words[0] != sizeof RUBY_MAIN_LABEL - 1 &&
         label->words[0] != sizeof RUBY_REQUIRED_LABEL - 1))
        return;
    walker->memory->definition.numbers[RUBY_NUMBER_CONSTANT_LABEL] = label->words[0];
    walk->strings[RUBY_PART_LABEL] = 0;
}

/* Returns the first line. The path is a string, or an array of it and the real path, if any. */
WALK_INLINE uint32_t ruby_read_code(Walker *walker, bool is_innermost) {
    RubyWalk *walk = ruby_state(walker);
    const RubyVersion *version = &ruby_layout(walker)->version;
    const RubyObject *object = &walk->heap.object;
    const RubyBody *body = &walk->body;
    if (!ruby_read_internal(walker, walk->frame.code, RUBY_CODE) ||
        !walk_read(walker, &walk->body, sizeof *body, object->words[0])) {
        walk->heap.is_readable = false;
        return 0;
    }
    ruby_find_line(walker, is_innermost);
    walk->strings[RUBY_PART_LABEL] = body->label;
    ruby_find_constant_label(walker);
    walk->strings[RUBY_PART_FILE] = body->path;
    if (ruby_read_object(walker, body->path) == RUBY_ARRAY) {
        uint64_t real = ruby_element(walker, body->path, 1);
        walk->strings[RUBY_PART_FILE] = real >= 4096 ? real : ruby_element(walker, body->path, 0);
    }
    int32_t first_line = version->has_small_values ? body->first_line >> 1 : body->first_line;
    return first_line > 0 ? first_line : 0;
}

static long ruby_add_string(uint32_t number, Walker *walker) {
    RubyWalk *walk = ruby_state(walker);
    const RubyObject *object = &walk->heap.object;
    uint64_t string = walk->strings[AT_MOST(number, N_RUBY_PARTS - 1)];
    if (!string)
        walk->heap.object.words[0] = 0;
    else if (!ruby_read_string(walker, string))
        walk->heap.is_readable = false;
    if (walk->heap.is_readable)
        walk->heap.is_readable = function_add_part(walker, object->words[1], object->words[0], 0);
    return WALK_ON;
}

/* Whether the method that was read last was compiled from the text around the frame's
 * code. That is not so for a block that was made a method in a class's body. */
WALK_INLINE bool ruby_is_in_method(Walker *walker) {
    const RubyWalk *walk = ruby_state(walker);
    uint64_t code = walk->method.code;
    uint64_t around = ruby_body_word(walk, ruby_layout(walker)->version.local_code);
    if ((walk->method.type & RUBY_METHOD_TYPE_MASK) != RUBY_METHOD_IN_RUBY)
        return false;
    if (code != around) { /* unless one of them has just moved */
        ruby_read_object(walker, code);
        ruby_read_object(walker, around);
    }
    return code == around;
}

/* Sets `line`, and returns the function's hash. */
WALK_INLINE uint64_t ruby_define(Walker *walker, bool is_c, bool is_innermost) {
    RubyWalk *walk = ruby_state(walker);
    walk->strings[RUBY_PART_LABEL] = walk->strings[RUBY_PART_FILE] = 0;
    walk->strings[RUBY_PART_CLASS] = 0;
    function_begin(walker, 0);
    DefinitionHeader *header = &walker->memory->definition;
    if (!is_c)
        header->first_line = ruby_read_code(walker, is_innermost);
    else if (walk->klass)
        walk->strings[RUBY_PART_LABEL] = ruby_id_string(walker, walk->method.id);
    if (walk->klass && (is_c || ruby_is_in_method(walker)))
        walk->strings[RUBY_PART_CLASS] =
            ruby_class_name(walker, walk->klass, &header->numbers[RUBY_NUMBER_IS_SINGLETON]);
    else
        walk->key = 0;
    WALK_LOOP(N_RUBY_PARTS, ruby_add_string, walker);
    bool has_label = walk->strings[RUBY_PART_LABEL] || header->numbers[RUBY_NUMBER_CONSTANT_LABEL];
    return walk->heap.is_readable && has_label ? function_end(walker) : 0;
}

/* A process gives each method a serial of its own, and the method keeps its code and that of its
 * blocks from being freed. So with a caller's pc, that is a key. */
WALK_INLINE uint64_t ruby_identify(Walker *walker, bool is_innermost) {
    RubyWalk *walk = ruby_state(walker);
    bool is_c = walk->environment.flags & RUBY_FRAME_IS_C;
    walk->heap.is_readable = true;
    walk->line = 0;
    walk->key = is_c || !is_innermost ? walk->process_key : 0;
    ruby_read_method(walker);
    if (walk->key && walk->klass) {
        uint64_t key = walk_mix(walk_mix(walk->key, walk->method.serial), walk->klass);
        walk->key = walk_mix(key, is_c ? 0 : walk->frame.pc);
        uint64_t known = recall_frame(walker, walk->key, &walk->line);
        if (known)
            return known;
    }
    uint64_t function = ruby_define(walker, is_c, is_innermost);
    if (function && walk->key)
        remember_frame(walk->key, function, walk->line);
    return function;
}

/* Ruby's backtraces leave out the same frames: those that only hold a place, such as the first and
 * the one under which an extension is loaded, and blocks that are written in C. */
static long ruby_step(uint32_t number, Walker *walker) {
    RubyWalk *walk = ruby_state(walker);
    RubyContext *context = &walk->context;
    uint64_t address = context->frame, end = context->stack + context->stack_words * 8;
    context->frame += ruby_layout(walker)->version.frame_size;
    if (address >= end) {
        walker->memory->header.is_whole = address == end;
        return WALK_STOP;
    }
    if (!walk_read(walker, &walk->frame, sizeof walk->frame, address) ||
        !ruby_read_environment(walker, walk->frame.environment))
        return WALK_STOP;
    uint64_t flags = walk->environment.flags, kind = flags & RUBY_FRAME_KIND_MASK;
    if (kind == RUBY_FRAME_DUMMY || (kind == RUBY_FRAME_TOP && !walk->frame.pc) ||
        (flags & RUBY_FRAME_IS_C && kind != RUBY_FRAME_C_METHOD))
        return WALK_ON;
    uint64_t function = ruby_identify(walker, number == 0);
    return walk_add_frame(walker, function, walk->line) &&
                   (!(flags & RUBY_FRAME_IS_ENTRY) || walk_add_entry(walker, 0))
               ? WALK_ON
               : WALK_STOP;
}

/* The address of the file's thread-local variables in this thread; 0 if it has none yet. */
WALK_INLINE uint64_t ruby_find_storage(Walker *walker) {
    const ThreadStorageLayout *layout = &ruby_layout(walker)->storage;
    uint64_t pointer = walker->memory->thread_pointer;
    if (layout->kind == STORAGE_FIXED)
        return pointer + layout->offset;
    uint64_t value = walk_read_word(walker, walker->memory->header.bias + layout->slot);
    if (layout->kind == STORAGE_BY_DISTANCE) {
        if (value + (1 << 20) < 2 << 20)
            return pointer + value - layout->offset;
        value = walk_read_word(walker, value);
    }
    uint64_t vector = walk_read_word(walker, pointer + layout->vector);
    return vector ? walk_read_word(walker, vector + value * layout->entry_size) : 0;
}

/* A context and its thread point at each other, and another word may have the thread. */
static long ruby_try_context(uint32_t number, Walker *walker) {
    RubyWalk *walk = ruby_state(walker);
    const RubyLayout *layout = ruby_layout(walker);
    if (number >= layout->n_words)
        return WALK_STOP;
    uint64_t word = (uint64_t)layout->first_word + number;
    uint64_t context = walk_read_word(walker, walk->storage + word * sizeof word);
    uint64_t thread = context >= 4096 ? walk_read_word(walker, context + RUBY_CONTEXT_THREAD) : 0;
    if (thread < 4096 ||
        walk_read_word(walker, thread + layout->version.thread_context) != context ||
        !walk_read(walker, &walk->context, sizeof walk->context, context) ||
        walk->context.stack_words > UINT32_MAX)
        return WALK_ON;
    walk->heap.thread = thread;
    return WALK_STOP;
}

WALK_INLINE void ruby_walk(Walker *walker) {
    RubyWalk *walk = ruby_state(walker);
    walk->heap.thread = walk->heap.name_id = 0;
    walk->heap.n_steps = 0;
    walk->process_key = remembered_process_key(walker);
    walk->storage = walker->memory->thread_pointer ? ruby_find_storage(walker) : 0;
    if (!walk->storage)
        return;
    WALK_LOOP(RUBY_STORAGE_WORDS_MAX, ruby_try_context, walker);
    if (!walk->heap.thread || !walk->context.stack)
        return;
    if (walk->context.stack - walker->memory->sp < RUBY_NATIVE_STACK_BYTES)
        walker->memory->header.stack_end = walk->context.stack;
    WALK_LOOP(WALK_ITEMS_MAX, ruby_step, walker);
}
