/* The terminal side of `everprof top`: draws a ranking, and turns keys into what to do next. */
#pragma once

#include "tools/top/ranking.h"

typedef struct {
    Ranking *ranking;
    Key owners; /* see ranking.h */
    Level level;
    RankingRow chosen[N_LEVELS]; /* above `level`, what was entered; at it, what the cursor is on */
    GString *filter;
    bool editing; /* the filter */
    bool live, paused;
    bool is_native; /* samples count for machine code even if they have a function of a runtime */
    guint event;
    char *problem; /* shown in place of the ranking's notice; or NULL */
} Screen;

typedef enum {
    SCREEN_DRAW,
    SCREEN_QUERY, /* the level, the event or `is_native` has changed */
    SCREEN_TIME_IS_UP,
    SCREEN_QUIT,
} ScreenNeed;

static inline Level screen_first_level(const Screen *screen) {
    return screen->owners == KEY_IMAGE ? LEVEL_IMAGES : LEVEL_OWNERS;
}

bool screen_open(Screen *screen, GError **error);
void screen_close(Screen *screen);

/* Draws, and waits for one key: for ever, if `timeout_ms` is negative. */
ScreenNeed screen_interact(Screen *screen, int timeout_ms);
