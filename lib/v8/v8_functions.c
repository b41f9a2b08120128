#include "lib/v8/v8_functions.h"

#include "lib/base/hash.h"
#include "lib/v8/v8_string.h"

#define ISOLATE_MAX_BYTES (256 << 10) /* up to its Heap */
#define ROOTS_MAX 2048
#define INLINE_LOCAL_NAMES_MAX 74

enum { /* offsets that all known versions share */
    DEBUG_INFO_SCRIPT = 24,
    FUNCTION_DATA = 8,
    INTERPRETER_DATA_BYTECODE = 8,
    SCOPE_FLAGS = 8,
    SCOPE_N_LOCALS = 24,
    SCOPE_EARLY_POSITIONS = 32,
    SCRIPT_SOURCE = 8,
    SCRIPT_NAME = 16,
    SCRIPT_LINE_OFFSET = 24,
    SCRIPT_ID = 64,
    SCRIPT_FUNCTIONS = 88,
    VECTOR_FUNCTION = 24,
    WEAK_LIST_LENGTH = 16,
    WEAK_LIST_DATA = 24,
};

enum { /* of a ScopeInfo's flags */
    SCOPE_TYPE = 15,
    HAS_CLASS_VARIABLE = 1 << 10,
    HAS_NAME = 3 << 12,
    HAS_INFERRED_NAME = 1 << 14,
};

static bool is_script_list(V8Heap *heap, uint64_t list) {
    if (!v8_as(heap, list, V8_TYPE_WEAK_LIST))
        return false;
    uint64_t n = MIN(v8_word(heap, list, WEAK_LIST_LENGTH) >> 32, 16);
    for (uint64_t i = 0; i < n; i++)
        if (v8_as(heap, v8_strengthen(v8_word(heap, list, WEAK_LIST_DATA + 8 * i)), V8_TYPE_SCRIPT))
            return true;
    return false;
}

/* The Heap lies inside the Isolate. That begins with the roots, of which only one is a weak list of
 * scripts. */
uint64_t v8_find_script_list(V8Heap *heap, uint64_t heap_address) {
    uint64_t isolate =
        process_memory_number(heap->memory, heap_address + v8_field(heap, V8_HEAP_ISOLATE), 8);
    for (uint64_t i = 0; heap_address - isolate < ISOLATE_MAX_BYTES && i < ROOTS_MAX; i++)
        if (is_script_list(heap, process_memory_number(heap->memory, isolate + 8 * i, 8)))
            return isolate + 8 * i;
    return 0;
}

void v8_functions_clear(V8Functions *functions) {
    g_clear_pointer(&functions->list, g_bytes_unref);
    g_clear_pointer(&functions->by_bytecode, g_hash_table_unref);
}

/* Weak pointers, oldest first. The list is replaced when it grows, and may be young. */
static const uint64_t *scripts(V8Functions *functions, size_t *n) {
    V8Heap *heap = functions->heap;
    for (unsigned i = 0; i < 3 && !functions->list; i++) {
        process_memory_forget(heap->memory);
        uint64_t list = process_memory_number(heap->memory, functions->list_root, 8);
        uint64_t length = v8_word(heap, list, WEAK_LIST_LENGTH) >> 32;
        if (v8_as(heap, list, V8_TYPE_WEAK_LIST) && length <= V8_SCRIPTS_MAX)
            functions->list = v8_bytes(heap, list - 1 + WEAK_LIST_DATA, 8 * length);
        process_memory_forget(heap->memory);
        if (process_memory_number(heap->memory, functions->list_root, 8) != list)
            g_clear_pointer(&functions->list, g_bytes_unref);
    }
    if (!functions->list)
        functions->list = g_bytes_new(NULL, 0);
    const uint64_t *words = g_bytes_get_data(functions->list, n);
    *n /= sizeof *words;
    return words;
}

uint64_t v8_function_script(V8Heap *heap, uint64_t function) {
    uint64_t script = v8_member(heap, function, V8_FUNCTION_SCRIPT);
    if (v8_as(heap, script, V8_TYPE_DEBUG_INFO))
        script = v8_word(heap, script, DEBUG_INFO_SCRIPT);
    return v8_as(heap, script, V8_TYPE_SCRIPT);
}

static uint32_t number_in_script(V8Heap *heap, uint64_t function) {
    return v8_word32(heap, function, (uint64_t)v8_field(heap, V8_FUNCTION_FLAGS) + 4);
}

uint32_t v8_script_id(V8Heap *heap, uint64_t script) {
    return v8_word(heap, script, SCRIPT_ID) >> 32;
}

uint64_t v8_function_id(V8Heap *heap, uint64_t function) {
    return (uint64_t)v8_script_id(heap, v8_function_script(heap, function)) << 32 |
           number_in_script(heap, function);
}

bool v8_function_is_alive(V8Functions *functions, uint64_t function) {
    V8Heap *heap = functions->heap;
    uint64_t script = v8_function_script(heap, v8_as(heap, function, V8_TYPE_FUNCTION));
    if (!script || v8_strengthen(v8_element(heap, v8_word(heap, script, SCRIPT_FUNCTIONS),
                                            number_in_script(heap, function))) != function)
        return false;
    size_t n;
    for (const uint64_t *listed = scripts(functions, &n); n > 0; n--)
        if (v8_strengthen(listed[n - 1]) == script)
            return true;
    return false;
}

uint64_t v8_function_data(V8Heap *heap, uint64_t function) {
    return v8_word(heap, v8_as(heap, function, V8_TYPE_FUNCTION), FUNCTION_DATA);
}

uint64_t v8_bytecode_of(V8Heap *heap, uint64_t data) {
    if (v8_as(heap, data, V8_TYPE_CODE))
        data = v8_member(heap, data, V8_CODE_DATA);
    if (v8_as(heap, data, V8_TYPE_INTERPRETER_DATA))
        data = v8_word(heap, data, INTERPRETER_DATA_BYTECODE);
    return v8_as(heap, data, V8_TYPE_BYTECODE);
}

static bool has_bytecode(V8Functions *functions, uint64_t function, uint64_t bytecode) {
    V8Heap *heap = functions->heap;
    return v8_bytecode_of(heap, v8_function_data(heap, function)) == bytecode &&
           v8_function_is_alive(functions, function);
}

static guint hash_address(gconstpointer address) {
    return hash_pair(GPOINTER_TO_SIZE(address), 0) >> 32;
}

/* Adds a script's functions to `by_bytecode`. */
static void search_script(V8Functions *functions, uint64_t script) {
    V8Heap *heap = functions->heap;
    uint64_t array = v8_word(heap, v8_as(heap, script, V8_TYPE_SCRIPT), SCRIPT_FUNCTIONS);
    uint64_t n = MIN(v8_length(heap, array), functions->search_max);
    functions->search_max -= MAX(n, 1);
    for (uint64_t i = 0; i < n; i++) {
        uint64_t function = v8_strengthen(v8_word(heap, array, V8_ARRAY_DATA + 8 * i));
        uint64_t bytecode = v8_bytecode_of(heap, v8_function_data(heap, function));
        if (bytecode)
            g_hash_table_insert(functions->by_bytecode, GSIZE_TO_POINTER(bytecode),
                                GSIZE_TO_POINTER(function));
    }
}

/* Goes on where the last search stopped, from the newest script to the oldest. */
static uint64_t search(V8Functions *functions, uint64_t bytecode) {
    size_t n;
    const uint64_t *listed = scripts(functions, &n);
    if (!functions->by_bytecode)
        functions->by_bytecode = g_hash_table_new(hash_address, NULL);
    for (;;) {
        void *function = g_hash_table_lookup(functions->by_bytecode, GSIZE_TO_POINTER(bytecode));
        if (function || functions->search_max == 0 || functions->n_searched_scripts == n)
            return GPOINTER_TO_SIZE(function);
        search_script(functions, v8_strengthen(listed[n - ++functions->n_searched_scripts]));
    }
}

uint64_t v8_function_of_bytecode(V8Functions *functions, uint64_t bytecode, const uint64_t *hints,
                                 size_t n_hints) {
    V8Heap *heap = functions->heap;
    if (!v8_as(heap, bytecode, V8_TYPE_BYTECODE))
        return 0;
    for (size_t i = 0; i < n_hints; i++) {
        uint64_t candidates[] = {hints[i], v8_member(heap, hints[i], V8_CLOSURE_FUNCTION),
                                 v8_word(heap, hints[i], VECTOR_FUNCTION)};
        for (size_t j = 0; j < G_N_ELEMENTS(candidates); j++)
            if (has_bytecode(functions, candidates[j], bytecode))
                return candidates[j];
    }
    uint64_t function = search(functions, bytecode);
    return has_bytecode(functions, function, bytecode) ? function : 0;
}

/* After its fixed fields a ScopeInfo has the names and kinds of its locals, and then the parts that
 * its flags announce. V8 13 has the positions among the fixed fields, and earlier ones last. */
char *v8_function_name(V8Heap *heap, uint64_t function, uint32_t *start_position) {
    uint64_t scope = v8_as(heap, v8_member(heap, function, V8_FUNCTION_SCOPE), V8_TYPE_SCOPE);
    if (!scope)
        return NULL;
    uint64_t at = SCOPE_FLAGS + 8 * (uint64_t)v8_field(heap, V8_SCOPE_FIRST_LOCAL);
    bool positions_are_early = at > SCOPE_EARLY_POSITIONS;
    uint32_t flags = v8_word32(heap, scope, SCOPE_FLAGS + (positions_are_early ? 0 : 4));
    uint64_t n_locals = v8_word(heap, scope, SCOPE_N_LOCALS) >> 32;
    if (positions_are_early && (flags & SCOPE_TYPE) == v8_field(heap, V8_SCOPE_TYPE_MODULE))
        at += 8;
    at += 8 * ((n_locals <= INLINE_LOCAL_NAMES_MAX ? n_locals : 1) + n_locals);
    at += flags & HAS_CLASS_VARIABLE ? 8 : 0;
    uint64_t names_at[2] = {flags & HAS_NAME ? at : 0};
    at += flags & HAS_NAME ? 16 : 0;
    names_at[1] = flags & HAS_INFERRED_NAME ? at : 0;
    at += flags & HAS_INFERRED_NAME ? 8 : 0;

    uint64_t start = v8_word(heap, scope, positions_are_early ? SCOPE_EARLY_POSITIONS : at);
    if ((uint32_t)start != 0 || v8_small_integer(start) < 0)
        return NULL;
    *start_position = start >> 32;
    for (size_t i = 0; i < G_N_ELEMENTS(names_at); i++) {
        if (!names_at[i] || !v8_is_string(heap, v8_word(heap, scope, names_at[i])))
            continue;
        char *name = v8_string_text(heap, scope, names_at[i]);
        if (!name || *name)
            return name;
        g_free(name);
    }
    return process_memory_is_spent(heap->memory) ? NULL : g_strdup("");
}

/* A module is known by its URL. A script with no name has `undefined`, which never moves. */
char *v8_script_file(V8Heap *heap, uint64_t script) {
    g_autofree char *name = v8_string_text(heap, script, SCRIPT_NAME);
    if (!name) {
        uint64_t value = v8_word(heap, script, SCRIPT_NAME);
        return v8_type(heap, value) == V8_NO_TYPE || v8_is_string(heap, value) ? NULL
                                                                               : g_strdup("");
    }
    if (!g_str_has_prefix(name, "file:///"))
        return g_steal_pointer(&name);
    char *path = g_uri_unescape_segment(name + strlen("file://"), strpbrk(name, "?#"), NULL);
    return path ? path : g_steal_pointer(&name);
}

GArray *v8_script_lines(V8Heap *heap, uint64_t script, int32_t *first_line) {
    *first_line =
        MIN(v8_small_integer(v8_word(heap, script, SCRIPT_LINE_OFFSET)), INT32_MAX - 1) + 1;
    return v8_string_line_starts(heap, script, SCRIPT_SOURCE);
}
