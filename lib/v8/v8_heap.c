#include "lib/v8/v8_heap.h"

#define MAP_TYPE 12
#define PAGE_BYTES (UINT64_C(256) << 10)
#define TABLE_MAX_BYTES (4 << 20)

enum {
    STATE_MARK_COMPACT = 2,
    STATE_LAST = 4
};

uint64_t v8_word(V8Heap *heap, uint64_t object, uint64_t offset) {
    return v8_is_pointer(object) ? process_memory_number(heap->memory, object - 1 + offset, 8) : 0;
}

uint32_t v8_word32(V8Heap *heap, uint64_t object, uint64_t offset) {
    return v8_is_pointer(object) ? process_memory_number(heap->memory, object - 1 + offset, 4) : 0;
}

uint32_t v8_length(V8Heap *heap, uint64_t array) {
    return v8_word(heap, array, 8) >> 32;
}

uint64_t v8_element(V8Heap *heap, uint64_t array, uint32_t index) {
    return index < v8_length(heap, array)
               ? v8_word(heap, array, V8_ARRAY_DATA + (uint64_t)index * 8)
               : 0;
}

uint32_t v8_type_of_map(V8Heap *heap, uint64_t map) {
    if (!v8_is_pointer(map))
        return V8_NO_TYPE;
    size_t slot = map / 8 % G_N_ELEMENTS(heap->maps);
    if (heap->maps[slot].map != map) {
        /* The map of all maps is its own. */
        uint64_t meta_map = v8_word(heap, map, 0);
        bool is_map = v8_is_pointer(meta_map) && v8_word(heap, meta_map, 0) == meta_map;
        heap->maps[slot].map = map;
        heap->maps[slot].type = is_map ? v8_word32(heap, map, MAP_TYPE) & 0xffff : V8_NO_TYPE;
    }
    return heap->maps[slot].type;
}

uint32_t v8_type(V8Heap *heap, uint64_t object) {
    return v8_type_of_map(heap, v8_word(heap, object, 0));
}

uint64_t v8_as(V8Heap *heap, uint64_t object, V8Field type) {
    return v8_type(heap, object) == v8_field(heap, type) ? object : 0;
}

GBytes *v8_bytes(V8Heap *heap, uint64_t address, uint64_t size) {
    if (size > TABLE_MAX_BYTES)
        return NULL;
    g_autofree uint8_t *bytes = g_malloc(size + 1);
    return process_memory_read(heap->memory, address, bytes, size)
               ? g_bytes_new_take(g_steal_pointer(&bytes), size)
               : NULL;
}

GBytes *v8_byte_array(V8Heap *heap, uint64_t array) {
    return v8_as(heap, array, V8_TYPE_BYTES) || v8_as(heap, array, V8_TYPE_TRUSTED_BYTES)
               ? v8_bytes(heap, array - 1 + V8_ARRAY_DATA, v8_length(heap, array))
               : NULL;
}

uint64_t v8_heap_of(V8Heap *heap, uint64_t object) {
    uint64_t page = object & ~(PAGE_BYTES - 1);
    if (v8_field(heap, V8_PAGE_METADATA))
        page = process_memory_number(heap->memory, page + v8_field(heap, V8_PAGE_METADATA), 8);
    return process_memory_number(heap->memory, page + v8_field(heap, V8_PAGE_HEAP), 8);
}

/* The count rises only while the state says so. So if it is the same before and after a quiet
 * state was read, that many collections had ended then, and no other had moved anything. */
V8HeapState v8_heap_state(V8Heap *heap, uint64_t address, uint32_t *n_collections) {
    uint64_t count_at = address + v8_field(heap, V8_HEAP_COLLECTIONS);
    uint32_t state, again;
    process_memory_forget(heap->memory);
    if (!process_memory_read(heap->memory, count_at, n_collections, sizeof *n_collections))
        return V8_HEAP_UNREADABLE;
    process_memory_forget(heap->memory);
    if (!process_memory_read(heap->memory,
                             count_at - v8_field(heap, V8_HEAP_STATE_BEFORE_COLLECTIONS), &state,
                             sizeof state) ||
        !process_memory_read(heap->memory, count_at, &again, sizeof again) || state > STATE_LAST)
        return V8_HEAP_UNREADABLE;
    return state == STATE_MARK_COMPACT || again != *n_collections ? V8_HEAP_COLLECTING
                                                                  : V8_HEAP_QUIET;
}
