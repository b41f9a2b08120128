#include "lib/v8/v8_code.h"

#include <xxhash.h>

#include "lib/format/bytes.h"
#include "lib/v8/v8_leaf.h"
#include "lib/v8/v8_positions.h"

#define HEADER_ALIGNMENT 16
#define SCAN_BYTES 4096
#define INTERPRETER_MAX_BYTES 2048
#define KIND_MASK 15
#define KIND_BUILTIN 2

enum { /* offsets that all known versions share */
    HEADER_CODE = 8,
    CODE_START = 40,
    WRAPPER_FUNCTION = 8,
    INLINING_BYTES = 16,
    INLINING_LITERAL = 8,
};

/* In V8 10 the Code is the header. Later it lies elsewhere, and points back. */
static uint64_t code_of_header(V8Heap *heap, uint64_t header, uint64_t start) {
    if (v8_field(heap, V8_TYPE_CODE_HEADER) == v8_field(heap, V8_TYPE_CODE))
        return header;
    uint64_t code = v8_as(heap, v8_word(heap, header, HEADER_CODE), V8_TYPE_CODE);
    return v8_word(heap, code, CODE_START) == start ? code : 0;
}

static uint32_t code_size(V8Heap *heap, uint64_t code) {
    return v8_word32(heap, code, v8_field(heap, V8_CODE_SIZE));
}

/* The nearest header before the address is that of its own code. */
uint64_t v8_code_at(V8Heap *heap, uint64_t address, uint64_t *start) {
    uint64_t words[SCAN_BYTES / 8];
    uint64_t at = address & ~(uint64_t)(HEADER_ALIGNMENT - 1);
    for (bool is_read = false; address - at < V8_CODE_MAX_BYTES; at -= HEADER_ALIGNMENT) {
        if (!is_read &&
            !process_memory_read(heap->memory, at - at % SCAN_BYTES, words, sizeof words))
            return 0;
        is_read = at % SCAN_BYTES != 0;
        if (v8_type_of_map(heap, words[at % SCAN_BYTES / 8]) != v8_field(heap, V8_TYPE_CODE_HEADER))
            continue;
        *start = at + v8_field(heap, V8_CODE_HEADER_BYTES);
        uint64_t code = code_of_header(heap, at + 1, *start);
        return address - *start < code_size(heap, code) ? code : 0;
    }
    return 0;
}

static uint64_t deopt_element(V8Heap *heap, uint64_t code, V8Field index) {
    return v8_element(heap, v8_member(heap, code, V8_CODE_DATA), v8_field(heap, index));
}

static void identify(V8Heap *heap, V8Object *object, uint64_t serial) {
    uint64_t facts[] = {object->kind, object->start, object->size, serial,
                        v8_function_id(heap, object->function)};
    object->identity = XXH3_64bits(facts, sizeof facts) | 1;
}

static void find_other_code(V8Heap *heap, uint32_t kind, V8Object *object) {
    g_autoptr(GBytes) bytes = kind == KIND_BUILTIN && object->size <= INTERPRETER_MAX_BYTES
                                  ? v8_bytes(heap, object->start, object->size)
                                  : NULL;
    object->mark = bytes ? v8_find_dispatch(g_bytes_get_data(bytes, NULL), object->size) : 0;
    object->kind = object->mark ? V8_INTERPRETER : V8_OTHER_CODE;
    identify(heap, object, object->object);
}

static bool find_code(V8Functions *functions, uint64_t address, const uint64_t *hints,
                      V8Object *object) {
    V8Heap *heap = functions->heap;
    uint64_t code = object->object = v8_code_at(heap, address, &object->start);
    if (!code)
        return false;
    object->size = code_size(heap, code);
    uint32_t kind = v8_word32(heap, code, v8_field(heap, V8_CODE_FLAGS)) & KIND_MASK;
    if (kind < v8_field(heap, V8_KIND_BASELINE)) {
        find_other_code(heap, kind, object);
        return true;
    }
    if (kind == v8_field(heap, V8_KIND_BASELINE)) {
        object->kind = V8_BASELINE;
        object->function =
            v8_function_of_bytecode(functions, v8_bytecode_of(heap, code), hints, V8_HINTS);
        /* On x86-64 it calls a builtin to make its frame. */
        const InstructionSet *set = V8_INSTRUCTION_SET;
        if (set->link == NO_REGISTER)
            object->mark =
                MAX(v8_leaf_after_first_call(heap->memory, set, object->start), object->start) -
                object->start;
        identify(heap, object, v8_bytecode_of(heap, code));
        return v8_function_data(heap, object->function) == code;
    }
    object->kind = V8_OPTIMIZED;
    object->is_maglev = kind == v8_field(heap, V8_KIND_BASELINE) + 1;
    object->function = deopt_element(heap, code, V8_DEOPT_FUNCTION);
    if (v8_as(heap, object->function, V8_TYPE_FUNCTION_WRAPPER))
        object->function = v8_word(heap, object->function, WRAPPER_FUNCTION);
    identify(heap, object, deopt_element(heap, code, V8_DEOPT_ID));
    return v8_function_is_alive(functions, object->function);
}

V8Object v8_object_find(V8Functions *functions, bool is_bytecode, uint64_t address,
                        const uint64_t hints[V8_HINTS]) {
    V8Heap *heap = functions->heap;
    V8Object nothing = {.kind = V8_NOTHING, .start = address, .size = 1}, object = nothing;
    if (!is_bytecode)
        return find_code(functions, address, hints, &object) ? object : nothing;
    object.kind = V8_BYTECODE;
    object.object = address;
    object.function = v8_function_of_bytecode(functions, address, hints, V8_HINTS);
    object.mark = MIN(v8_length(heap, address), INT32_MAX - 1);
    identify(heap, &object, object.mark);
    return object.function ? object : nothing;
}

typedef struct {
    V8Heap *heap;
    V8ScriptSender *send;
    void *data;
    GString *out;
} Places;

static bool put_site(const Places *places, uint64_t function, V8Range call) {
    V8Heap *heap = places->heap;
    uint32_t start = 0;
    uint64_t script = v8_function_script(heap, v8_as(heap, function, V8_TYPE_FUNCTION));
    g_autofree char *name = script ? v8_function_name(heap, function, &start) : NULL;
    bool is_read = name && places->send(script, places->data);
    put_span(places->out, is_read ? name : "", is_read ? strlen(name) : 0);
    put_varint(places->out, is_read ? v8_script_id(heap, script) : 0);
    put_varint(places->out, (uint64_t)start + 1);
    put_varint(places->out, call.site);
    put_varint(places->out, call.position);
    return is_read;
}

/* Each inlining has the position of its call, and its function's index among the literals. */
static bool put_sites(const Places *places, const V8Object *object, uint32_t *n_sites) {
    V8Heap *heap = places->heap;
    uint64_t code = object->kind == V8_OPTIMIZED ? object->object : 0;
    g_autoptr(GBytes) table = v8_byte_array(heap, deopt_element(heap, code, V8_DEOPT_INLININGS));
    uint64_t literals = deopt_element(heap, code, V8_DEOPT_LITERALS);
    Cursor inlinings = v8_cursor(table);
    *n_sites = 1 + cursor_left(&inlinings) / INLINING_BYTES;
    put_varint(places->out, *n_sites);
    if ((code && !table) || *n_sites > V8_SITES_MAX ||
        !put_site(places, object->function, (V8Range){0}))
        return false;
    for (uint32_t site = 1; site < *n_sites; site++, inlinings.at += INLINING_BYTES) {
        uint64_t packed;
        int32_t index;
        memcpy(&packed, inlinings.at, sizeof packed);
        memcpy(&index, inlinings.at + INLINING_LITERAL, sizeof index);
        V8Range call = v8_unpack_position(0, packed);
        if (call.site >= site)
            return false;
        put_site(places,
                 index == -1 ? object->function
                             : v8_strengthen(v8_element(heap, literals, (uint32_t)index)),
                 call);
    }
    return true;
}

bool v8_object_put_places(V8Heap *heap, const V8Object *object, V8ScriptSender *send, void *data,
                          GString *out) {
    uint32_t n_sites, last_offset = 0;
    if (!put_sites(&(Places){heap, send, data, out}, object, &n_sites))
        return false;
    g_autoptr(GArray) ranges = v8_positions_read(heap, object);
    put_varint(out, ranges->len);
    for (guint i = 0; i < ranges->len; i++) {
        const V8Range *range = &g_array_index(ranges, V8Range, i);
        if (range->site >= n_sites)
            return false;
        put_varint(out, range->offset - last_offset);
        put_varint(out, range->site);
        put_varint(out, range->position);
        last_offset = range->offset;
    }
    return !process_memory_is_spent(heap->memory);
}
