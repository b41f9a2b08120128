/* everprof push: runs the program in tools/push/, since libcurl would slow every start. */
#include <unistd.h>

#include "tools/cli.h"
#include "tools/commands.h"

#define HELPER "everprof-push"

static void run_helper(char **argv, GError **error) {
    g_autofree char *self = g_file_read_link("/proc/self/exe", error);
    if (!self)
        return;
    g_autofree char *folder = g_path_get_dirname(self);
    static const char *const places[] = {HELPER, "../libexec/everprof/" HELPER};
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *path = g_canonicalize_filename(places[i], folder);
        if (access(path, F_OK) < 0)
            continue;
        argv[0] = path;
        execv(path, argv);
        error_set_errno(error, "cannot run %s", path);
        return;
    }
    error_set(error, ERROR_NOT_FOUND,
              HELPER " is neither in %s nor in the libexec/everprof beside it; build or install "
                     "it too",
              folder);
}

int command_push(G_GNUC_UNUSED int argc, char **argv) {
    g_autoptr(GError) error = NULL;
    run_helper(argv, &error);
    return cli_fail(error);
}
