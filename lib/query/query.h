/* The pipeline behind every view: select, name, group.
 *
 * Selecting (scan.c) reads the counts of the selected images only, and sums them by offset, or by
 * function where that changes no row (function_sums.h). Naming (naming.c) then opens one image's
 * symbols at a time, and groups its offsets into rows. Explaining (explanations.c) comes last.
 * Memory follows the number of distinct offsets and rows, not the length of the range. */
#pragma once

#include "lib/query/sites.h"

/* `done` runs from 0 to 1 within each stage. Called often. */
typedef void QueryProgress(const char *stage, double done, void *data);

typedef enum {
    FRAMES_NONE,    /* their files are not opened */
    FRAMES_REAL,    /* a frame for each call that was really made */
    FRAMES_INLINED, /* and one for each inlined function, where DWARF has them */
} StackDetail;

/* The rows that the caller will show, so that debuginfod is asked only about their images. Zeros
 * stand for all rows. The profile has all of them either way. */
typedef struct {
    size_t top;
    double percent; /* the least share */
    Keys keys;      /* if rows are first summed by fewer keys than the query's */
    /* If the rows come from the stacks: makes an array of Row *, or NULL if there are no stacks. */
    GPtrArray *(*stack_rows)(const Profile *profile, const Keys *keys);
} Shown;

typedef struct {
    enum {
        IDLE_SHOWN,
        /* Leaves out the waits of threads that did not run in the range, but for those in which
         * they were blocked; see wait_state_is_blocked(). */
        IDLE_HIDDEN,
        /* Leaves out all waits of threads that did not run in `idle_range`, which holds the
         * query's. Those are the same in any two parts of it. */
        IDLE_HIDDEN_THROUGHOUT,
    } idle;
    TimeRange idle_range;
    /* Each `count` is the variance of the time that it would otherwise be, in square milliseconds.
     * Looks at one long wait are not independent, so its samples do not tell that. */
    bool gives_variance;
} WaitOptions;

typedef struct {
    Selection selection;
    Keys keys;
    WaitOptions waits;  /* for SAMPLES_OF_WAITS */
    uint64_t step_ns;   /* for KEY_TIME; it is widened to whole slices, and 0 picks a round one */
    bool step_is_exact; /* it is not widened, for a caller that allows for uneven steps */
    bool lists_slices;  /* fills Coverage.slices */
    /* Commands have their arguments, where those were kept. They may be secret. */
    int whole_commands;
    bool images_only;     /* gives each image's samples, but no rows and no totals of events */
    bool wants_one_image; /* so no notice advises selecting the whole program */
    /* Faster, for keys among time, host, unit, command and state, and no selector of functions or
     * symbols. The profile is right only in its rows, events, hosts and coverage. */
    bool owners_only;
    /* A sample that has a function of a runtime counts as that symbol and line, in the image of its
     * language. Rows then mix what is native and what is not, under one set of keys. */
    bool functions_as_symbols;
    /* For a caller that would then ask again with KEY_FUNCTION: gives up as soon as the samples so
     * far are often interpreted, and sets Profile.has_given_up. */
    bool gives_up_if_interpreted;
    /* KEY_EACH_SYMBOL too gives the functions that are addresses. Other keys always do. */
    bool with_address_functions;
    StackDetail stacks; /* see named_stacks.h; rows are the same with and without */
    NameOptions names;
    Shown shown;
    const LoopFinder *loops; /* for KEY_LOOP; with NULL, every loop is unknown */
    QueryProgress *progress; /* or NULL */
    void *progress_data;
} Query;

static inline bool query_is_of_waits(const Query *query) {
    return query->selection.samples == SAMPLES_OF_WAITS;
}

/* An empty selection is no failure: see Profile.why_empty. Starts again by itself if retention
 * removes an epoch meanwhile. */
Profile *query_run(const Query *query, GError **error);

/* The naming stage alone, with inlined functions, for sites in the images of the profile's catalog.
 * The profile gains warnings and notices, such as "PATH is `verb` without names". Fails only with
 * ERROR_CHANGED. */
bool query_name_sites(Profile *profile, Sites *sites, const NameOptions *options, const char *verb,
                      GError **error);
