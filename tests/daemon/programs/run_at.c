/* run_at FILE OFFSET SIZE ENTRY ARGUMENT: maps that part of the file as code, and calls the
 * function ENTRY bytes into it. */
#include <sys/mman.h>

#include "burn.h"

int main(int argc, char **argv) {
    if (argc != 6)
        errx(2, "usage: run_at FILE OFFSET SIZE ENTRY ARGUMENT");
    char *code = mmap(NULL, (size_t)number(argv[3]), PROT_READ | PROT_EXEC, MAP_PRIVATE,
                      open(argv[1], O_RDONLY), number(argv[2]));
    if (code == MAP_FAILED)
        err(1, "%s", argv[1]);
    ((void (*)(long))(code + number(argv[4])))(number(argv[5]));
    return 0;
}
