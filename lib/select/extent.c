#include "lib/select/extent.h"

static bool visit_none(G_GNUC_UNUSED const HistoryPart *part, G_GNUC_UNUSED void *data,
                       G_GNUC_UNUSED GError **error) {
    return true;
}

bool history_extent(const Selection *selection, Span *whole, GError **error) {
    Selection none = *selection;
    none.range = (TimeRange){TIME_LATEST, TIME_LATEST};
    *whole = SPAN_EMPTY;
    return history_walk(&none, visit_none, NULL, whole, NULL, error);
}
