/* Sections are how the format grows. They follow the fixed fields of a block, to its end, and each
 * carries its kind, its size, and whether a reader that does not know the kind may skip it.
 * docs/store-format.md says how to add one. */
#pragma once

#include "lib/base/error.h"
#include "lib/format/bytes.h"

/* One numbering serves all blocks. The values are stored, so none is ever used again. */
typedef enum {
    SECTION_USERS = 1,
    SECTION_PATH_LINKS,
    SECTION_DIGESTS,
    SECTION_SAMPLED_SPANS,
    SECTION_FUNCTIONS,
    SECTION_WAITS,
    SECTION_NO_WAITS,
    SECTION_WAIT_STATES,
    SECTION_ENDED_WAITS,
    SECTION_COMMANDS,
    SECTION_UNNAMED_FUNCTIONS,
    SECTION_STARTS,
    SECTION_EXACT_COUNTS,
    SECTION_THINNED,
    SECTION_TASKS,
    N_SECTION_KINDS,
} SectionKind;

typedef enum {
    SECTION_OPTIONAL, /* every answer is still right without it */
    SECTION_REQUIRED,
} SectionNeed;

void put_section(GString *out, SectionKind kind, SectionNeed need, const void *data, size_t size);

typedef struct {
    Cursor of[N_SECTION_KINDS]; /* by kind; `at` is NULL for one that is not there */
    bool has_unknown;           /* an optional one was skipped */
} Sections;

/* Reads `in` to its end. The only error is fail_newer()'s, for an unknown required section; bytes
 * that are no sections fail the cursor. */
bool sections_read(Cursor *in, Sections *sections, GError **error);

/* Refuses what this version does not know, such as "image kind" 9, with ERROR_UNSUPPORTED. That is
 * no damage, so nobody passes over it. The message follows the file's name. */
bool fail_newer(GError **error, const char *what, uint64_t number);
