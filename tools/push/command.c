/* everprof push: runs the program in tools/push/, since libcurl would slow every start. */
#include "tools/cli/cli.h"
#include "tools/cli/commands.h"

int command_push(G_GNUC_UNUSED int argc, char **argv) {
    g_autoptr(GError) error = NULL;
    cli_exec_helper("everprof-push", argv, &error);
    return cli_fail(error);
}
