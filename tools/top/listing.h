/* What `everprof top` shows at one level: images, one image's functions, or one function's lines.
 */
#pragma once

#include "lib/query/query.h"

typedef enum {
    LEVEL_IMAGES,
    LEVEL_SYMBOLS,
    LEVEL_LINES,
    N_LEVELS,
} Level;

typedef struct {
    char *label; /* safe for a terminal */
    char *key;   /* the pattern that selects it, a level down */
    bool key_is_id;
    uint64_t samples;
    double percent;
} ListingRow;

typedef struct {
    GArray *rows; /* ListingRow, the hottest first */
    char *event, *about;
    char *notice; /* or NULL */
    guint n_events;
} Listing;

/* `chosen` holds the row that was entered at each level above. `event` counts round. */
Listing *listing_new(const Query *query, Level level, const ListingRow *chosen, guint event,
                     GError **error);
void listing_free(Listing *listing);

ListingRow listing_row_copy(const ListingRow *row);
void listing_row_clear(void *row);
