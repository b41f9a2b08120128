/* Fetches debug files from the servers in DEBUGINFOD_URLS. libdebuginfod brings libcurl with it, so
 * it is loaded at the first request, and never while the variable is unset. */
#pragma once

#include "lib/base/error.h"

/* The path of the file in the client's cache. NULL with no error if no server has it or none is
 * set. Servers that timed out are not asked again for a minute. */
char *debuginfod_fetch(GBytes *build_id, GError **error);
