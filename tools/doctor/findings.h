/* What `everprof doctor` found, in order, and its two formats. */
#pragma once

#include <stdio.h>

#include "lib/base/error.h"

typedef enum {
    LEVEL_OK,
    LEVEL_NOTE,    /* worth knowing */
    LEVEL_WARNING, /* the profile is, or will be, poorer for it */
    LEVEL_ERROR,   /* sampling cannot work, or the store is unusable */
} Level;

/* What `--counters` found of one event. A verdict is "right", "wrong", "absent" or "untried". */
typedef struct {
    const char *event; /* NULL in any other finding */
    int cpu;           /* the first of its type of core; -1 if all are alike */
    const char *counts, *places;
    guint64 count, least, most, samples;
} CounterVerdict;

typedef struct {
    const char *check;
    Level level;
    char *message;
    char *remedy; /* NULL only at LEVEL_OK */

    /* Where the finding is about one image. */
    char *image, *image_id, *package;
    guint64 unnamed;

    CounterVerdict counter;
} Finding;

typedef struct {
    GPtrArray *all;    /* Finding * */
    const char *check; /* the one that new findings belong to */
} Findings;

Findings findings_new(void);
void findings_clear(Findings *findings);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Findings, findings_clear)

Finding *findings_add(Findings *findings, Level level, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* Gives the latest finding its remedy. */
void findings_advise(Findings *findings, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* For a message of the usual form, "cause; remedy". `remedy` serves where it names none. */
void findings_add_message(Findings *findings, Level level, const char *message, const char *remedy);

Level findings_worst(const Findings *findings);
void findings_write_text(const Findings *findings, FILE *out);
void findings_write_json(const Findings *findings, FILE *out);
