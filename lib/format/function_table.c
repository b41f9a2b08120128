#include "lib/format/function_table.h"

#define ENTRY_OVERHEAD_BYTES 48

struct FunctionTable {
    GPtrArray *functions;
    GHashTable *numbers;
    size_t bytes;
};

FunctionTable *function_table_new(void) {
    FunctionTable *table = g_new0(FunctionTable, 1);
    table->functions = g_ptr_array_new_with_free_func(g_free);
    table->numbers = g_hash_table_new(runtime_function_hash, runtime_function_equal);
    return table;
}

void function_table_free(FunctionTable *table) {
    if (!table)
        return;
    g_hash_table_unref(table->numbers);
    g_ptr_array_unref(table->functions);
    g_free(table);
}

uint32_t function_table_add(FunctionTable *table, const RuntimeFunction *function) {
    void *number;
    if (g_hash_table_lookup_extended(table->numbers, function, NULL, &number))
        return GPOINTER_TO_UINT(number);
    /* The copy may be shorter, and so equal to one that is known. */
    g_autofree RuntimeFunction *copy = runtime_function_copy(function);
    if (g_hash_table_lookup_extended(table->numbers, copy, NULL, &number))
        return GPOINTER_TO_UINT(number);
    table->bytes += runtime_function_bytes(copy) + ENTRY_OVERHEAD_BYTES;
    g_hash_table_insert(table->numbers, copy, GUINT_TO_POINTER(table->functions->len));
    g_ptr_array_add(table->functions, g_steal_pointer(&copy));
    return table->functions->len - 1;
}

bool function_table_has(const FunctionTable *table, const RuntimeFunction *function) {
    return g_hash_table_contains(table->numbers, function);
}

const RuntimeFunction *function_table_get(const FunctionTable *table, uint32_t number) {
    return table->functions->pdata[number];
}

uint32_t function_table_size(const FunctionTable *table) {
    return table->functions->len;
}

size_t function_table_bytes(const FunctionTable *table) {
    return table->bytes;
}
