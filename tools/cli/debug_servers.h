/* What the reading commands share for debuginfod: the flag that turns it off, and its progress. */
#pragma once

#include "lib/base/error.h"

#define NO_DEBUGINFOD_HELP "Ask no server in DEBUGINFOD_URLS"
#define NO_DEBUGINFOD_OPTION                                                                     \
    {                                                                                            \
        "no-debuginfod", 0, G_OPTION_FLAG_NO_ARG, G_OPTION_ARG_CALLBACK, debug_servers_turn_off, \
            NO_DEBUGINFOD_HELP, NULL                                                             \
    }

/* For the whole process. It is a GOptionArgFunc, and ignores its arguments. */
gboolean debug_servers_turn_off(const char *flag, const char *value, void *data, GError **error);

/* Sets whether a slow request shows on stderr, where that is a terminal. */
void debug_servers_show_progress(bool shows);
