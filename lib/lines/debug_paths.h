/* Where the files that belong to an image may lie. Nothing here says that one does belong. */
#pragma once

#include "lib/base/image.h"

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"

/* Each appends to `out`, a GPtrArray of strings, in the order to try. */
void debug_paths_by_build_id(GPtrArray *out, char *const *dirs, GBytes *build_id);
void debug_paths_by_name(GPtrArray *out, char *const *dirs, ImageKind kind, const char *path,
                         const char *debuglink);
