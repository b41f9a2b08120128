/* Distinct functions of runtimes, numbered from 0 in the order met. */
#pragma once

#include "lib/format/runtime_function.h"

typedef struct FunctionTable FunctionTable;

FunctionTable *function_table_new(void);
void function_table_free(FunctionTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FunctionTable, function_table_free)

/* The function's number. It is copied if the table has no equal one. */
uint32_t function_table_add(FunctionTable *table, const RuntimeFunction *function);
bool function_table_has(const FunctionTable *table, const RuntimeFunction *function);
/* Lasts as long as the table. */
const RuntimeFunction *function_table_get(const FunctionTable *table, uint32_t number);
uint32_t function_table_size(const FunctionTable *table);
size_t function_table_bytes(const FunctionTable *table); /* in memory, roughly */
