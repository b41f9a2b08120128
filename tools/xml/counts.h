/* The element <counts>: exact counts, and their ratios. */
#pragma once

#include "lib/views/exact_totals.h"
#include "tools/formats/xml_stream.h"

/* The rows may be by CPU, and by no other key. Writes nothing if there are none. */
void xml_write_exact_counts(XmlStream *xml, const ExactTotals *totals);
