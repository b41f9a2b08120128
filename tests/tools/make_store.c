/* make_store PATH < SCRIPT: tests/support/scripted_store.h, for tests in shell. */
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "tests/support/scripted_store.h"

int main(int argc, char **argv) {
    g_autoptr(GError) error = NULL;
    g_autofree char *script = argc == 2 ? fd_read_all(STDIN_FILENO, SIZE_MAX, NULL) : NULL;
    if (script && scripted_store_write(argv[1], script, &error))
        return EXIT_SUCCESS;
    fprintf(stderr, "make_store: %s\n", error ? error->message : "usage: make_store PATH < SCRIPT");
    return EXIT_FAILURE;
}
