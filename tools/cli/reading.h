/* What every command that reads a store shares: the flags that select, the run of its query with
 * progress and warnings, and -o.
 *
 *     g_auto(Reading) reading = READING_INIT;
 *     reading_parse(), set the keys in reading.query, reading_run(), reading_open_output(),
 *     write reading.profile to reading.output.stream, output_finish(). */
#pragma once

#include "lib/query/query.h"
#include "tools/cli/cli.h"
#include "tools/cli/output.h"

typedef struct {
    Query query;
    gboolean allow_empty;
    gboolean shows_idle;           /* --idle was given */
    void (*prepare)(Query *query); /* or NULL; called before the query, once the stores are known */
    bool needs_every_name; /* an image or program that does not exist is an error, not a notice */
    bool shows_limits;     /* the output says what archives were limited to, so no notice need */
    /* If a tenth of the samples may have functions of runtimes, the query runs again with
     * KEY_FUNCTION as a further key, and the second is set. */
    bool adds_functions, has_added_functions;
    bool shows_idle_count;   /* likewise for the idle threads that were left out */
    bool shows_thinning;     /* the output says how many samples were kept */
    bool is_of_exact_counts; /* --help leaves out the flags that only samples have a use for */
    Profile *profile;
    Output output;

    /* What the flags gave. */
    char **stores, **patterns[N_SELECTORS], **debug_dirs;
    char *since, *until, *saved, *output_pattern;

    /* Private. */
    int64_t progress_due_us;
    bool progress_shown;
} Reading;
#define READING_INIT \
    { .output = OUTPUT_INIT }

/* For commands that use stacks. */
#define OWN_LINES_OPTION(reading)                                                \
    {                                                                            \
        "own-lines", 0, 0, G_OPTION_ARG_NONE, &(reading)->query.names.own_lines, \
            "Charge inlined library code to the line that calls it", NULL        \
    }
#define NO_INLINE_OPTION(flag) \
    { "no-inline", 0, 0, G_OPTION_ARG_NONE, (flag), "Give inlined functions no frames", NULL }

void reading_clear(Reading *reading);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reading, reading_clear)

/* As cli_parse(), with the shared flags after the command's own. Bare arguments are images. */
bool reading_parse(Reading *reading, const Usage *usage, const GOptionEntry *entries, int argc,
                   char **argv, GError **error);
/* As cli_choice() for --format. Without that flag, the ending of the file of -o decides. */
int reading_choose_format(const Reading *reading, const char *name, const char *const *formats,
                          GError **error);
/* The format that the ending of that file stands for; or NULL. */
const char *reading_implied_format(const Reading *reading);
/* Adds the keys that --separate names. `lists` may be NULL. */
bool reading_parse_separate(char **lists, Keys *keys, GError **error);
/* For --step, once the keys are known. */
bool reading_parse_step(const char *text, Query *query, GError **error);
/* For a view that people read: leaves out the waits of idle threads, unless --idle was given or
 * there are no others. */
void reading_hide_idle(Reading *reading);
/* "left out 12 threads that did not run; ..."; NULL if none was. */
char *reading_describe_idle(const Profile *profile);
/* Whether any selector or time was given. */
bool reading_selects(const Reading *reading);
/* The store to read when none is named. The second is NULL if there is none, and may say which. */
const char *reading_default_path(void);
const char *reading_default_store(GError **error);
/* Warns of each that is no folder. `folders` may be NULL. */
void reading_check_debug_dirs(char *const *folders);
/* Settles query.selection.stores, for a command that needs them before it runs its query. */
bool reading_choose_stores(Reading *reading, GError **error);
/* For the two sides of a comparison. `base` holds what the --base flags gave, and gets the rest
 * from `new`, which has been parsed and must outlive it. */
bool reading_complete_base(Reading *base, Reading *new, GError **error);
/* Fails if nothing is selected, unless `allow_empty`. */
bool reading_run(Reading *reading, GError **error);
bool reading_open_output(Reading *reading, GError **error);

/* For long work after the query. The first gives the query, set to show progress on a terminal. */
Query reading_begin_progress(Reading *reading);
void reading_end_progress(Reading *reading);
/* Shows the profile's warnings, but for the first `n_shown` and any that repeat those. */
void reading_show_warnings(const Reading *reading, guint n_shown);
