#include "daemon/slice/slice_function.h"

#define OVERHEAD_BYTES 48 /* of two allocations and an entry of the table */

struct SliceFunction {
    RuntimeFunction *content;
    uint64_t stamp; /* of the slice in which it has `number` */
    uint32_t number;
    bool is_numbered;
    grefcount references;
};

static GHashTable *interned; /* from a content to its SliceFunction */

SliceFunction *slice_function_get(const RuntimeFunction *function) {
    if (!interned)
        interned = g_hash_table_new(runtime_function_hash, runtime_function_equal);
    g_autofree RuntimeFunction *content = runtime_function_copy(function);
    SliceFunction *known = g_hash_table_lookup(interned, content);
    if (known)
        return slice_function_ref(known);
    SliceFunction *made = g_new0(SliceFunction, 1);
    made->content = g_steal_pointer(&content);
    g_ref_count_init(&made->references);
    g_hash_table_insert(interned, made->content, made);
    return made;
}

SliceFunction *slice_function_ref(SliceFunction *function) {
    g_ref_count_inc(&function->references);
    return function;
}

void slice_function_unref(SliceFunction *function) {
    if (!function || !g_ref_count_dec(&function->references))
        return;
    g_hash_table_remove(interned, function->content);
    g_free(function->content);
    g_free(function);
}

SliceFunction *slice_function_unnamed(Language language) {
    static SliceFunction *unnamed[N_LANGUAGES];
    if (!unnamed[language])
        unnamed[language] = slice_function_get(runtime_function_unnamed(language));
    return unnamed[language];
}

const RuntimeFunction *slice_function_content(const SliceFunction *function) {
    return function->content;
}

size_t slice_function_bytes(const SliceFunction *function) {
    return sizeof *function + runtime_function_bytes(function->content) + OVERHEAD_BYTES;
}

Frame open_slice_function_frame(OpenSlice *slice, SliceFunction *function, uint32_t line,
                                bool inlined) {
    if (function->stamp != slice->stamp || !function->is_numbered) {
        FunctionTable *table = stack_tree_functions(slice->record->stacks);
        if (function_table_bytes(table) > OPEN_SLICE_FUNCTION_BYTES_MAX &&
            !function_table_has(table, function->content)) {
            const RuntimeFunction *unnamed = runtime_function_unnamed(function->content->language);
            return frame_of_function(function_table_add(table, unnamed), 0, inlined);
        }
        function->number = function_table_add(table, function->content);
        function->stamp = slice->stamp;
        function->is_numbered = true;
    }
    return frame_of_function(function->number, line, inlined);
}
