#include "daemon/workers/memory_cap.h"

#include <sys/resource.h>
#include <unistd.h>

/* Present in a program that is linked with AddressSanitizer, by either compiler. */
extern void __asan_handle_no_return(void) __attribute__((weak)); /* NOLINT: the name is not ours */

static void (*full_handler)(void *data);

/* GLib reports a failed allocation only by a fatal message. */
static GLogWriterOutput write_log(GLogLevelFlags level, const GLogField *fields, gsize n_fields,
                                  void *data) {
    for (gsize i = 0; i < n_fields && (level & G_LOG_LEVEL_ERROR); i++) {
        if (g_str_equal(fields[i].key, "MESSAGE") && fields[i].length < 0 &&
            strstr(fields[i].value, "failed to allocate")) {
            full_handler(data);
            _exit(EXIT_FAILURE);
        }
    }
    return g_log_writer_default(level, fields, n_fields, NULL);
}

void memory_cap_apply(void (*on_full)(void *data), void *data) {
    struct rlimit limit;
    if (__asan_handle_no_return || getrlimit(RLIMIT_DATA, &limit) < 0)
        return;
    limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_cur, WORKER_MEMORY_BYTES_MAX);
    setrlimit(RLIMIT_DATA, &limit);
    full_handler = on_full;
    g_log_set_writer_func(write_log, data, NULL);
}
