/* `annotate` of one function, for a caller that has no command line. */
#pragma once

#include "tools/annotate/listing.h"
#include "tools/cli/reading.h"

/* Lists the reading's samples of the function with this label, and no samples outside the reading's
 * selection. Changes the reading and runs it. The listing comes with `sources`, `out` and `warned`.
 */
bool annotate_function(Reading *reading, const ImageId *image, const char *label, Listing *listing,
                       GError **error);
