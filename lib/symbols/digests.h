/* Hashes of the parts of an ELF file that names and lines come from, besides .symtab. A build ID
 * that is set by hand says nothing of them, and `strip` removes some, so they tell two builds of
 * the same code apart where both files have a part. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The values are stored. */
typedef enum {
    DIGEST_DYNAMIC = 0, /* the functions that it exports and imports */
    DIGEST_MINI_DEBUG = 1,
    DIGEST_GO_TABLE = 2,
    DIGEST_DEBUG_LINK = 3,
    DIGEST_DWARF = 4,        /* as the linker wrote it */
    DIGEST_PACKED_DWARF = 5, /* compressed, or rewritten by dwz */
    N_DIGESTS,
} DigestKind;

typedef struct {
    uint64_t of[N_DIGESTS]; /* 0 for a part that the file lacks */
} Digests;

#define DIGEST_DISPUTED 1 /* matches no file */

/* A larger section is hashed by its size and that many of its bytes, in pieces spread evenly. */
#define DIGEST_MAX_BYTES (64U << 20)
#define DIGEST_MAX_LINE_BYTES (256U << 20) /* for .debug_line */

typedef struct Elf Elf;
/* Each sets its own kinds. A part that cannot be read is hashed as far as it goes. */
void digests_read_tables(Elf *elf, int fd, Digests *digests);
void digests_read_dwarf(Elf *elf, int fd, Digests *digests);

bool digests_are_empty(const Digests *digests);
/* Whether a part that both have differs. */
bool digests_conflict(const Digests *a, const Digests *b);
/* Adds the parts that `into` lacks, and marks those that differ as disputed. Returns whether it has
 * changed. */
bool digests_merge(Digests *into, const Digests *from);
