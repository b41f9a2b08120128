/* Where one build of V8 keeps things, read from its file alone. Node.js exports many offsets as
 * v8dbg_ symbols. A table by version has those that it lacks. */
#pragma once

#include <gelf.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum {
    /* Instance types. */
    V8_TYPE_BYTECODE,
    V8_TYPE_CODE,
    V8_TYPE_CODE_HEADER, /* of what precedes the instructions */
    V8_TYPE_DEBUG_INFO,
    V8_TYPE_FUNCTION, /* a SharedFunctionInfo, which all closures of one function share */
    V8_TYPE_FUNCTION_WRAPPER,
    V8_TYPE_INTERPRETER_DATA,
    V8_TYPE_SCOPE,
    V8_TYPE_SCRIPT,
    V8_TYPE_WEAK_LIST,
    V8_TYPE_BYTES,
    V8_TYPE_TRUSTED_BYTES,

    /* Offsets in objects. */
    V8_BYTECODE_DATA,
    V8_BYTECODE_POSITIONS,
    V8_CLOSURE_FUNCTION,
    V8_CODE_DATA, /* baseline code's bytecode, or optimized code's deoptimization data */
    V8_CODE_FLAGS,
    V8_CODE_POSITIONS,
    V8_CODE_SIZE,
    V8_CODE_HEADER_BYTES,
    V8_FUNCTION_FLAGS,
    V8_FUNCTION_SCOPE,
    V8_FUNCTION_SCRIPT,
    V8_PAGE_METADATA, /* 0 if the page itself points at its heap */
    V8_PAGE_HEAP,
    V8_SAFEPOINTS_LENGTH, /* in Maglev's table */
    V8_HEAP_ISOLATE,
    V8_HEAP_COLLECTIONS, /* the count of major ones */
    V8_HEAP_STATE_BEFORE_COLLECTIONS,

    /* Indexes and constants. */
    V8_DEOPT_LITERALS,
    V8_DEOPT_ID,
    V8_DEOPT_FUNCTION,
    V8_DEOPT_INLININGS,
    V8_SCOPE_FIRST_LOCAL,
    V8_SCOPE_TYPE_MODULE,
    V8_KIND_BASELINE,
    V8_FRAME_WASM,
    V8_BYTECODE_REGISTER,
    V8_BYTECODE_OFFSET_REGISTER,
    V8_N_FIELDS,
} V8Field;

#define V8_DISPATCHES_MAX 4
#define V8_BYTECODES_MAX 256

typedef struct {
    uint32_t fields[V8_N_FIELDS];
    /* Offsets in the file. Builtins are V8's own generated code, which has no unwind table. */
    uint64_t builtins_start, builtins_end;
    uint64_t dispatches[V8_DISPATCHES_MAX];      /* see v8_find_dispatch(); 0 past the last */
    uint8_t bytecode_sizes[3][V8_BYTECODES_MAX]; /* with operands of 1, 2 and 4 bytes */
} V8Layout;

/* If it fails, `why` has the reason, or stays empty for a file that holds no V8. */
bool v8_layout_read(Elf *elf, V8Layout *layout, GString *why);

/* The interpreter calls the handlers of all bytecodes from one place, the dispatch. Returns the
 * offset of the first such call's return address in the code, or 0. */
size_t v8_find_dispatch(const uint8_t *code, size_t size);
