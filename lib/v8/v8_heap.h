/* Reads the objects of one V8 isolate. An object is given by its tagged pointer, and 0 stands for
 * none. Whatever cannot be read, or has the wrong type, gives 0 or false. */
#pragma once

#include "lib/format/bytes.h"
#include "lib/runtimes/process_memory.h"
#include "lib/v8/v8_layout.h"

#define V8_NO_TYPE UINT32_MAX
#define V8_ARRAY_DATA 16 /* after the map and the length */

typedef struct {
    ProcessMemory *memory;
    const V8Layout *layout;
    struct {
        uint64_t map;
        uint32_t type;
    } maps[64];
} V8Heap;

static inline bool v8_is_pointer(uint64_t value) {
    return (value & 7) == 1 && value >> 48 == 0;
}

static inline uint64_t v8_strengthen(uint64_t weak_pointer) {
    return weak_pointer & ~UINT64_C(2);
}

static inline int32_t v8_small_integer(uint64_t value) {
    return (int32_t)(value >> 32);
}

static inline uint32_t v8_field(const V8Heap *heap, V8Field field) {
    return heap->layout->fields[field];
}

uint64_t v8_word(V8Heap *heap, uint64_t object, uint64_t offset);
uint32_t v8_word32(V8Heap *heap, uint64_t object, uint64_t offset);
static inline uint64_t v8_member(V8Heap *heap, uint64_t object, V8Field offset) {
    return v8_word(heap, object, v8_field(heap, offset));
}

uint32_t v8_length(V8Heap *heap, uint64_t array);
uint64_t v8_element(V8Heap *heap, uint64_t array, uint32_t index);

uint32_t v8_type_of_map(V8Heap *heap, uint64_t map);
uint32_t v8_type(V8Heap *heap, uint64_t object);
/* The object if it has that type. */
uint64_t v8_as(V8Heap *heap, uint64_t object, V8Field type);

/* NULL if it is longer than any table of V8's. */
GBytes *v8_bytes(V8Heap *heap, uint64_t address, uint64_t size);
GBytes *v8_byte_array(V8Heap *heap, uint64_t array);

static inline Cursor v8_cursor(GBytes *bytes) { /* takes NULL */
    return bytes ? cursor_over(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes))
                 : cursor_over(NULL, 0);
}

/* The address of the v8::internal::Heap that has the object. */
uint64_t v8_heap_of(V8Heap *heap, uint64_t object);

typedef enum {
    V8_HEAP_UNREADABLE,
    V8_HEAP_COLLECTING, /* a major collection is under way */
    V8_HEAP_QUIET,
} V8HeapState;

/* Reads anew how many major collections that Heap has begun. */
V8HeapState v8_heap_state(V8Heap *heap, uint64_t address, uint32_t *n_collections);
