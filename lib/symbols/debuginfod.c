#include "lib/symbols/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <unistd.h>

#define LIBRARY "libdebuginfod.so.1"

G_LOCK_DEFINE_STATIC(servers);
static int64_t retry_at_us;
static int last_failure;

/* A descriptor, or a negative errno. */
static int ask(void *library, GBytes *build_id, char **path) {
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    void (*end)(void *) = dlsym(library, "debuginfod_end");
    int (*find)(void *, const unsigned char *, int, char **) =
        dlsym(library, "debuginfod_find_debuginfo");
    void *client = begin && end && find ? begin() : NULL;
    if (!client)
        return -ENOSYS;
    int fd = find(client, g_bytes_get_data(build_id, NULL), (int)g_bytes_get_size(build_id), path);
    end(client);
    return fd;
}

char *debuginfod_fetch(GBytes *build_id, GError **error) {
    const char *urls = g_getenv("DEBUGINFOD_URLS");
    /* The library formats the id into a buffer of fixed size. */
    if (!urls || !urls[strspn(urls, " ")] || g_bytes_get_size(build_id) > 64)
        return NULL;
    void *library = dlopen(LIBRARY, RTLD_NOW);
    if (!library) {
        error_set(error, ERROR_UNSUPPORTED, "DEBUGINFOD_URLS is set, but " LIBRARY " is missing");
        return NULL;
    }
    char *path = NULL;
    G_LOCK(servers);
    int fd = last_failure;
    if (g_get_monotonic_time() >= retry_at_us) {
        fd = last_failure = ask(library, build_id, &path);
        if (fd == -ETIME)
            retry_at_us = g_get_monotonic_time() + 60 * G_USEC_PER_SEC;
    }
    G_UNLOCK(servers);
    if (fd >= 0)
        close(fd);
    else if (fd != -ENOENT)
        error_set(error, ERROR_FAILED, "the servers in DEBUGINFOD_URLS failed: %s",
                  g_strerror(-fd));
    return path;
}
