/* A profile as schema/everprof.xsd describes it, streamed. */
#pragma once

#include <stdio.h>

#include "lib/views/exact_totals.h"

/* `keys` are those of the query: KEY_IMAGE, and any of KEY_EACH_SYMBOL, KEY_LINE, KEY_ADDRESS,
 * KEY_THREAD and KEY_CPU. Stacks, which give the calls, must be FRAMES_REAL and come with
 * KEY_EACH_SYMBOL. `counts` may be NULL. Failed writes are left in the stream's error flag. */
void xml_write_profile(const Profile *profile, const Keys *keys, const ExactTotals *counts,
                       FILE *out);
