/* Source files by the paths that DWARF gives, wherever they are now. Each is read once. */
#pragma once

#include <stdint.h>

#include "lib/base/user_files.h"

typedef struct {
    char *path;       /* where it was found; else as asked for */
    char *problem;    /* why it has no lines, with the remedy; or NULL */
    GPtrArray *lines; /* char *, without their ends; not printable */
    int64_t modified_ns;
    int64_t changed_ns;      /* also by a rename, or a copy that kept the time of modification */
    bool is_in_named_folder; /* one of `folders`, or a mapping's */
    uint8_t md5[16];         /* of its bytes as they were read */

    char *bytes; /* private */
} SourceFile;

typedef struct Sources Sources;

/* Borrows both lists, which end with NULL or are NULL. A mapping is OLD=NEW. */
Sources *sources_new(char *const *folders, char *const *mappings, GError **error);
void sources_free(Sources *sources);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sources, sources_free)

/* Tries the mappings, then ever shorter ends of the path below each folder, then the path itself.
 * A file that lies outside those folders is read only if `users` could read it too.
 * Never NULL, and lasts as long as `sources`. */
const SourceFile *sources_find(Sources *sources, const char *path, const UserSet *users);

/* Lines count from 1. "" for one that the file does not have. */
static inline const char *source_line(const SourceFile *file, uint32_t line) {
    return line - 1 < file->lines->len ? file->lines->pdata[line - 1] : "";
}
