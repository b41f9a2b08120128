/* An image's layout and function names, as saved in the store so that they outlive the file.
 * Symbols are sorted and do not overlap; look-up is O(log n). */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/symbols/digests.h"

#define INDEX_MAX_SYMBOLS (4U << 20)
#define INDEX_MAX_NAME_BYTES (256U << 20) /* of all names together */
#define INDEX_MAX_SEGMENTS 256U
#define INDEX_MAX_LANDMARKS 64U
#define SYMBOL_MAX_NAME 65535U /* a longer name is cut */
#define PLT_SUFFIX "@plt"

typedef struct {
    uint64_t offset, size; /* in the file */
    uint64_t address;      /* link-time */
} ImageSegment;

typedef struct {
    uint64_t address; /* link-time */
    uint32_t size;
    uint32_t name; /* offset into `names`; as in the file, not demangled */
} Symbol;

/* The values are stored; a higher one knows more. */
typedef enum {
    SYMBOLS_NONE = 0,
    SYMBOLS_EXPORTED = 1, /* .dynsym alone */
    SYMBOLS_MINI = 2,     /* and MiniDebugInfo, or Go's own table */
    SYMBOLS_FULL = 3,
} SymbolCoverage;

typedef struct {
    uint16_t machine; /* EM_X86_64 and so on */
    SymbolCoverage coverage;
    GBytes *build_id; /* or NULL */
    char *debuglink;  /* or NULL */
    uint32_t debuglink_crc;
    GArray *segments; /* ImageSegment, the executable ones. With none, an offset is its address. */
    GArray *symbols;  /* Symbol */
    GString *names;
    /* Symbol, with no name: the bounds of a stripped file's other functions. Sorted likewise. */
    GArray *unnamed;

    /* What a debug file, which has no code to compare, must share with the image. */
    uint64_t layout;      /* a hash of where the sections lie; 0 if unknown */
    GArray *landmarks;    /* uint64_t: a sample of the addresses where functions start, rising */
    Digests digests;      /* of every file that was found to be this image */
    bool shares_build_id; /* another build with the same code is known to have it too */
} SymbolIndex;

SymbolIndex *symbol_index_new(void);
SymbolIndex *symbol_index_new_like(const SymbolIndex *model); /* a copy with no functions */
void symbol_index_free(SymbolIndex *index);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SymbolIndex, symbol_index_free)

typedef enum {
    BINDING_LOCAL,
    BINDING_WEAK,
    BINDING_GLOBAL,
} SymbolBinding;

/* Gathers symbols in any order. One with no size ends at the next, or at `limit` if that is sooner.
 * Of aliases, the name that a reader would know best is kept. */
typedef struct SymbolList SymbolList;
SymbolList *symbol_list_new(void);
void symbol_list_free(SymbolList *list);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SymbolList, symbol_list_free)
/* Allocates for that many more symbols, to avoid copying as the list grows. */
void symbol_list_expect(SymbolList *list, size_t n_symbols, size_t name_bytes);
void symbol_list_add(SymbolList *list, const char *name, uint64_t address, uint64_t size,
                     uint64_t limit, SymbolBinding binding);
/* Whether symbols were left out, for INDEX_MAX_SYMBOLS or INDEX_MAX_NAME_BYTES. */
bool symbol_list_overflowed(const SymbolList *list);
/* Whether each function of `index`, PLT entries apart, is in the list by that name and address. */
bool symbol_list_confirms(const SymbolList *list, const SymbolIndex *index);
/* Replaces the symbols of `index`, and empties the list. */
void symbol_index_fill(SymbolIndex *index, SymbolList *list);

/* False if no segment holds the offset. */
bool symbol_index_address(const SymbolIndex *index, uint64_t offset, uint64_t *address);
const Symbol *symbol_index_find(const SymbolIndex *index, uint64_t address); /* NULL if in none */
/* The same among `unnamed`, for an address that is in no symbol. */
const Symbol *symbol_index_find_unnamed(const SymbolIndex *index, uint64_t address);

/* Both steps: the symbol at an offset, or NULL. The index may be NULL. */
static inline const Symbol *symbol_index_at_offset(const SymbolIndex *index, uint64_t offset,
                                                   uint64_t *address) {
    *address = offset;
    return index && symbol_index_address(index, offset, address)
               ? symbol_index_find(index, *address)
               : NULL;
}

static inline const char *symbol_index_name(const SymbolIndex *index, const Symbol *symbol) {
    return index->names->str + symbol->name;
}
