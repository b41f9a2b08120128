/* What the in-kernel helper's programs and the daemon share. Both compilers read this file.
 *
 * The sample program runs just before the kernel writes a sample, and writes records into the same
 * ring. Those about the sample are its *parts*: the frames of an interpreter, and then the stack in
 * pieces. A *note* is about no sample, and is passed on even if its sample is lost. */
#pragma once

#include <stdint.h>

#define HELPER_RECORD_BYTES_MAX 16384 /* behind the header */
#define HELPER_STACK_BYTES_MAX (256 << 10)
#define HELPER_OUTER_STACK_BYTES (64 << 10)
#define INITIAL_PID_NAMESPACE 0xeffffffcu

/* Functions may use this much below the stack pointer, and signals leave it alone. */
#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#define RED_ZONE_BYTES 128
#else
#define RED_ZONE_BYTES 0
#endif

typedef enum {
    HELPER_STACK = 1,   /* bytes of the stack, in rising order; a page may be missing between two */
    HELPER_OUTER_STACK, /* likewise, the outer end of a stack that is too deep to take whole */
    HELPER_RUNTIME,     /* what walk_runtime() wrote; becomes the sample's `stack.runtime` */
    HELPER_NOTE,        /* what a walker gave to emit_note() */
} HelperRecordKind;

typedef enum {
    HELPER_HAS_UID = 1 << 0,
    HELPER_CONTAINED = 1 << 1, /* in a pid namespace below the daemon's */
} HelperUserFlags;

/* The bytes follow it, aligned to 8. */
typedef struct {
    uint32_t
        raw_size; /* perf's own, which is not emitted: the bytes from `kind` on, with padding */
    uint8_t kind;
    uint8_t user_flags; /* HelperUserFlags */
    uint16_t part;      /* how many parts of this sample came before */
    uint32_t size;      /* of the bytes */
    uint32_t uid;       /* the thread's real one */
    uint64_t event_id;  /* of the event that took the sample */
    uint64_t address;   /* of the first byte of a HELPER_STACK */
} HelperHeader;

/* Totals of what the kernel has discarded; see programs/discards.h. */
typedef struct {
    uint64_t samples;
    uint64_t gaps; /* runs of them */
} HelperDiscards;

/* The one value of an object's map of settings. */
typedef struct {
    uint32_t whole_stack_bytes; /* a stack that is known to end within this is taken whole */
    uint32_t stack_bytes;       /* of any other, this much is taken */
    uint32_t pid_namespace;     /* the daemon's, as an inode number */
} HelperSettings;
