/* Bare code is the machine code of an image that no unwind table describes. This module finds
 * instructions and functions in a copy of it. */
#pragma once

#include <glib.h>

#include "lib/unwind/effect.h"

#define PIECE_NOT_COPIED UINT64_MAX

typedef struct {
    uint64_t start, end;
    uint64_t at; /* where its bytes are in the copy */
} BarePiece;

/* From a symbol. One with no size ends where it starts. */
typedef struct {
    uint64_t start, end;
} BareFunction;

/* Pieces and functions are in the order of their addresses. All of it may be damaged. */
typedef struct {
    const InstructionSet *set;
    const uint8_t *bytes;
    const BarePiece *pieces;
    const BareFunction *functions;
    size_t n_bytes, n_pieces, n_functions;
    GArray *referenced; /* made when it is first needed */
} BareCode;

void bare_code_clear(BareCode *code);

const BarePiece *bare_code_piece(const BareCode *code, uint64_t address); /* or NULL */
/* False if the address is not in the copy. */
bool bare_code_decode(const BareCode *code, uint64_t address, Effect *effect);
/* False only if it is certain that no call instruction ends at that address. */
bool bare_code_may_follow_call(const BareCode *code, uint64_t address);
/* Whether the frame pointer is overwritten shortly before the address, as a thread's or coroutine's
 * first code does to end the chain. */
bool bare_code_resets_fp_before(const BareCode *code, uint64_t address);

/* The function whose symbol covers the address, or NULL. */
const BareFunction *bare_code_function(const BareCode *code, uint64_t address);
/* Whether a symbol says that a function starts there. */
bool bare_code_starts_function(const BareCode *code, uint64_t address);
/* The nearest place, at or before the address in its piece, that has a symbol, or that bare code
 * calls or takes the address of. 0 if there is none. The first use decodes all the code. */
uint64_t bare_code_likely_start(BareCode *code, uint64_t address);
