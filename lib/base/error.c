#include "lib/base/error.h"

#include <errno.h>

GQuark everprof_error_quark(void) {
    return g_quark_from_static_string("everprof-error");
}

void error_set(GError **error, ErrorCode code, const char *format, ...) {
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(EVERPROF_ERROR, (int)code, format, arguments));
    va_end(arguments);
}

static ErrorCode code_of_errno(int number) {
    switch (number) {
    case ENOENT:
    case ESRCH:
        return ERROR_NOT_FOUND;
    case EACCES:
    case EPERM:
        return ERROR_DENIED;
    case ENOSPC:
    case EDQUOT:
        return ERROR_NO_SPACE;
    default:
        return ERROR_FAILED;
    }
}

void error_set_errno(GError **error, const char *format, ...) {
    if (!error)
        return;
    int number = errno;
    va_list arguments;
    va_start(arguments, format);
    char *context = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    error_set(error, code_of_errno(number), "%s: %s", context, g_strerror(number));
    g_free(context);
    errno = number;
}

bool retry_if_changed(Retry *retry, GError **error) {
    if (error_is(retry->failure, ERROR_CHANGED) && ++retry->attempts < CHANGED_ATTEMPTS_MAX) {
        g_clear_error(&retry->failure);
        return true;
    }
    g_propagate_error(error, g_steal_pointer(&retry->failure));
    return false;
}
