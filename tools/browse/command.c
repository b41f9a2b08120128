/* everprof browse: runs the program in tools/browse/, since libmicrohttpd would slow every start.
 */
#include "tools/cli/cli.h"
#include "tools/cli/commands.h"

int command_browse(G_GNUC_UNUSED int argc, char **argv) {
    g_autoptr(GError) error = NULL;
    static char name[] = "everprof-browse";
    argv[0] = name;
    cli_exec_helper(name, argv, &error);
    return cli_fail(error);
}
