/* everprof push: runs the program in tools/push/, since libcurl would slow every start. */
#include <unistd.h>

#include "tools/cli.h"
#include "tools/commands.h"

int command_push(G_GNUC_UNUSED int argc, char **argv) {
    g_autoptr(GError) error = NULL;
    g_autofree char *path = cli_find_program("everprof-push", "libexec/everprof", &error);
    if (path) {
        argv[0] = path;
        execv(path, argv);
        error_set_errno(&error, "cannot run %s", path);
    }
    return cli_fail(error);
}
