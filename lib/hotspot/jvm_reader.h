/* Answers the collector's questions about a HotSpot JVM.
 *
 * An empty question needs the file, and is answered with a JvmIntroduction. Any other is the
 * JvmLayout and then JvmRequests, in the order of their addresses. Its answer is a JvmProgress,
 * which was read last, and then records. Each is a JvmRecord byte and what that lists. What cannot
 * be found or confirmed has no record.
 *
 * A function is a uint32_t first line, a name and a file, each text with a NUL. An array is a
 * uint32_t count and its items. Nothing is aligned. */
#pragma once

#include "lib/hotspot/frame_state.h"
#include "lib/hotspot/jvm_method.h"
#include "lib/hotspot/jvm_progress.h"
#include "lib/hotspot/jvm_scopes.h"

#define JVM_ANSWER_BYTES (4 << 20) /* once an answer is this long, no more requests are begun */

typedef struct {
    uint64_t state; /* JvmState */
    JvmLayout layout;
    JvmProgress progress;
} JvmIntroduction;

typedef enum {
    JVM_ASK_RETURN,      /* the region of a return address, and its site */
    JVM_ASK_INSTRUCTION, /* the region of an instruction, its rules, and the site of its span */
    JVM_ASK_METHOD,
    JVM_CHECK_REGION, /* whether a region's blob still has the identity `expected` */
    JVM_CHECK_METHOD, /* whether a method still has that fingerprint */
    JVM_ASK_PROGRESS, /* nothing but the counters, which every answer has */
} JvmRequestKind;

typedef struct {
    uint64_t address, kind;
    uint64_t blob, expected;
} JvmRequest;

typedef enum {
    JVM_RECORD_REGION, /* a JvmRegion, and a function */
    JVM_RECORD_RULES,  /* of the last region: an array of JvmRule, and one of JvmSpan */
    JVM_RECORD_SITE,   /* in it: a uint64_t address, and an array of uint32_t line and function */
    JVM_RECORD_METHOD, /* JvmMethodFacts, a function, and an array of JvmLine */
    JVM_RECORD_CONFIRMED, /* the JvmRequest of a check */
} JvmRecord;

typedef enum {
    JVM_COMPILED,
    JVM_NATIVE_WRAPPER,
    JVM_INTERPRETER,
    JVM_STUB,
} JvmRegionKind;

/* The code of one nmethod or stub, or the interpreter. Its blob had the same identity before and
 * after all that is told of it was read. */
typedef struct {
    uint64_t start, end;
    uint64_t blob, identity;
    uint32_t kind;
    uint32_t is_permanent; /* it is made as the JVM starts, and never freed */
    uint64_t frame_bytes;
    uint64_t calls_end; /* in a stub, return addresses below this have a frame of that size */
    uint64_t deopt_handlers[2], original_pc_offset;
} JvmRegion;

RuntimeReader jvm_reader_answer;
