/* What `everprof top` shows at one level: owners, their images, one image's functions, or one
 * function's lines. An owner is a unit, a command or the like.
 */
#pragma once

#include "lib/query/query.h"

typedef enum {
    LEVEL_OWNERS,
    LEVEL_IMAGES,
    LEVEL_SYMBOLS,
    LEVEL_LINES,
    N_LEVELS,
} Level;

typedef struct {
    char *label; /* safe for a terminal */
    char *key;   /* the pattern that selects it, a level down */
    bool key_is_id;
    Language language; /* of an image that is a language's; no pattern selects in one */
    uint64_t samples;
    double percent;
    double threads; /* of waits: how many waited, on average */
} RankingRow;

typedef struct {
    GArray *rows; /* RankingRow, the hottest first */
    char *event, *about;
    char *notice; /* or NULL */
    guint n_events;
    bool is_of_waits;
    bool has_functions; /* some sample may have a function of a runtime */
} Ranking;

/* What the first level lists; KEY_IMAGE for no level of owners. */
bool ranking_can_start_from(Key key);

/* `chosen` holds the row that was entered at each level above. `event` counts round. */
Ranking *ranking_new(const Query *query, Key owners, Level level, const RankingRow *chosen,
                     guint event, GError **error);
void ranking_free(Ranking *ranking);

RankingRow ranking_row_copy(const RankingRow *row);
void ranking_row_clear(void *row);
