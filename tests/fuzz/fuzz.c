#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <zstd.h>

const char *fuzz_folder;
int fuzz_folder_fd;
bool fuzz_compresses;

/* mk/fuzz.mk has lib/format/block.c call the first two, and the linker puts the next two in
 * place. */
uint64_t fuzz_checksum(const void *data, size_t size, uint64_t seed);
size_t fuzz_compress(void *out, size_t room, const void *data, size_t size, int level);
int __wrap_fsync(int fd);
ssize_t __wrap_getrandom(void *bytes, size_t size, unsigned flags);
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

uint64_t fuzz_checksum(const void *data, size_t size, uint64_t seed) {
    (void)seed;
    fuzz_touch(data, size);
    return 0;
}

size_t fuzz_compress(void *out, size_t room, const void *data, size_t size, int level) {
    return fuzz_compresses ? ZSTD_compress(out, room, data, size, level) : size;
}

int __wrap_fsync(G_GNUC_UNUSED int fd) {
    return 0;
}

/* Hash seeds and the ids of writers are the same in every run, so that an input has one outcome. */
ssize_t __wrap_getrandom(void *bytes, size_t size, G_GNUC_UNUSED unsigned flags) {
    static GRand *numbers;
    if (!numbers)
        numbers = g_rand_new_with_seed(1);
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)g_rand_int(numbers);
    return (ssize_t)size;
}

void fuzz_fail(const char *what) {
    fprintf(stderr, "does not hold: %s\n", what);
    abort();
}

void fuzz_touch(const void *data, size_t size) {
    void *volatile copy = malloc(size + 1);
    if (size > 0)
        memcpy(copy, data, size);
    free(copy);
}

int fuzz_file(const void *data, size_t size) {
    int fd = memfd_create("input", MFD_CLOEXEC);
    require(fd >= 0 && fd_write_all(fd, data, size));
    return fd;
}

void fuzz_replace(const char *name, const void *data, size_t size) {
    auto_fd int fd = openat(fuzz_folder_fd, name, O_WRONLY | O_TRUNC | O_CLOEXEC);
    require(fd >= 0 && fd_write_all(fd, data, size));
}

void fuzz_seed(const void *data, size_t size) {
    static unsigned number;
    const char *corpus = getenv("FUZZ_CORPUS");
    g_autofree char *path = corpus ? g_strdup_printf("%s/seed-%u", corpus, ++number) : NULL;
    require(!path || g_file_set_contents_full(path, data, (gssize)size, 0, 0644, NULL));
}

static void remove_folder(void) {
    tree_remove(AT_FDCWD, fuzz_folder, NULL);
}

int LLVMFuzzerInitialize(G_GNUC_UNUSED int *argc, G_GNUC_UNUSED char ***argv) {
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    g_random_set_seed(1);
    fuzz_folder = g_dir_make_tmp("everprof-fuzz-XXXXXX", NULL);
    require(fuzz_folder && (fuzz_folder_fd = folder_open(AT_FDCWD, fuzz_folder)) >= 0);
    atexit(remove_folder);
    fuzz_prepare();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_one(data, size);
    return 0;
}
