/* A blob is one allocation in the JVM's code cache: a compiled method (an nmethod), the
 * interpreter, or one or more stubs. */
#pragma once

#include "lib/hotspot/jvm_layout.h"

#define JVM_BLOB_BYTES_MAX (4 << 20)
#define JVM_BLOB_NAME_BYTES 96

typedef struct {
    uint64_t address;
    uint64_t identity;   /* see jvm_blob_identity() */
    uint64_t start, end; /* of its code */
    uint64_t frame_bytes;
    char name[JVM_BLOB_NAME_BYTES];

    /* Only for an nmethod. All are addresses, but for the last. */
    uint64_t method;
    bool is_native;          /* it is the wrapper of a native method */
    uint64_t entries[3];     /* the verified one first; some may be 0 */
    uint64_t frame_complete; /* from where on the frame is built; or 0 */
    uint64_t stubs;          /* where the method's own code ends */
    uint64_t deopt_handlers[2];
    uint64_t metadata, scopes, pc_descs, pc_descs_end;
    uint64_t original_pc_offset; /* from the stack pointer of a deoptimised frame */
} JvmBlob;

/* The blob whose code holds the address. False if there is none, or it is not fit to run. */
bool jvm_blob_find(const Jvm *jvm, uint64_t address, JvmBlob *blob);

/* Stays the same until the blob is freed, or the methods that it refers to may be, and is 0 from
 * then on. It includes an nmethod's compile id, which the JVM never gives twice. */
uint64_t jvm_blob_identity(const Jvm *jvm, uint64_t blob);

/* Narrows a blob of many stubs to the one that holds the address, and returns true. If none does,
 * narrows it to the space between them. */
bool jvm_blob_narrow_to_stub(const Jvm *jvm, uint64_t address, JvmBlob *blob);
