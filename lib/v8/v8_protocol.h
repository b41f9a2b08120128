/* What the collector asks V8's reader, and what it gets. Numbers are varints, and texts and
 * sections are spans (lib/format/bytes.h). A question begins with its V8Question.
 *
 * V8_ASK_LAYOUT needs the file. The answer is 1 and a V8Layout, or 0 and the reason.
 *
 * V8_ASK_THREADS needs the memory. The question has a V8Layout, and then for each thread:
 *
 *   tid, heap, root of its scripts      the last two from an earlier answer, or 0
 *   most functions to search
 *   address, size and XXH3 of a piece of its stack, or zeros
 *   span of script ids                  those that the collector has
 *   span of leaves                      each: 2 * an interrupted address, + 1 if in a builtin
 *   span of wants, by address           each: is_bytecode, address, identity, V8_HINTS hints
 *
 * The answer has for each thread:
 *
 *   tid, V8Outcome, heap, root of its scripts, count of major collections, time in ns,
 *   functions searched, CPU time in ns, whether that piece of its stack is the same
 *   span of scripts   each: id, file, signed number of the first line, 1 + count of later lines or
 *                     0, and the length of each line before those
 *   span of objects   each: V8ObjectKind, start, size, identity, function, mark, span of places
 *   span of leaves    each: as asked, V8LeafKind, register, signed offset, signed change of sp
 *
 * An object is the code or bytecode array at a wanted address. Its places are empty if the want had
 * its identity. Otherwise they are:
 *
 *   count of sites    each: name, script id, start position, caller's site, position of the call
 *   count of ranges   each: distance from the last one's start, site, position
 *
 * Site 0 is the object's own function, and the others are calls that were inlined into it. A site
 * with the script id 0 could not be read. Positions are 1 + characters into the script, or 0. */
#pragma once

#include <stdint.h>

#define V8_HINTS 4
#define V8_SITES_MAX 4096

typedef enum {
    V8_ASK_LAYOUT,
    V8_ASK_THREADS,
} V8Question;

typedef enum {
    V8_FAILED, /* only the leaves are given, and only those in builtins can be trusted */
    V8_BUSY,   /* a major collection got in the way; likewise */
    V8_READ,
    V8_N_OUTCOMES,
} V8Outcome;

typedef enum {
    V8_NOTHING,  /* was found at that address */
    V8_BYTECODE, /* with the length `mark` */
    V8_BASELINE, /* until the offset `mark`, it has no frame */
    V8_OPTIMIZED,
    V8_INTERPRETER, /* a copy of it, with the dispatch at the offset `mark` */
    V8_OTHER_CODE,  /* such as a regular expression's */
    V8_N_OBJECT_KINDS,
} V8ObjectKind;

typedef enum {
    V8_LEAF_UNKNOWN,
    V8_LEAF_UNCLEAR,     /* nothing nearby makes, uses or removes a frame */
    V8_LEAF_FRAMED,      /* the frame pointer is its own */
    V8_LEAF_IN_REGISTER, /* it is the caller's, and the return address is in that register */
    V8_LEAF_IN_MEMORY,   /* or at that offset from it */
    V8_N_LEAF_KINDS,
} V8LeafKind;

/* How to find the caller of an interrupted instruction. */
typedef struct {
    uint8_t kind, base;
    int32_t offset, sp_change;
} V8Leaf;
