/* The functions and scripts of one isolate. A function here is a SharedFunctionInfo.
 *
 * A dead object may still look whole, and point at places that others have taken since. So a
 * function counts as alive only if the isolate's list of scripts leads to it. That list is weak,
 * and each major collection clears the dead out of it. */
#pragma once

#include "lib/v8/v8_heap.h"

#define V8_SCRIPTS_MAX (1 << 18)

typedef struct {
    V8Heap *heap;
    uint64_t list_root;  /* from v8_find_script_list() */
    uint64_t search_max; /* how many functions may still be looked at to find a bytecode's */
    GBytes *list;        /* read when it is first needed */
    GHashTable *by_bytecode;
    size_t n_searched_scripts;
} V8Functions;

/* The address of the root that points at the list of scripts; or 0. */
uint64_t v8_find_script_list(V8Heap *heap, uint64_t heap_address);
void v8_functions_clear(V8Functions *functions);

bool v8_function_is_alive(V8Functions *functions, uint64_t function);
/* The living function that has that bytecode array. Each hint may be that function, a closure of it
 * or its feedback vector, or anything else. If none helps, the scripts are searched. */
uint64_t v8_function_of_bytecode(V8Functions *functions, uint64_t bytecode, const uint64_t *hints,
                                 size_t n_hints);

uint64_t v8_function_script(V8Heap *heap, uint64_t function);
/* Its bytecode array, or else its baseline code. */
uint64_t v8_function_data(V8Heap *heap, uint64_t function);
/* From a function's data, or baseline code. */
uint64_t v8_bytecode_of(V8Heap *heap, uint64_t data);
/* No other function of the isolate ever has the same. */
uint64_t v8_function_id(V8Heap *heap, uint64_t function);
/* Returns its name, which is empty if it is anonymous; or NULL. Positions count characters. */
char *v8_function_name(V8Heap *heap, uint64_t function, uint32_t *start_position);

uint32_t v8_script_id(V8Heap *heap, uint64_t script);
char *v8_script_file(V8Heap *heap, uint64_t script); /* empty if it has none; or NULL */
/* See v8_string_line_starts(). An embedder may give a script's first line any number. */
GArray *v8_script_lines(V8Heap *heap, uint64_t script, int32_t *first_line);
