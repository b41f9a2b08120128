/* A Java method's name, file and lines, read from the JVM's metadata. */
#pragma once

#include "lib/hotspot/jvm_layout.h"

typedef struct {
    uint16_t bytecode, line; /* the line begins at that offset in the method's bytecode */
} JvmLine;

/* What an interpreted frame of the method must agree with. */
typedef struct {
    uint64_t address;
    uint64_t fingerprint;
    uint64_t pool_cache;
    uint64_t bytecode_start, bytecode_size; /* the size of a native method is 0 */
    uint64_t is_permanent;                  /* its class can never be unloaded */
} JvmMethodFacts;

typedef struct {
    JvmMethodFacts facts;
    char *name;          /* as in "java.util.HashMap.get", in UTF-8 */
    char *file;          /* as in "java/util/HashMap.java"; or empty */
    uint32_t first_line; /* the lowest; 0 if it has no lines */
    GArray *lines;       /* JvmLine, in the order of the bytecode */
} JvmMethod;

/* NULL if no method is there. */
JvmMethod *jvm_method_read(const Jvm *jvm, uint64_t address);
void jvm_method_free(JvmMethod *method);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(JvmMethod, jvm_method_free)

/* Tells a method from one that a redefinition of its class has put at its address. */
uint64_t jvm_method_fingerprint(const Jvm *jvm, uint64_t address);
/* 0 if it has none. */
uint32_t jvm_line_at(const JvmLine *lines, size_t n_lines, uint64_t bytecode);
