/* Works out the frame of bare code from its instructions. They are followed with symbols for
 * values, from the address to a return, and from the function's start to the address. Paths that
 * disagree give no answer. The work is capped at BARE_INSTRUCTIONS_MAX for each of the two. */
#pragma once

#include "lib/unwind/bare_code.h"

#define BARE_INSTRUCTIONS_MAX 16384
#define VALUE_UNKNOWN UINT32_MAX

/* A register plus offsets[0]; and then, for each load, the word there plus the next offset. */
typedef struct {
    uint32_t base; /* a register's number; from EFFECT_REGISTERS up, nothing that can be read */
    uint32_t n_loads;
    int32_t offsets[3];
} BareValue;

/* The caller's registers, in terms of those at the address. */
typedef struct {
    BareValue return_address;
    BareValue registers[EFFECT_REGISTERS]; /* only sp and the preserved ones */
    bool has_record; /* the frame pointer points at the caller's, and the return address follows */
} BareFrame;

/* `address` starts an instruction. `after_call` is whether it is a return address. */
bool bare_frame_find(BareCode *code, uint64_t address, bool after_call, BareFrame *frame);

/* Whether `value` is the word at `origin` plus some constant, which is then `*offset`. */
bool bare_value_is_loaded_from(BareValue value, BareValue origin, int32_t *offset);
