/* The one error domain. A message names the cause and, where there is one, the remedy. It starts
 * in lower case and has no final stop, so that callers can put context before it. */
#pragma once

#include <stdbool.h>

#include "lib/base/glib_compat.h"

#define EVERPROF_ERROR (everprof_error_quark())
GQuark everprof_error_quark(void);

typedef enum {
    ERROR_FAILED,
    ERROR_USAGE, /* the caller asked for something that makes no sense */
    ERROR_NOT_FOUND,
    ERROR_DENIED,
    ERROR_UNSUPPORTED, /* by this machine, or by this version */
    ERROR_DAMAGED,     /* bytes that do not parse or fail their checksum */
    ERROR_CHANGED,     /* the thing was replaced while being read; start again */
    ERROR_NO_SPACE,
    ERROR_BUSY,
    ERROR_OVER_QUOTA, /* the disk may have space, but the store is at its cap */
    ERROR_TOO_MANY,   /* a cap on a number of things */
} ErrorCode;

void error_set(GError **error, ErrorCode code, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* Appends ": " and the text of errno, and derives the code from it. Keeps errno. */
void error_set_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* `return FAIL(...)` in functions that return bool; macros, so that analysers see the value. */
#define FAIL(...) (error_set(__VA_ARGS__), false)
#define FAIL_ERRNO(...) (error_set_errno(__VA_ARGS__), false)

static inline bool error_is(const GError *error, ErrorCode code) {
    return g_error_matches(error, EVERPROF_ERROR, (int)code);
}

/* For a reader that starts again after ERROR_CHANGED:
 *
 *     for (Retry retry = {0}; !attempt(&retry.failure);)
 *         if (!retry_if_changed(&retry, error))
 *             return false;
 */
typedef struct {
    GError *failure;
    int attempts;
} Retry;

#define CHANGED_ATTEMPTS_MAX 8

/* Drops the failure if another attempt is due, and otherwise moves it to `error`. */
bool retry_if_changed(Retry *retry, GError **error);
