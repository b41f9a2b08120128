#include "lib/select/named_file.h"

#include <glib.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>

#define OTHER_FOLDERS "{/usr/local/sbin,/usr/sbin,/sbin,/usr/lib/*-linux-gnu,/usr/lib64,/usr/lib,.}"

static char *resolve(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return NULL;
    return status.st_mode & 0111 || strstr(path, ".so") ? realpath(path, NULL) : NULL;
}

char *named_file_find(const char *name) {
    if (strchr(name, '/'))
        return resolve(name);
    g_autofree char *program = g_find_program_in_path(name);
    if (program || strpbrk(name, "*?[{\\"))
        return program ? resolve(program) : NULL;
    g_autofree char *pattern = g_strconcat(OTHER_FOLDERS "/", name, NULL);
    glob_t found;
    char *path = glob(pattern, GLOB_BRACE, NULL, &found) == 0 ? resolve(found.gl_pathv[0]) : NULL;
    globfree(&found);
    return path;
}
