/* Which Debian package holds a file's debug symbols, by dpkg's and apt's local lists. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct {

    char **known; /* private: the names that apt has, once asked */
} Packages;

void packages_clear(Packages *packages);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Packages, packages_clear)

/* "NAME=VERSION", as apt takes it; NULL where there is no dpkg, or no package owns the file.
 * If apt has no such package, `*is_available` is false and the name is the conventional one. */
char *packages_find_debug(Packages *packages, const char *path, bool *is_available);
