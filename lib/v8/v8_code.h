/* Finds the code or bytecode at an address, and says which function and position each part of it
 * stands for. v8_protocol.h has the terms. */
#pragma once

#include "lib/v8/v8_functions.h"
#include "lib/v8/v8_protocol.h"

#define V8_CODE_MAX_BYTES (1 << 20)

typedef struct {
    V8ObjectKind kind;
    uint64_t start, size; /* of the instructions; a bytecode array has its pointer, and 1 */
    uint64_t identity;    /* equal for two objects only if the same places describe both */
    uint64_t function;
    uint64_t mark;
    uint64_t object; /* the Code or BytecodeArray */
    bool is_maglev;
} V8Object;

/* The Code whose instructions hold the address; or 0. */
uint64_t v8_code_at(V8Heap *heap, uint64_t address, uint64_t *start);

/* The hints are those of v8_function_of_bytecode(). */
V8Object v8_object_find(V8Functions *functions, bool is_bytecode, uint64_t address,
                        const uint64_t hints[V8_HINTS]);

/* Makes sure that the collector gets the script. False if it cannot be read. */
typedef bool V8ScriptSender(uint64_t script, void *data);

/* For a function's object. False if that function cannot be read. */
bool v8_object_put_places(V8Heap *heap, const V8Object *object, V8ScriptSender *send, void *data,
                          GString *out);
