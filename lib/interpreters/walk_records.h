/* What the daemon and the in-kernel walkers of interpreters tell each other. BPF programs include
 * this file too.
 *
 * A walker reads an interpreter's frames at the instant of a sample. It knows each function by a
 * hash of its content, never by an address, since interpreters reuse those. A definition tells what
 * a hash stands for. Each CPU sends one before it first uses the hash in a period, so the daemon
 * may forget any function that has not been defined for two periods. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/runtime_kind.h"

#define DEFINITION_PERIOD_BITS 37 /* a period is 2^37 ns, a little over two minutes */

/* What a walker must know of one ELF file that holds an interpreter. Addresses are as linked. A
 * process's bias is what must be added to them there. */
typedef struct {
    uint32_t kind;       /* a RuntimeKind */
    uint32_t serial;     /* the daemon's number for this build */
    uint64_t code_start; /* the address of its first executable segment */
    uint64_t code_shift; /* that, less the segment's offset in the file */
    uint64_t layout[32]; /* the language's own struct */
} InterpreterBuild;

/* Names the file of a build. Devices are left out, as an overlay shows the daemon other ones. */
typedef struct {
    uint32_t inode, size; /* the low bits of each */
} InterpreterFileKey;

#define INTERPRETER_BUILDS_MAX 512
#define INTERPRETER_PLACES_MAX 16384

/* Where a process has its interpreter. */
typedef struct {
    InterpreterFileKey file;
    uint64_t bias;
    uint64_t run; /* is new at each exec, and is inherited by a fork; 0 until a walker sets it */
} InterpreterPlace;

typedef enum {
    WALK_ITEM_FRAME,
    WALK_ITEM_ENTRY, /* ends a run: the frames that one native call of the evaluator is running */
} WalkItemType;

typedef struct {
    /* A frame has its function's hash, or 0 if that could not be read. An entry has an anchor,
     * which is an address inside the native frame of that call, or 0 if there is none. */
    uint64_t value;
    uint32_t position; /* in the function, as the language counts */
    uint32_t type;     /* a WalkItemType */
} WalkItem;

#define WALK_ITEMS_MAX 1022 /* with their header, they fit 16 KiB */

/* Its items follow it, innermost first. */
typedef struct {
    uint64_t bias;
    uint32_t user;
    uint32_t serial; /* of the build */
    uint32_t n_items;
    uint32_t is_whole; /* the walk reached the thread's outermost frame */
    /* Where the interpreter's own stack starts, if the thread's first function has put it on the
     * native stack; else 0. It is too large to copy, so the native stack is taken to end there. */
    uint64_t stack_end;
} WalkHeader;

#define DEFINITION_PARTS_MAX 16
#define DEFINITION_BYTES_MAX (12 * 1024) /* of all parts */

typedef struct {
    uint16_t size;
    uint8_t tag;    /* the language's own, such as a string's encoding */
    uint8_t is_cut; /* there was no room for the rest */
} DefinitionPart;

/* The bytes of its parts follow it, each padded to a multiple of 8. All from `kind` on is hashed.
 */
typedef struct {
    uint64_t hash;
    uint64_t user;
    uint16_t kind; /* a RuntimeKind */
    uint16_t n_parts;
    uint32_t first_line;
    uint32_t numbers[2]; /* the language's own */
    DefinitionPart parts[DEFINITION_PARTS_MAX];
} DefinitionHeader;
