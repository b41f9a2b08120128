#include "tools/cli/output.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define NEW_FILE_MODE 0666

static char *expand(const char *pattern, const char *host) {
    /* The name comes from a store, which must not choose the folder. */
    g_autofree char *name =
        g_strcanon(g_strdup(host), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.", '_');
    if (*name == '.')
        *name = '_';
    GString *path = g_string_new(NULL);
    for (const char *at = pattern; *at; at++) {
        bool is_host = at[0] == '%' && at[1] == 'h';
        g_string_append_len(path, is_host ? name : at, is_host ? -1 : 1);
        at += is_host || (at[0] == '%' && at[1] == '%');
    }
    return g_string_free(path, FALSE);
}

/* These may lead to a regular file, but one that the shell has open and still writes to. */
static bool names_descriptor(const char *path) {
    return g_str_equal(path, "/dev/stderr") || g_str_has_prefix(path, "/dev/fd/") ||
           g_str_has_prefix(path, "/proc/self/fd/");
}

static bool open_pending(Output *output, const struct stat *old, GError **error) {
    g_autofree char *real = realpath(output->path, NULL);
    g_autofree char *folder = g_path_get_dirname(real ?: output->path);
    output->name = g_path_get_basename(real ?: output->path);
    output->folder_fd = folder_open(AT_FDCWD, folder);
    if (output->folder_fd < 0 ||
        !pending_file_create(&output->file, output->folder_fd, NEW_FILE_MODE, NULL))
        return FAIL_ERRNO(error, "cannot write %s in the folder %s", output->name, folder);
    if (old && fchmod(output->file.fd, old->st_mode & NEW_FILE_MODE) < 0)
        return FAIL_ERRNO(error, "cannot keep the permissions of %s", output->path);
    /* Past `ulimit -f` the write must fail, so that the pending file is removed. */
    signal(SIGXFSZ, SIG_IGN);
    output->stream = fdopen(fcntl(output->file.fd, F_DUPFD_CLOEXEC, 0), "w");
    return output->stream || FAIL_ERRNO(error, "cannot write %s", output->path);
}

bool output_open(Output *output, const char *pattern, const char *host, GError **error) {
    if (!pattern || g_str_equal(pattern, "-") || g_str_equal(pattern, "/dev/stdout")) {
        output->stream = stdout;
        return true;
    }
    if (!*pattern)
        return FAIL(error, ERROR_USAGE, "-o needs the name of a file");
    output->path = expand(pattern, host);
    struct stat status;
    bool exists = stat(output->path, &status) == 0;
    if (!names_descriptor(output->path) && (!exists || S_ISREG(status.st_mode)))
        return open_pending(output, exists ? &status : NULL, error);
    output->stream = fopen(output->path, "ae");
    return output->stream || FAIL_ERRNO(error, "cannot write %s", output->path);
}

bool output_finish(Output *output, GError **error) {
    if (output->stream == stdout)
        return true;
    FILE *stream = g_steal_pointer(&output->stream);
    bool failed = ferror(stream);
    if (fclose(stream) != 0 || failed)
        return FAIL_ERRNO(error, "cannot write %s", output->path);
    return !output->name || pending_file_publish(&output->file, output->name, error);
}

void output_clear(Output *output) {
    if (output->stream && output->stream != stdout)
        fclose(output->stream);
    pending_file_discard(&output->file);
    fd_clear(&output->folder_fd);
    g_free(output->path);
    g_free(output->name);
}
