/* Where a command's result goes: stdout, or a file that appears whole or not at all.
 * Leaving the scope without output_finish() discards the file. */
#pragma once

#include "lib/base/files.h"

typedef struct {
    FILE *stream;

    /* Private. */
    char *path;
    char *name; /* in `folder_fd`, if there is a pending file */
    int folder_fd;
    PendingFile file;
} Output;
#define OUTPUT_INIT \
    { .folder_fd = -1, .file = PENDING_FILE_INIT }

/* A NULL `pattern` or "-" is stdout. In it, %h is `host` and %% a percent sign. A device or a FIFO
 * is written in place. */
bool output_open(Output *output, const char *pattern, const char *host, GError **error);
/* Failures of stdout are left for cli_finish() to report. */
bool output_finish(Output *output, GError **error);
void output_clear(Output *output);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Output, output_clear)
