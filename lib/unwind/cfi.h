/* Call-frame information: how to get from the registers at an address to those of its caller.
 *
 * What an image has of .eh_frame, .debug_frame and Go's table, and its code that none of them
 * describes, are first copied into an ELF file of our own making, which outlives the image and is
 * safe to map. Whichever answers for an address, the answer is boiled down to a rule that takes a
 * few loads to apply. Registers have their DWARF numbers, for the machine that we run on. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

#if defined(__x86_64__)
enum {
    CFI_RESULT = 0,
    CFI_FP = 6,
    CFI_SP = 7,
    CFI_RETURN = 16,
    CFI_REGISTERS = 17
};
#elif defined(__aarch64__)
enum {
    CFI_RESULT = 0,
    CFI_FP = 29,
    CFI_RETURN = 30,
    CFI_SP = 31,
    CFI_REGISTERS = 32
};
#else
#error "everprof knows the registers of x86-64 and arm64 only"
#endif

enum {
    CFI_CFA = CFI_REGISTERS, /* as a base: the canonical frame address */
    CFI_PC,                  /* as a target, where it is not the return register's value */
};

#define CFI_MAX_BYTES (128 << 20)

/* Bare code is followed from an instruction's first byte. To ask for that, add one of these to the
 * offset of the program counter. */
#define CFI_OFFSET_LIMIT (UINT64_C(1) << 61)
#define CFI_FROM_INSTRUCTION CFI_OFFSET_LIMIT
#define CFI_FROM_RETURN_ADDRESS (2 * CFI_OFFSET_LIMIT)
/* Added to an offset, this asks which function it is in. The answer is CFI_FUNCTION or CFI_NONE. */
#define CFI_WHICH_FUNCTION (3 * CFI_OFFSET_LIMIT)

/* target = base + offset, or, if `load`, the word there plus `addend`. */
typedef struct {
    int32_t offset;
    int16_t addend;
    uint8_t target;
    uint8_t base : 7;
    uint8_t load : 1;
} CfiStep;

typedef enum {
    CFI_NONE, /* nothing is known of this address */
    CFI_CALL,
    CFI_SIGNAL, /* the caller was interrupted, and its address is no return address */
    CFI_CLONE,  /* a call in the parent, and a root in the new thread, whose CFI_RESULT is 0 */
    CFI_SWITCH, /* a call, unless it has moved to another stack; it leaves the frame pointer */
    CFI_ROOT,
    CFI_CLEARED,  /* as CFI_NONE, but a root if the frame pointer, which it has just set, is 0 */
    CFI_PLANTED,  /* no call leads to this return address; one that is really there is a root */
    CFI_CUT,      /* the caller is out of reach */
    CFI_BARE,     /* no table describes it; ask again with a CFI_FROM flag */
    CFI_FUNCTION, /* no rule: the offset of its one step is the number of an .eh_frame entry */
    CFI_UNUSABLE,
    CFI_PUSHES, /* never found: what the unwinder makes of the simplest CFI_CALL */
} CfiKind;

static inline bool cfi_kind_has_steps(CfiKind kind) {
    return (kind >= CFI_CALL && kind <= CFI_SWITCH) || kind == CFI_PUSHES;
}

typedef struct {
    uint16_t kind;
    /* Whether the frame pointer is this function's: it points at a record of the caller's frame
     * pointer and the return address. It may be set early, in a prologue. */
    uint16_t has_record;
    uint32_t n_steps; /* the first gives the CFA; registers that have none keep their value */
    CfiStep steps[CFI_REGISTERS + 2];
} CfiRule;

static inline size_t cfi_rule_size(const CfiRule *rule) {
    return offsetof(CfiRule, steps) + rule->n_steps * sizeof(CfiStep);
}

/* Writes the unwind data of the ELF file `fd`, which may change meanwhile, to the empty file
 * `out_fd`, which must be open for reading too. A table that is too large or fails
 * cfi_check() is left out. */
bool cfi_extract(int fd, int out_fd, GError **error);
/* Whether this version of cfi_extract() wrote the file. */
bool cfi_is_current(int fd);

typedef struct CfiTable CfiTable;

/* Takes the descriptor of what cfi_extract() wrote. NULL if it is not that. */
CfiTable *cfi_table_open(int fd);
void cfi_table_free(CfiTable *table);
uint64_t cfi_table_bytes(const CfiTable *table);
/* Frees what libdw has kept from earlier look-ups. */
void cfi_table_forget(CfiTable *table);

/* Finds the rule at a file offset of the image, and returns the offset at which it ends. A look-up
 * takes microseconds as a rule, but tens of milliseconds in a huge function. */
uint64_t cfi_table_find(CfiTable *table, uint64_t offset, CfiRule *rule);
