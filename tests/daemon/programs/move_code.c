/* Loads a library and moves code to where it was. Each argument is a step:
 *
 *     anonymous, file:PATH  puts a loop into anonymous memory, or into a new file that it maps
 *     load:PATH, unload     a library with library_hot(), such as libspin.so
 *     library:MS            runs that function
 *     move                  moves the loop onto the function's address, which must be free
 *     run:MS                runs the loop
 *     call:MS               overwrites it with code that calls a function, and runs that
 *     gate:FILE             waits for the test */
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "burn.h"

#if defined(__x86_64__)
static const unsigned char loop[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
static const unsigned char call[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};
#else
static const unsigned loop[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
static const unsigned call[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
#endif

static char *page, *code;
static void *library, *function;

static void write_loop(size_t offset) {
    code = memcpy(page + offset, loop, sizeof loop);
    __builtin___clear_cache(code, code + sizeof loop);
}

static void place(const char *path) {
    int fd = path ? open(path, O_RDWR | O_CREAT, 0600) : -1;
    if (path && ftruncate(fd, getpagesize()) < 0)
        err(1, "%s", path);
    page = mmap(NULL, getpagesize(), PROT_READ | PROT_WRITE | PROT_EXEC,
                MAP_PRIVATE | (path ? 0 : MAP_ANONYMOUS), fd, 0);
    if (page == MAP_FAILED)
        err(1, "mmap");
    write_loop(0);
}

static void move(void) {
    size_t size = getpagesize(), offset = (uintptr_t)function % size;
    page = mremap(page, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, (char *)function - offset);
    if (page == MAP_FAILED)
        err(1, "mremap");
    write_loop(offset);
}

static void load(const char *path) {
    library = dlopen(path, RTLD_NOW);
    function = library ? dlsym(library, "library_hot") : NULL;
    if (!function)
        errx(1, "%s", dlerror());
}

static OWN_FUNCTION void run_loop(long ms) {
    FOR_CPU_MS(ms)
    ((void (*)(long))code)(400000);
}

static OWN_FUNCTION void called(long ms) {
    BURN(ms);
}

static void run_call(long ms) {
    memcpy(code, call, sizeof call);
    __builtin___clear_cache(code, code + sizeof call);
    ((void (*)(long, void (*)(long)))code)(ms, called);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        char *value = argv[i];
        const char *step = strsep(&value, ":");
        if (strcmp(step, "anonymous") == 0 || strcmp(step, "file") == 0)
            place(value);
        else if (strcmp(step, "unload") == 0 && library)
            dlclose(library);
        else if (strcmp(step, "move") == 0 && page)
            move();
        else if (!value)
            errx(1, "cannot %s", step);
        else if (strcmp(step, "load") == 0)
            load(value);
        else if (strcmp(step, "library") == 0 && function)
            ((void (*)(long))function)(number(value));
        else if (strcmp(step, "run") == 0 && code)
            run_loop(number(value));
        else if (strcmp(step, "call") == 0 && code)
            run_call(number(value));
        else
            gate(value);
    }
    return 0;
}
