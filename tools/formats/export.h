/* Other tools' formats. Each takes a profile that was queried with stacks and with the keys that
 * tools/export.c lists for it. Failed writes are left in the stream's error flag. */
#pragma once

#include <stdio.h>

#include "lib/query/query.h"
#include "lib/query/stacks.h"

typedef bool ExportWriter(const Query *query, const Profile *profile, FILE *out, GError **error);

ExportWriter folded_write;
