/* A small model of a JVM's memory, laid out as version 17. It has an interpreter of one codelet,
 * and an nmethod of the method `outer`, with a call in the inlined method `inner`. */
#pragma once

#include <string.h>

#include "lib/hotspot/jvm_reader.h"

/* Addresses, which are also offsets in the memory. */
enum {
    MODEL_VERSION = 0x10,
    MODEL_HEAPS = 0x18,
    MODEL_UNLOADED = 0x20,
    MODEL_SWEEPS = 0x28,
    MODEL_SWEPT = 0x30,
    MODEL_SWEEP_PLACE = 0x38,
    MODEL_ARRAY = 0x40,
    MODEL_HEAP = 0x60,
    MODEL_SEGMENT_MAP = 0xa0,
    MODEL_TEXTS = 0xc0,
    MODEL_CLASS = 0x100,
    MODEL_LOADER = 0x120,
    MODEL_POOL = 0x160,
    MODEL_CLASS_NAME = 0x1a0,
    MODEL_OUTER_NAME = 0x1e0,
    MODEL_INNER_NAME = 0x200,
    MODEL_FILE_NAME = 0x220,
    MODEL_OUTER = 0x240,
    MODEL_INNER = 0x2c0,
    MODEL_CODE_CACHE = 0x400,
    MODEL_INTERPRETER = 0x480,
    MODEL_IN_INTERPRETER = 0x4d0,
    MODEL_NMETHOD = 0x510,
    MODEL_CODE = 0x600,
    MODEL_RETURN = 0x610,
    MODEL_BYTES = 0x700,

    MODEL_POOL_CACHE = 0x7777,
    MODEL_BYTECODE = 0x30, /* from a method's address */
    MODEL_FRAME_BYTES = 32,
};

typedef struct {
    JvmLayout layout;
    uint8_t bytes[MODEL_BYTES];
} ModelJvm;

static inline void model_put(ModelJvm *model, uint64_t address, uint64_t value) {
    memcpy(model->bytes + address, &value, sizeof value);
}

static inline void model_set(ModelJvm *model, uint64_t object, JvmField field, uint64_t value) {
    model_put(model, object + model->layout.fields[field], value);
}

static inline void model_set_symbol(ModelJvm *model, uint64_t address, const char *text) {
    model_put(model, address, strlen(text));
    memcpy(model->bytes + address + 2, text, strlen(text) + 1);
}

/* Gives those fields a word each, in order. */
static inline void model_lay_out(ModelJvm *model, JvmField first, JvmField last) {
    for (JvmField field = first; field <= last; field++)
        model->layout.fields[field] = 8 * (uint64_t)(field - first);
}

/* Bytecodes 0 to 3 are on `line`, and 4 to 7 on the next. */
static inline void model_add_method(ModelJvm *model, uint64_t at, uint64_t name, uint8_t line) {
    model_put(model, at, at); /* a Method and its ConstMethod lie in one place */
    model_set(model, at, JVM_CONSTANT_POOL, MODEL_POOL);
    model_set(model, at, JVM_CONSTANT_WORDS, 8);
    model_set(model, at, JVM_CONSTANT_FLAGS, 1);
    model_set(model, at, JVM_CONSTANT_CODE_SIZE, 8);
    model_set(model, at, JVM_CONSTANT_NAME_INDEX, name);
    memcpy(model->bytes + at + MODEL_BYTECODE + 8, (uint8_t[]){0xff, 0, 2 * line, 4 << 3 | 1, 0},
           5);
}

static inline void model_add_classes(ModelJvm *model) {
    uint64_t *fields = model->layout.fields;
    model_lay_out(model, JVM_METHOD_CONSTANT_PART, JVM_CONSTANT_NAME_INDEX);
    model_lay_out(model, JVM_POOL_CLASS, JVM_FILE_INDEX);
    model_lay_out(model, JVM_CLASS_NAME, JVM_CLASS_LOADER_DATA);
    model_lay_out(model, JVM_LOADER_OBJECT, JVM_LOADER_IS_OF_ONE_CLASS);
    fields[JVM_CONSTANT_BYTES] = MODEL_BYTECODE;
    fields[JVM_POOL_BYTES] = 16;
    fields[JVM_SYMBOL_TEXT] = 2;
    model_set(model, MODEL_CLASS, JVM_CLASS_NAME, MODEL_CLASS_NAME);
    model_set(model, MODEL_CLASS, JVM_CLASS_LOADER_DATA, MODEL_LOADER);
    model_set(model, MODEL_LOADER, JVM_LOADER_OBJECT, 1);
    model_set(model, MODEL_POOL, JVM_POOL_CLASS, MODEL_CLASS);
    model_set(model, MODEL_POOL, JVM_POOL_CACHE, MODEL_POOL_CACHE);
    model_set(model, MODEL_POOL, JVM_FILE_INDEX, 3);
    for (uint64_t i = 0; i < 3; i++)
        model_put(model, MODEL_POOL + 24 + 8 * i, MODEL_OUTER_NAME + 0x20 * i);
    model_set_symbol(model, MODEL_CLASS_NAME, "shop/Cart");
    model_set_symbol(model, MODEL_OUTER_NAME, "outer");
    model_set_symbol(model, MODEL_INNER_NAME, "inner");
    model_set_symbol(model, MODEL_FILE_NAME, "Cart.java");
    model_add_method(model, MODEL_OUTER, 1, 10);
    model_add_method(model, MODEL_INNER, 2, 20);
}

static inline void model_add_blob(ModelJvm *model, uint64_t at, uint64_t name, uint64_t start,
                                  uint64_t end) {
    model_set(model, at - 16, JVM_BLOCK_USED, 1);
    model_set(model, at, JVM_BLOB_NAME, name);
    model_set(model, at, JVM_BLOB_CODE, start);
    model_set(model, at, JVM_BLOB_CODE_END, end);
}

static inline void model_add_nmethod(ModelJvm *model) {
    enum {
        METADATA = 0x640,
        SCOPES = 0x650,
        SITES = 0x660
    };
    model_add_blob(model, MODEL_NMETHOD, MODEL_TEXTS, MODEL_CODE, METADATA);
    model_set(model, MODEL_NMETHOD, JVM_BLOB_FRAME_WORDS, MODEL_FRAME_BYTES / 8);
    model_set(model, MODEL_NMETHOD, JVM_BLOB_FRAME_COMPLETE, 5);
    model_set(model, MODEL_NMETHOD, JVM_NMETHOD_METHOD, MODEL_OUTER);
    model_set(model, MODEL_NMETHOD, JVM_NMETHOD_COMPILE_ID, 1);
    model_set(model, MODEL_NMETHOD, JVM_NMETHOD_VERIFIED_ENTRY, MODEL_CODE);
    model_set(model, MODEL_NMETHOD, JVM_NMETHOD_STUBS, METADATA - MODEL_NMETHOD);
    model_set(model, MODEL_NMETHOD, JVM_NMETHOD_DEOPT, MODEL_CODE + 0x30);
    model_set(model, MODEL_NMETHOD, JVM_NMETHOD_ORIGINAL_PC, 8);
    model_set(model, MODEL_NMETHOD, JVM_NMETHOD_METADATA, METADATA - MODEL_NMETHOD);
    model_set(model, MODEL_NMETHOD, JVM_NMETHOD_SCOPES, SCOPES);
    model_set(model, MODEL_NMETHOD, JVM_NMETHOD_PCS, SITES - MODEL_NMETHOD);
    model_set(model, MODEL_NMETHOD, JVM_NMETHOD_PCS_END, SITES + 32 - MODEL_NMETHOD);
    model_set(model, MODEL_NMETHOD, JVM_BLOB_OOP_MAPS, MODEL_VERSION);
    /* For x86-64: a prologue, a loop with a poll and a call, and an epilogue. */
    static const uint8_t code[] = {0x55, 0x48, 0x83, 0xec, 0x10, 0x41, 0x85, 0x02,
                                   0x48, 0xff, 0xc0, 0xe8, 0x00, 0x10, 0x00, 0x00,
                                   0x75, 0xf3, 0x48, 0x83, 0xc4, 0x10, 0x5d, 0xc3};
    memcpy(model->bytes + MODEL_CODE, code, sizeof code);
    model_put(model, METADATA, MODEL_OUTER);
    model_put(model, METADATA + 8, MODEL_INNER);
    memcpy(model->bytes + SCOPES, (uint8_t[]){0, 0, 1, 1 + 5, 1, 2, 1 + 2}, 7);
    memcpy(model->bytes + SITES, (JvmSite[]){{5, 4, {0}}, {MODEL_RETURN - MODEL_CODE, 4, {0}}}, 32);
}

static inline void model_jvm_init(ModelJvm *model) {
    *model = (ModelJvm){.layout = {17, MODEL_CODE_CACHE, MODEL_BYTES, MODEL_INTERPRETER,
                                   MODEL_INTERPRETER + 0x80, .unloaded_at = MODEL_UNLOADED}};
    uint64_t *fields = model->layout.fields;
    fields[JVM_VERSION_AT] = MODEL_VERSION;
    fields[JVM_HEAPS_AT] = MODEL_HEAPS;
    fields[JVM_SWEEPS_AT] = MODEL_SWEEPS;
    fields[JVM_SWEPT_AT] = MODEL_SWEPT;
    fields[JVM_SWEEP_PLACE_AT] = MODEL_SWEEP_PLACE;
    fields[JVM_ARRAY_DATA] = fields[JVM_SPACE_HIGH] = 8;
    fields[JVM_HEAP_SEGMENT_MAP] = 16;
    fields[JVM_HEAP_SEGMENT_SHIFT] = 32;
    fields[JVM_BLOCK_BYTES] = 16;
    fields[JVM_CODELET_BYTES] = 24;
    model_lay_out(model, JVM_CODELET_SIZE, JVM_CODELET_BYTECODE);
    model_lay_out(model, JVM_BLOB_NAME, JVM_NMETHOD_IMMUTABLE_DATA);
    model_put(model, MODEL_VERSION, 17);
    model_put(model, MODEL_HEAPS, MODEL_ARRAY);
    memcpy(model->bytes + MODEL_ARRAY, (uint64_t[]){1, MODEL_ARRAY + 16, MODEL_HEAP}, 24);
    memcpy(model->bytes + MODEL_HEAP,
           (uint64_t[]){MODEL_CODE_CACHE, MODEL_BYTES, MODEL_SEGMENT_MAP, 0, 7}, 40);
    memcpy(model->bytes + MODEL_SEGMENT_MAP, (uint8_t[]){0, 1, 0, 1, 2, 3}, 6);
    memcpy(model->bytes + MODEL_TEXTS, "nmethod\0Interpreter\0nop", 24);
    model_add_blob(model, MODEL_CODE_CACHE + 16, MODEL_TEXTS + 8, MODEL_INTERPRETER,
                   model->layout.interpreter_end);
    model_set(model, MODEL_INTERPRETER, JVM_CODELET_SIZE, 0x80);
    model_set(model, MODEL_INTERPRETER, JVM_CODELET_NAME, MODEL_TEXTS + 20);
    model_add_classes(model);
    model_add_nmethod(model);
}
