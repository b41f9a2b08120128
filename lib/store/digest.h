/* An epoch's digest: a small thinned file of that epoch alone, which lies in its folder. A question
 * about a long range takes its totals and its overview, and so decodes none of the epoch's counts.
 * Only large epochs have one, and nothing is lost without it. */
#pragma once

#include "lib/store/reader.h"

/* Relative to the folder that holds the epoch. */
char *digest_path(const Part *epoch);

/* NULL with no error if the part has none. One that is not of its epoch's samples is damaged. */
Part *digest_open(const Store *store, const Part *epoch, GError **error);
/* Reads the chosen layer through. Damage there must not cost the samples that the epoch has. */
bool digest_layer_is_sound(Part *digest);
bool digest_is_sound(Part *digest); /* in all layers */
