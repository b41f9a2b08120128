#include "lib/lines/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/units.h"
#include "lib/base/wording.h"

#define LIBRARY "libdebuginfod.so.1"
#define MAX_BUILD_ID_BYTES 63 /* the library formats it into a buffer of fixed size */
#define REST_US (60 * G_TIME_SPAN_SECOND)
#define TICK_US (250 * G_TIME_SPAN_MILLISECOND)
#define LEAST_FLOW_BYTES KIB /* within the allowance; less is a stall */

/* It runs on a thread of its own, since the library cannot be stopped before a server has answered.
 * One that is given up ends by the library's own limits. */
typedef struct {
    void *library;
    GBytes *build_id;
    GMutex lock;
    GCond ended;
    bool has_ended;
    uint64_t received_bytes;
    int failure; /* an errno */
    char *path;
} Request;

G_LOCK_DEFINE_STATIC(servers); /* one request at a time */
static int64_t waited_us, last_asked_us;
static DebuginfodProgress *watcher;

static _Thread_local Request *own_request;

bool debuginfod_is_wanted(void) {
    const char *urls = g_getenv(DEBUGINFOD_VARIABLE);
    return urls && urls[strspn(urls, " ")];
}

void debuginfod_watch(DebuginfodProgress *progress) {
    watcher = progress;
}

/* Where libdebuginfod puts it. */
static char *cache_folder(void) {
    const char *chosen = g_getenv("DEBUGINFOD_CACHE_PATH"), *caches = g_getenv("XDG_CACHE_HOME");
    const char *home = g_getenv("HOME") ?: "/";
    if (chosen && *chosen)
        return g_strdup(chosen);
    g_autofree char *old = g_build_filename(home, ".debuginfod_client_cache", NULL);
    if (g_file_test(old, G_FILE_TEST_EXISTS))
        return g_steal_pointer(&old);
    return caches && *caches ? g_build_filename(caches, "debuginfod_client", NULL)
                             : g_build_filename(home, ".cache", "debuginfod_client", NULL);
}

char *debuginfod_find_cached(GBytes *build_id) {
    g_autofree char *folder = cache_folder();
    g_autoptr(GString) path = g_string_append_c(g_string_new(folder), '/');
    size_t size;
    const uint8_t *bytes = g_bytes_get_data(build_id, &size);
    for (size_t i = 0; i < size; i++)
        g_string_append_printf(path, "%02x", bytes[i]);
    struct stat status; /* an empty file records that no server had it */
    return stat(g_string_append(path, "/debuginfo")->str, &status) == 0 && status.st_size > 0
               ? g_strdup(path->str)
               : NULL;
}

static void request_clear(void *data) {
    Request *request = data;
    g_bytes_unref(request->build_id);
    g_mutex_clear(&request->lock);
    g_cond_clear(&request->ended);
    free(request->path);
}

/* Until a download starts, `done` counts the library's own steps, which are few. */
static int note_progress(G_GNUC_UNUSED void *client, long done, long total) {
    g_mutex_lock(&own_request->lock);
    own_request->received_bytes = total > 0 || done >= (long)LEAST_FLOW_BYTES ? (uint64_t)done : 0;
    g_mutex_unlock(&own_request->lock);
    return 0;
}

static void *run_request(void *data) {
    Request *request = own_request = data;
    void *(*begin)(void) = dlsym(request->library, "debuginfod_begin");
    void (*end)(void *) = dlsym(request->library, "debuginfod_end");
    void (*watch)(void *, int (*)(void *, long, long)) =
        dlsym(request->library, "debuginfod_set_progressfn");
    int (*find)(void *, const unsigned char *, int, char **) =
        dlsym(request->library, "debuginfod_find_debuginfo");
    void *client = begin && end && watch && find ? begin() : NULL;
    int fd = -ENOSYS;
    char *path = NULL;
    if (client) {
        watch(client, note_progress);
        fd = find(client, g_bytes_get_data(request->build_id, NULL),
                  (int)g_bytes_get_size(request->build_id), &path);
        end(client);
    }
    if (fd >= 0)
        close(fd);
    g_mutex_lock(&request->lock);
    request->path = path;
    request->failure = MAX(-fd, 0);
    request->has_ended = true;
    g_cond_signal(&request->ended);
    g_mutex_unlock(&request->lock);
    g_atomic_rc_box_release_full(request, request_clear);
    return NULL;
}

/* Returns an errno, which is ETIME if the allowance ran out. */
static int await_request(Request *request, int64_t allowed_us, char **path) {
    uint64_t flowed_bytes = 0;
    DebuginfodProgress *shown_by = NULL;
    g_mutex_lock(&request->lock);
    while (!request->has_ended && waited_us < allowed_us) {
        int64_t before_us = g_get_monotonic_time();
        g_cond_wait_until(&request->ended, &request->lock, before_us + TICK_US);
        waited_us += g_get_monotonic_time() - before_us;
        if (request->received_bytes >= flowed_bytes + LEAST_FLOW_BYTES) {
            flowed_bytes = request->received_bytes;
            waited_us = 0;
        }
        if (!request->has_ended && (shown_by = watcher))
            shown_by(request->received_bytes, false);
    }
    if (shown_by)
        shown_by(request->received_bytes, true);
    *path = g_strdup(request->path);
    waited_us = *path ? 0 : waited_us;
    int failure = request->has_ended ? request->failure : ETIME;
    g_mutex_unlock(&request->lock);
    return failure;
}

static int ask(void *library, GBytes *build_id, int64_t allowed_us, char **path) {
    if (g_get_monotonic_time() - last_asked_us > REST_US)
        waited_us = 0;
    if (waited_us >= allowed_us)
        return ETIME;
    Request *request = g_atomic_rc_box_new0(Request);
    request->library = library;
    request->build_id = g_bytes_ref(build_id);
    g_mutex_init(&request->lock);
    g_cond_init(&request->ended);
    GThread *thread =
        g_thread_try_new("debuginfod", run_request, g_atomic_rc_box_acquire(request), NULL);
    int failure = thread ? await_request(request, allowed_us, path) : EAGAIN;
    if (!thread)
        g_atomic_rc_box_release(request);
    else if (failure == ETIME)
        g_thread_unref(thread);
    else
        g_thread_join(thread);
    g_atomic_rc_box_release_full(request, request_clear);
    last_asked_us = g_get_monotonic_time();
    return failure;
}

static int allowed_seconds(void) {
    gint64 seconds = DEBUGINFOD_WAIT_SECONDS;
    g_ascii_string_to_signed(g_getenv("DEBUGINFOD_TIMEOUT") ?: "", 10, 1, INT32_MAX, &seconds,
                             NULL);
    return (int)seconds;
}

bool debuginfod_check_allowance(GError **error) {
    G_LOCK(servers);
    bool is_spent = waited_us >= allowed_seconds() * G_TIME_SPAN_SECOND &&
                    g_get_monotonic_time() - last_asked_us <= REST_US;
    G_UNLOCK(servers);
    return !is_spent ||
           FAIL(error, ERROR_FAILED,
                "the servers in DEBUGINFOD_URLS sent no file in %d s; raise DEBUGINFOD_TIMEOUT "
                "to wait longer, or %s",
                allowed_seconds(), wording("give --no-debuginfod", "unset DEBUGINFOD_URLS"));
}

char *debuginfod_fetch(GBytes *build_id, GError **error) {
    if (g_bytes_get_size(build_id) > MAX_BUILD_ID_BYTES)
        return NULL;
    void *library = dlopen(LIBRARY, RTLD_NOW);
    if (!library) {
        error_set(error, ERROR_UNSUPPORTED, "DEBUGINFOD_URLS is set, but " LIBRARY " is missing");
        return NULL;
    }
    char *path = NULL;
    G_LOCK(servers);
    int failure = ask(library, build_id, allowed_seconds() * G_TIME_SPAN_SECOND, &path);
    G_UNLOCK(servers);
    if (failure && failure != ENOENT && debuginfod_check_allowance(error))
        error_set(error, ERROR_FAILED, "the servers in DEBUGINFOD_URLS failed: %s",
                  g_strerror(failure));
    return path;
}
