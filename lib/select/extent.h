/* The time that a selection's stores hold, whatever its range. Reads only the parts' summaries. */
#pragma once

#include "lib/select/history.h"

bool history_extent(const Selection *selection, Span *whole, GError **error);
