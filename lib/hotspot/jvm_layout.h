/* Where a running HotSpot JVM keeps what everprof reads. libjvm.so exports tables of its
 * structures' offsets for debuggers. A few variables that they lack come from its symbol table. */
#pragma once

#include "lib/runtimes/runtime_reader.h"

/* What a version or a stripped library lacks is 0. */
typedef enum {
    JVM_VERSION_AT, /* addresses of variables */
    JVM_HEAPS_AT,
    JVM_CODE_LOW_AT,
    JVM_CODE_HIGH_AT,
    JVM_CODELETS_AT,
    JVM_JAVA_HEAP_AT,
    JVM_PERF_DATA_AT,
    JVM_STUB_LIST_AT,
    JVM_RETURN_BARRIER_AT,
    JVM_GC_EPOCH_AT,
    JVM_SWEEPS_AT,
    JVM_SWEPT_AT,
    JVM_SWEEP_PLACE_AT,
    JVM_UNLOAD_COUNTER_AT,

    JVM_N_COLLECTIONS, /* offsets of members */
    JVM_ARRAY_LENGTH,
    JVM_ARRAY_DATA,
    JVM_HEAP_MEMORY,
    JVM_HEAP_SEGMENT_MAP,
    JVM_HEAP_SEGMENT_SHIFT,
    JVM_SPACE_LOW,
    JVM_SPACE_HIGH,
    JVM_BLOCK_USED,
    JVM_QUEUE_BUFFER,
    JVM_QUEUE_END,
    JVM_CODELET_SIZE,
    JVM_CODELET_NAME,
    JVM_CODELET_BYTECODE,
    JVM_BLOB_NAME,
    JVM_BLOB_SIZE,
    JVM_BLOB_CODE,
    JVM_BLOB_CODE_END,
    JVM_BLOB_FRAME_WORDS,
    JVM_BLOB_FRAME_COMPLETE,
    JVM_BLOB_OOP_MAPS,
    JVM_BLOB_RELOCATION_SIZE,
    JVM_NMETHOD_METHOD,
    JVM_NMETHOD_COMPILE_ID,
    JVM_NMETHOD_STATE,
    JVM_NMETHOD_ENTRY,
    JVM_NMETHOD_VERIFIED_ENTRY,
    JVM_NMETHOD_OSR_ENTRY,
    JVM_NMETHOD_STUBS,
    JVM_NMETHOD_DEOPT,
    JVM_NMETHOD_HANDLE_DEOPT,
    JVM_NMETHOD_ORIGINAL_PC,
    JVM_NMETHOD_METADATA,
    JVM_NMETHOD_SCOPES,
    JVM_NMETHOD_PCS,
    JVM_NMETHOD_PCS_END,
    JVM_NMETHOD_IMMUTABLE_DATA,
    JVM_METHOD_CONSTANT_PART,
    JVM_CONSTANT_POOL,
    JVM_CONSTANT_WORDS,
    JVM_CONSTANT_FLAGS,
    JVM_CONSTANT_CODE_SIZE,
    JVM_CONSTANT_NAME_INDEX,
    JVM_CONSTANT_SIGNATURE_INDEX,
    JVM_POOL_CLASS,
    JVM_POOL_CACHE,
    JVM_FILE_INDEX, /* in the class in version 11, and later in the pool */
    JVM_CLASS_NAME,
    JVM_CLASS_POOL,
    JVM_CLASS_LOADER_DATA,
    JVM_LOADER_OBJECT,
    JVM_LOADER_NEXT,
    JVM_LOADER_IS_OF_ONE_CLASS,
    JVM_SYMBOL_LENGTH,
    JVM_SYMBOL_TEXT,

    JVM_BLOCK_BYTES, /* sizes of types */
    JVM_CODELET_BYTES,
    JVM_CONSTANT_BYTES,
    JVM_POOL_BYTES,
    N_JVM_FIELDS,
} JvmField;

typedef struct {
    uint64_t version;
    uint64_t code_start, code_end; /* of the whole code cache */
    uint64_t interpreter_start, interpreter_end;
    uint64_t return_barrier; /* what a virtual thread's oldest mounted frame may return to */
    uint64_t unloaded_at;    /* the count of unloaded classes */
    uint64_t fields[N_JVM_FIELDS];
} JvmLayout;

typedef struct {
    const JvmLayout *layout;
    ProcessMemory *memory;
} Jvm;

typedef enum {
    JVM_READY,
    JVM_STARTING,
    JVM_NOT_HOTSPOT,
    JVM_UNKNOWN_VERSION, /* the layout has only its `version` */
} JvmState;

/* The source needs its file and its memory. */
JvmState jvm_layout_read(const RuntimeSource *source, JvmLayout *layout);

/* These give 0 for what cannot be read. */
static inline uint64_t jvm_member(const Jvm *jvm, uint64_t object, JvmField field, size_t size) {
    return object ? process_memory_number(jvm->memory, object + jvm->layout->fields[field], size)
                  : 0;
}

static inline uint64_t jvm_variable(const Jvm *jvm, JvmField field, size_t size) {
    uint64_t address = jvm->layout->fields[field];
    return address ? process_memory_number(jvm->memory, address, size) : 0;
}

static inline uint64_t jvm_word(const Jvm *jvm, uint64_t address) {
    return process_memory_number(jvm->memory, address, sizeof(uint64_t));
}

/* A codelet is one piece of the interpreter. */
typedef struct {
    uint64_t start, end; /* of its code */
    char name[48];
    bool is_bytecode;
} JvmCodelet;

/* for (JvmCodelet codelet = {0}; jvm_next_codelet(jvm, &codelet);) */
bool jvm_next_codelet(const Jvm *jvm, JvmCodelet *codelet);
