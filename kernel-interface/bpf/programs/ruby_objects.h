/* Reads Ruby's strings, symbols and classes for ruby_walker.h.
 *
 * The garbage collector may be moving objects. It changes the type of what it leaves behind until
 * all references are updated, so each object's type is checked before it is believed. */
#pragma once

#include "kernel-interface/bpf/programs/walker.h"
#include "lib/interpreters/ruby_layout.h"

/* Of an object's first word. */
#define RUBY_TYPE_MASK 0x1f
#define RUBY_CLASS 0x02
#define RUBY_MODULE 0x03
#define RUBY_STRING 0x05
#define RUBY_ARRAY 0x07
#define RUBY_INCLUDED_MODULE 0x1c
#define RUBY_MOVED 0x1e
#define RUBY_STRING_IS_APART 0x2000
#define RUBY_STRING_IS_CONSTANT 0x40000000
#define RUBY_ARRAY_IS_EMBEDDED 0x2000

#define RUBY_THREAD_VM 32
#define RUBY_SYMBOLS_BY_ID 16
#define RUBY_IDS_PER_ARRAY 512
#define RUBY_ID_SCOPE_MASK 0xe
#define RUBY_CLASS_NAME 152
#define RUBY_VM_SHAPES 376 /* 16 more where a mutex has 48 bytes */
#define RUBY_SHAPE_SIZE 32
#define RUBY_TABLE_ENTRIES 48
#define RUBY_TABLE_ENTRY_SIZE 24

#define RUBY_NAME_MAX 4096
#define RUBY_STEPS_MAX 4096    /* through variables and blocks in one walk; past that, no names */
#define RUBY_VARIABLES_MAX 128 /* that are searched for a class's name */

typedef struct {
    uint64_t flags, klass, words[3];
} RubyObject;

typedef struct {
    RubyObject object; /* the last that was read */
    bool is_readable;  /* all of the name so far */
    uint32_t n_steps;
    uint64_t thread;
    uint64_t name_id; /* of the variable __classpath__; 0 until it has been met in this walk */
    /* The search of a class's instance variables. */
    uint64_t variables, shapes, cursor, found;
    uint64_t entry[4];
    uint64_t text[2];
} RubyHeap;

/* The walker's own struct must start with a RubyHeap. */
WALK_INLINE RubyHeap *ruby_heap(Walker *walker) {
    return (RubyHeap *)walker->memory->own;
}

WALK_INLINE const RubyLayout *ruby_layout(Walker *walker) {
    return (const RubyLayout *)walker->build->layout;
}

/* Reads it into `object`, and returns its type; 0 for nil and false. What has moved or cannot be
 * read spoils the name, which would otherwise lack a part. */
WALK_INLINE uint64_t ruby_read_object(Walker *walker, uint64_t value) {
    RubyHeap *heap = ruby_heap(walker);
    if (value < 4096)
        return 0;
    uint64_t type = walk_read(walker, &heap->object, sizeof heap->object, value)
                        ? heap->object.flags & RUBY_TYPE_MASK
                        : 0;
    if (type == 0 || type == RUBY_MOVED)
        heap->is_readable = false;
    return type;
}

/* Bounds the time that forged structures can keep an interrupt. */
WALK_INLINE bool ruby_may_take(Walker *walker, uint32_t n_steps) {
    RubyHeap *heap = ruby_heap(walker);
    heap->n_steps += n_steps;
    if (heap->n_steps > RUBY_STEPS_MAX)
        heap->is_readable = false;
    return heap->is_readable;
}

/* Of the array that was read last, which is at `array`. */
WALK_INLINE uint64_t ruby_element(Walker *walker, uint64_t array, uint64_t index) {
    const RubyObject *object = &ruby_heap(walker)->object;
    uint64_t start = object->flags & RUBY_ARRAY_IS_EMBEDDED ? array + 16 : object->words[2];
    return walk_read_word(walker, start + index * sizeof(uint64_t));
}

/* Leaves the length in words[0] of `object`, and the address of the bytes in words[1]. */
WALK_INLINE bool ruby_read_string(Walker *walker, uint64_t string) {
    RubyObject *object = &ruby_heap(walker)->object;
    if (ruby_read_object(walker, string) != RUBY_STRING)
        return false;
    if (!(object->flags & RUBY_STRING_IS_APART)) {
        object->words[1] = string + 24;
        if (ruby_layout(walker)->version.has_small_values) {
            object->words[0] = object->flags >> 14 & 31;
            object->words[1] = string + 16;
        }
    }
    return object->words[0] <= RUBY_NAME_MAX;
}

/* The string of an ID; 0 if there is none. */
WALK_INLINE uint64_t ruby_id_string(Walker *walker, uint64_t id) {
    const RubyLayout *layout = ruby_layout(walker);
    uint64_t serial = id > layout->version.last_operator_id ? id >> 4 : id;
    uint64_t table = walker->memory->header.bias + layout->symbols;
    uint64_t array = layout->symbols ? walk_read_word(walker, table + RUBY_SYMBOLS_BY_ID) : 0;
    if (ruby_read_object(walker, array) != RUBY_ARRAY)
        return 0;
    array = ruby_element(walker, array, serial / RUBY_IDS_PER_ARRAY);
    return ruby_read_object(walker, array) == RUBY_ARRAY
               ? ruby_element(walker, array, serial % RUBY_IDS_PER_ARRAY * 2)
               : 0;
}

/* The user's own variables begin with @, which gives their IDs another scope. */
WALK_INLINE bool ruby_is_name_id(Walker *walker, uint64_t id) {
    RubyHeap *heap = ruby_heap(walker);
    if (heap->name_id || id & RUBY_ID_SCOPE_MASK)
        return id == heap->name_id;
    heap->text[1] = 0;
    if (!ruby_may_take(walker, 8) || !ruby_read_string(walker, ruby_id_string(walker, id)) ||
        heap->object.words[0] != 13 || !walk_read(walker, heap->text, 13, heap->object.words[1]) ||
        heap->text[0] != 0x707373616c635f5f || heap->text[1] != 0x5f5f687461) /* __classpath__ */
        return false;
    heap->name_id = id;
    return true;
}

/* A table's entry has a hash, an ID and a value. A shape has an ID, a count of variables up to and
 * with that one, and its parent's number. `cursor` is a count of entries left, or a shape's number.
 */
static long ruby_search_variable(uint32_t number, Walker *walker) {
    RubyHeap *heap = ruby_heap(walker);
    uint64_t address = heap->shapes ? heap->shapes + heap->cursor * RUBY_SHAPE_SIZE
                                    : heap->variables + (uint64_t)number * RUBY_TABLE_ENTRY_SIZE;
    if (heap->cursor == 0 || !ruby_may_take(walker, 1) ||
        !walk_read(walker, heap->entry, sizeof heap->entry, address))
        return WALK_STOP;
    heap->cursor = heap->shapes ? heap->entry[3] >> 32 : heap->cursor - 1;
    if (heap->entry[0] == UINT64_MAX || !ruby_is_name_id(walker, heap->entry[1]))
        return WALK_ON;
    uint64_t index = (uint64_t)(uint32_t)heap->entry[2] - 1;
    heap->found = heap->shapes ? walk_read_word(walker, heap->variables + index * sizeof(uint64_t))
                               : heap->entry[2];
    return WALK_STOP;
}

/* Prepares the search in the class that was read last. Returns the address of the first value. */
WALK_INLINE uint64_t ruby_find_variables(Walker *walker) {
    RubyHeap *heap = ruby_heap(walker);
    heap->shapes = heap->cursor = 0;
    if (ruby_layout(walker)->version.name_place == RUBY_NAME_IN_SHAPE) {
        /* The list of shapes is followed by the root shape, which is its first. */
        uint64_t vm = walk_read_word(walker, heap->thread + RUBY_THREAD_VM), *words = heap->entry;
        if (walk_read(walker, words, sizeof heap->entry, vm + RUBY_VM_SHAPES))
            heap->shapes = words[2] == words[3] ? words[2] : words[0] == words[1] ? words[0] : 0;
        heap->cursor = heap->shapes ? heap->object.flags >> 32 : 0;
        return heap->variables = heap->object.words[2];
    }
    uint64_t table = walk_read_word(walker, heap->object.words[1] + sizeof(uint64_t));
    if (!table || !walk_read(walker, heap->entry, 2 * sizeof table, table + RUBY_TABLE_ENTRIES - 8))
        return 0;
    heap->cursor = heap->entry[0];
    heap->variables = heap->entry[1];
    return heap->variables + 2 * sizeof(uint64_t);
}

/* The name of the class or module in which a method is defined, or for a singleton class, that of
 * the class that it belongs to. 0 if it has none. */
WALK_INLINE uint64_t ruby_class_name(Walker *walker, uint64_t klass, uint32_t *is_singleton) {
    RubyHeap *heap = ruby_heap(walker);
    const RubyVersion *version = &ruby_layout(walker)->version;
    uint64_t type = ruby_read_object(walker, klass);
    if (type == RUBY_INCLUDED_MODULE)
        type = ruby_read_object(walker, klass = heap->object.klass);
    if (type == RUBY_CLASS && heap->object.flags & version->singleton_flag) {
        uint64_t place = version->name_place == RUBY_NAME_IN_FIELD
                             ? klass + version->attached_object
                             : ruby_find_variables(walker);
        uint64_t singleton = klass;
        type = ruby_read_object(walker, klass = walk_read_word(walker, place));
        if (type == RUBY_CLASS && heap->object.flags & version->singleton_flag)
            return 0;
        if (heap->object.klass != singleton)
            heap->is_readable = false;
        *is_singleton = true;
    }
    if (type != RUBY_CLASS && type != RUBY_MODULE)
        return 0;
    if (version->name_place == RUBY_NAME_IN_FIELD)
        return walk_read_word(walker, klass + RUBY_CLASS_NAME);
    heap->found = 0;
    ruby_find_variables(walker);
    WALK_LOOP(RUBY_VARIABLES_MAX, ruby_search_variable, walker);
    return heap->found;
}
