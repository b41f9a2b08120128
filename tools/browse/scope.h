/* What the command line lets the page see. A request can only narrow it. */
#pragma once

#include "tools/cli/reading.h"

typedef struct {
    Reading reading; /* parsed, and never run in the server itself */
    char **source_dirs, **mappings;
    gboolean no_inline;
} Scope;

void scope_clear(Scope *scope);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scope, scope_clear)

/* Chooses the stores, and fails if they cannot be read. They may be empty. */
bool scope_settle(Scope *scope, GError **error);

/* What `range` has of the scope's. Fails with ERROR_NOT_FOUND if that is nothing. */
bool scope_clamp(const Scope *scope, TimeRange *range, GError **error);
/* The time for which the stores now have such samples, within the scope's range. It reads only the
 * summaries of parts. */
bool scope_measure(const Scope *scope, SampleKind samples, Span *extent, GError **error);
