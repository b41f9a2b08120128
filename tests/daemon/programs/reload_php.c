/* Usage: reload_php LIBRARY MILLISECONDS
 * Loads forged_scripts.c as a library, and again at another address, as Apache may. Then runs it.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/mman.h>

int main(int argc, char **argv) {
    void *library = argc == 3 ? dlopen(argv[1], RTLD_NOW) : NULL;
    Dl_info first;
    if (!library || !dladdr(dlsym(library, "execute_ex"), &first) || dlclose(library) != 0 ||
        mmap(first.dli_fbase, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
             -1, 0) == MAP_FAILED)
        return 1;
    library = dlopen(argv[1], RTLD_NOW);
    void (*run)(const char *way, long ms) = library ? dlsym(library, "execute_ex") : NULL;
    if (!run)
        return 1;
    run("sound", strtol(argv[2], NULL, 10));
    return 0;
}
