/* OProfile's profile specification, and the samples that it selects.
 *
 * Selectors cannot say "this application or this image", nor ask for a period. So a first query,
 * which opens no symbols, finds the applications, images and events that the words mean. A second
 * reads only those. */
#pragma once

#include "tools/cli/debug_servers.h"
#include "tools/cli/reading.h"
#include "tools/oprofile/flags.h"
#include "tools/oprofile/model.h"

/* What opreport and opannotate have in common: the first of their flags. */
enum {
    FLAG_SESSION_DIR,
    FLAG_THRESHOLD,
    FLAG_INCLUDE,
    FLAG_EXCLUDE,
    FLAG_NO_DEPENDENT,
    FLAG_MERGE,
    FLAG_NO_DEBUGINFOD,
    N_SELECTING_FLAGS,
};

// clang-format off
#define SELECTING_FLAGS                                                                        \
    {"session-dir", 0, "PATH", "Read this store"},                                             \
    {"threshold", 't', "PCT", "Leave out what is below this share"},                           \
    {"include-symbols", 'i', "GLOB,...", "Only these functions"},                              \
    {"exclude-symbols", 'e', "GLOB,...", "Leave out these functions"},                         \
    {"exclude-dependent", 'x', NULL, "Leave out libraries and the kernel"},                    \
    {"merge", 'm', "WHAT,...", "Do not keep apart lib, cpu, tid, tgid or all"},                \
    {"no-debuginfod", 0, NULL, NO_DEBUGINFOD_HELP}

#define REFUSED_SELECTING_FLAGS                                                                \
    {"demangle", 'D', NULL, "drop it, since names are always demangled"},                      \
    {"image-path", 'p', NULL, "drop it, since the store has the symbols; for debug files, "    \
                              "use `everprof report --debug-dir`"},                            \
    {"root", 'R', NULL, "drop it, since the store has the symbols"},                           \
    {"verbose", 'V', NULL, "`everprof list` and `everprof doctor` say what a store holds"}
// clang-format on

typedef struct {
    Keys keys; /* of places; those of origins come from the words and --merge */
    bool calls;
    bool sums_tasks;                    /* and CPUs, whatever the words */
    bool merges_apps, has_task_classes; /* as in OpOptions */
    const char *output;                 /* for reading_open_output(); or NULL */
} Wanted;

typedef struct {
    Reading reading;
    OpProfile *op;
    double threshold; /* has been applied to symbols, if they were wanted */
} Session;
#define SESSION_INIT \
    { .reading = READING_INIT }

void session_clear(Session *session);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Session, session_clear)

/* Whether the words have the form `{ A } { B }`, or try to. */
bool specification_compares(char *const *words);

/* `side` is 1 or 2 for the words in those braces together with the words in none; 0 where braces
 * make no sense. Fails if nothing is selected. */
bool session_read(Session *session, const Arguments *arguments, int side, const Wanted *wanted,
                  GError **error);
