/* What a query must know and say about folded days. Private to lib/query. */
#pragma once

#include "lib/query/query.h"

typedef struct {
    Span span;    /* of the selected buckets */
    bool widened; /* some hold slices from outside the range */
} FoldedNotes;

/* For each selected slice. */
void folded_note(FoldedNotes *notes, const Slice *slice, TimeRange range);
/* Fails for a selector whose key folding has dropped. `filters` is indexed by Selector. */
bool folded_check_selectors(const FoldedNotes *notes, Filter *const *filters, GError **error);
void folded_add_notices(const FoldedNotes *notes, const Query *query, Profile *profile);
