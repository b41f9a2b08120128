/* The loops of machine code, for KEY_LOOP. Finding them takes a disassembler, which this library
 * does without, so a query borrows a finder from its caller. */
#pragma once

#include "lib/select/catalog.h"

typedef struct Loop Loop;
struct Loop {
    const Loop *parent; /* NULL at depth 1 */
    uint32_t depth;     /* 0 stands for code that is known to be in no loop, and has nothing else */
    uint32_t n_entries; /* the places where it is entered; with several, it is irreducible */
    uint64_t address;   /* link-time, of the first of those places */
    uint64_t function;  /* the address of the function, also for a loop that is in its cold part */
    const char *file;   /* NULL if unknown */
    uint32_t first_line, last_line;
};

extern const Loop no_loop;

typedef struct {
    /* `names` may be NULL. The error reads on from the image's path and a colon. */
    void *(*open)(const Image *image, ImageNames *names, GError **error);
    /* The innermost loop, which lasts until close(); &no_loop; or NULL if that cannot be told. */
    const Loop *(*find)(void *opened, uint64_t address);
    void (*close)(void *opened);
} LoopFinder;

/* Each loop before those within it; then no loop; then NULL. */
int loop_compare(const Loop *a, const Loop *b);
