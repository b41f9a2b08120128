/* Keeps apart the twins: identical functions that were folded into one piece of code.
 *
 * The code is shown under one twin's name, while DWARF has a line sequence for each twin, or only
 * for another. This picks the sequences and inlined calls of the twin that has the name, or none.
 */
#pragma once

#include "lib/lines/dwarf_units.h"
#include "lib/lines/line_table.h"

/* A line sequence that covers the code. */
typedef struct {
    uint64_t table;
    bool is_alone;       /* it covers no other function */
    uint32_t file, line; /* of its first row */
    guint number;        /* the caller's */
} TwinSequence;

typedef struct {
    DwarfUnits *units;
    /* A file of a line table, or NULL. Equal paths are equal pointers. */
    const char *(*path)(void *data, uint64_t table, uint64_t file);
    const GArray *(*rows)(void *data, guint number); /* a sequence's LineRow */
    void *data;
} TwinSearch;

typedef struct {
    bool is_defined;         /* some sequence's unit has a function of that name */
    DwarfFunction *function; /* NULL if no sequence is proven to be its own */
    bool is_dropped;
    GArray *sequences; /* TwinSequence. If there are several, only what they agree on holds. */
} Twin;

/* `sequences` are the TwinSequence that cover `address`, where the symbol starts, in the order of
 * their tables. */
Twin *twin_new(const TwinSearch *search, const char *symbol, uint64_t address,
               const GArray *sequences);
void twin_free(Twin *twin);

/* The innermost call at an address, which has that line in the twin's sequences; or NULL. */
const DwarfCall *twin_find_call(const TwinSearch *search, const Twin *twin, uint64_t address,
                                const char *file, uint32_t line);
