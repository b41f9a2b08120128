/* A JIT compiler in small. Each argument is a step:
 *
 *     anonymous, memfd:N    where code goes: anonymous memory, or N shared mappings of a memfd
 *     name:NAME             enters every piece of code in the perf map under that name
 *     flood:N               adds N lines about other addresses
 *     dump:NAME             enters the first piece in a jitdump file, which is buffered
 *     flush:                writes that buffer
 *     move:                 copies that piece to a new address, with a record of the move
 *     run:MS                runs the pieces in turn
 *     gate:FILE             waits for the test */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "burn.h"

#define PIECES_MAX 4096

/* Both count their argument down, in a frame of their own. */
#if defined(__x86_64__)
static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff,
                                     0xcf, 0x75, 0xfb, 0x5d, 0xc3};
#else
static const unsigned code[] = {0xa9bf7bfd, 0x910003fd, 0xf1000400,
                                0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#endif

static char *pieces[PIECES_MAX];
static long n_pieces;

static void place_anonymously(void) {
    pieces[0] = mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pieces[0] == MAP_FAILED)
        err(1, "mmap");
    memcpy(pieces[0], code, sizeof code);
    __builtin___clear_cache(pieces[0], pieces[0] + sizeof code);
    n_pieces = 1;
}

static void place_in_memfd(long n) {
    int fd = memfd_create("code", 0);
    if (write(fd, code, sizeof code) < 0)
        err(1, "memfd");
    for (n_pieces = 0; n_pieces < n && n_pieces < PIECES_MAX; n_pieces++) {
        pieces[n_pieces] = mmap(NULL, sizeof code, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0);
        if (pieces[n_pieces] == MAP_FAILED)
            err(1, "mmap");
        if (n_pieces % 500 == 0)
            usleep(20000);
    }
}

static void write_map(const char *name, long n_other) {
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "a");
    if (!map)
        err(1, "%s", path);
    for (long i = 0; name && i < n_pieces; i++)
        fprintf(map, "%lx %zx %s\n", (unsigned long)pieces[i], sizeof code, name);
    for (long i = 0; i < n_other; i++)
        fprintf(map, "%lx 10 %0200ld\n", 0x10000 + 16 * i, i);
    fclose(map);
}

static FILE *dump;

static void open_dump(void) {
    char path[64];
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    dump = fopen(path, "w+");
    if (!dump || mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
        err(1, "%s", path);
    uint32_t header[10] = {0x4A695444, 1, sizeof header, 0, 0, getpid()};
    fwrite(header, sizeof header, 1, dump);
}

/* A load has a name, and a move the old address. */
static void write_record(const char *name, const char *from) {
    if (!dump)
        open_dump();
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t time = now.tv_sec * UINT64_C(1000000000) + now.tv_nsec, at = (uintptr_t)pieces[0];
    uint64_t load[] = {time, getpid(), at, at, sizeof code, 1};
    uint64_t move[] = {time, getpid(), at, (uintptr_t)from, at, sizeof code, 1};
    size_t size = name ? sizeof load + strlen(name) + 1 + sizeof code : sizeof move;
    fwrite((uint32_t[]){name ? 0 : 1, 8 + size}, 8, 1, dump);
    fwrite(name ? load : move, name ? sizeof load : sizeof move, 1, dump);
    if (name) {
        fwrite(name, strlen(name) + 1, 1, dump);
        fwrite(code, sizeof code, 1, dump);
    }
}

static void move_piece(void) {
    const char *from = pieces[0];
    place_anonymously();
    write_record(NULL, from);
}

static OWN_FUNCTION void run_code(long ms) {
    long turn = 0;
    FOR_CPU_MS(ms)
    ((void (*)(long))pieces[turn++ % n_pieces])(400000);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        char *value = strchr(argv[i], ':');
        if (!value) {
            place_anonymously();
            continue;
        }
        *value++ = '\0';
        if (strcmp(argv[i], "memfd") == 0)
            place_in_memfd(number(value));
        else if (strcmp(argv[i], "name") == 0)
            write_map(value, 0);
        else if (strcmp(argv[i], "flood") == 0)
            write_map(NULL, number(value));
        else if (strcmp(argv[i], "dump") == 0)
            write_record(value, NULL);
        else if (strcmp(argv[i], "move") == 0)
            move_piece();
        else if (strcmp(argv[i], "flush") == 0)
            fflush(dump);
        else if (strcmp(argv[i], "run") == 0 && n_pieces > 0)
            run_code(number(value));
        else
            gate(value);
    }
    return 0;
}
