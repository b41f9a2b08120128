#include "lib/store/journal.h"

#include <sys/stat.h>

#include "lib/base/files.h"

/* More than a summary block can take. Trouble nearer to the end than this is a write in progress,
 * or one that a crash cut off. */
#define SUMMARY_MAX_SIZE 128

/* Advances to the next place where a record may start, or to the end. */
static void seek_record(Extent *extent) {
    static const char magic[] = {'E', 'P', 'B', BLOCK_SUMMARY};
    char buffer[4096];
    for (extent->at++; extent->end - extent->at >= sizeof magic;) {
        size_t size = MIN(sizeof buffer, extent->end - extent->at);
        if (!fd_read_at(extent->fd, buffer, size, extent->at))
            break;
        const char *found = memmem(buffer, size, magic, sizeof magic);
        if (found) {
            extent->at += (uint64_t)(found - buffer);
            return;
        }
        extent->at += size - (sizeof magic - 1);
    }
    extent->at = extent->end;
}

bool journal_scan(int fd, const char *path, GPtrArray *parts, GPtrArray *warnings, GError **error) {
    struct stat status;
    if (fstat(fd, &status) < 0)
        return FAIL_ERRNO(error, "cannot read %s", path);

    Extent rest = {.fd = fd, .end = (uint64_t)status.st_size};
    bool searching = false;
    while (rest.at < rest.end) {
        g_autoptr(GError) problem = NULL;
        g_autoptr(Part) part = part_open_record(rest, path, &problem);
        if (part) {
            rest.at = part_body(part).end;
            if (rest.at <= rest.end)
                g_ptr_array_add(parts, g_steal_pointer(&part));
            searching = false;
        } else if (error_is(problem, ERROR_DAMAGED)) {
            if (!searching && rest.end - rest.at > SUMMARY_MAX_SIZE)
                g_ptr_array_add(warnings, g_strdup(problem->message));
            searching = true;
            seek_record(&rest);
        } else {
            g_propagate_error(error, g_steal_pointer(&problem));
            return false;
        }
    }
    return true;
}
