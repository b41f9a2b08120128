/* Counts beside the source of functions of runtimes. A line has the samples of which it is the
 * innermost, so they include the native code and the kernel that it called.
 *
 * A store has no copy or checksum of a script. Its text is shown only if the file has not changed
 * since the processes that ran it started, or if the user said where it is. */
#pragma once

#include "tools/annotate/listing.h"

/* The keys of the query. */
#define SCRIPT_KEYS ((Keys)KEYS(KEY_FUNCTION, KEY_LINE))

/* Whether a bare argument may name a script, and not an image. */
bool script_is_likely(const char *pattern);

/* Routine *, hottest first: the profile's functions of runtimes. With `patterns`, only those whose
 * file one of them matches, by path or base name. */
GPtrArray *script_routines_find(const Profile *profile, const char *const *patterns);

/* The first `n` routines, each under its own title; or for LISTING_WHOLE, their files. */
void script_routines_write(const Listing *listing, const GPtrArray *routines, guint n);
