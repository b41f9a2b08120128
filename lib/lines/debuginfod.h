/* Fetches debug files from the servers in DEBUGINFOD_URLS. libdebuginfod brings libcurl with it, so
 * it is loaded at the first request, and never while the variable is unset.
 *
 * All the requests of a process share one allowance of time to wait with no data arriving. Once it
 * is spent, no server is asked for a minute. Data that arrives restores it. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

#define DEBUGINFOD_VARIABLE "DEBUGINFOD_URLS"
#define DEBUGINFOD_WAIT_SECONDS 5 /* unless DEBUGINFOD_TIMEOUT says otherwise */

bool debuginfod_is_wanted(void); /* whether the variable names a server */

/* The path of the file in the client's cache, or NULL. It asks no server. */
char *debuginfod_find_cached(GBytes *build_id);
/* The same after a download. NULL with no error if no server has the file. */
char *debuginfod_fetch(GBytes *build_id, GError **error);
/* Fails if the allowance is spent, so that some file may have been given up. */
bool debuginfod_check_allowance(GError **error);

/* Called on the fetching thread while a request takes long, and then once with `is_over`. */
typedef void DebuginfodProgress(uint64_t received_bytes, bool is_over);
void debuginfod_watch(DebuginfodProgress *progress); /* or NULL */
