/* Finds the folders that a deploy moved, such as /srv/releases/41/ to /srv/releases/42/, from the
 * functions that two profiles have.
 *
 * A folder has moved if functions of the same names lie at the same paths below another, and each
 * side has only one of the two. Where a side has both, as a range that spans the deploy does, most
 * of the functions must agree. */
#pragma once

#include "lib/query/profile.h"

typedef struct MovedFolders MovedFolders;

/* From arrays of Function *. */
MovedFolders *moved_folders_find(const GPtrArray *base, const GPtrArray *new);
void moved_folders_free(MovedFolders *moves);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MovedFolders, moved_folders_free)

/* Where the file is after the moves. It lasts as long as `moves`. NULL for NULL. */
const char *moved_folders_apply(MovedFolders *moves, const char *file);

/* False for names such as "<module>" and "(anonymous)", which any file may have. */
static inline bool function_has_own_name(const Function *function) {
    return !strchr("<({[", function->linker_name[0]) &&
           !strchr(">}", function->linker_name[strlen(function->linker_name) - 1]);
}
