/* The source lines of some addresses of one image, as archives carry them in place of DWARF. */
#pragma once

#include "lib/lines/names.h"

typedef struct {
    uint64_t address;    /* link-time */
    uint32_t n_frames;   /* 0 if it was given different lines */
    SourceLine frames[]; /* as from image_names_inlined(); or one line with no function */
} AddressLines;

LineSet *line_set_new(void);
void line_set_free(LineSet *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LineSet, line_set_free)

const char *line_set_intern(LineSet *set, const char *text);
/* The frames' strings are interned. An address that is given different lines keeps none. */
void line_set_add(LineSet *set, uint64_t address, const SourceLine *frames, size_t n);
/* Adds whatever `names` knows of the address. */
void line_set_learn(LineSet *set, ImageNames *names, uint64_t address);

const AddressLines *line_set_find(const LineSet *set, uint64_t address); /* or NULL */
bool line_set_has_disputes(const LineSet *set);
GPtrArray *line_set_entries(const LineSet *set); /* AddressLines *, by address */
