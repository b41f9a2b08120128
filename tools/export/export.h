/* Other tools' formats. Each takes a profile that was queried with the stacks and the keys that
 * tools/export/command.c lists for it. Failed writes are left in the stream's error flag. */
#pragma once

#include <stdio.h>

#include "lib/query/named_stacks.h"
#include "lib/query/query.h"

typedef bool ExportWriter(const Query *query, const Profile *profile, FILE *out, GError **error);

ExportWriter folded_write;
ExportWriter pprof_write;
ExportWriter callgrind_write;
ExportWriter cachegrind_write;
ExportWriter llvm_write;
ExportWriter bolt_write;
