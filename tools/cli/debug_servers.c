#include "tools/cli/debug_servers.h"

#include <stdio.h>
#include <unistd.h>

#include "lib/lines/debuginfod.h"

#define LINE_WIDTH 72

gboolean debug_servers_turn_off(G_GNUC_UNUSED const char *flag, G_GNUC_UNUSED const char *value,
                                G_GNUC_UNUSED void *data, G_GNUC_UNUSED GError **error) {
    g_unsetenv(DEBUGINFOD_VARIABLE);
    return TRUE;
}

static void show_progress(uint64_t received_bytes, bool is_over) {
    g_autofree char *size = g_format_size_full(received_bytes, G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *line =
        received_bytes ? g_strdup_printf("everprof: downloading from debuginfod: %s", size)
                       : g_strdup("everprof: waiting for debuginfod; --no-debuginfod skips it");
    fprintf(stderr, "\r%-*s\r", LINE_WIDTH, is_over ? "" : line);
}

void debug_servers_show_progress(bool shows) {
    debuginfod_watch(shows && isatty(STDERR_FILENO) ? show_progress : NULL);
}
