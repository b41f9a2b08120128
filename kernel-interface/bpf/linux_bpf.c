/* The real kernel's side of kernel_bpf.h, with the compiled objects. */
#include "kernel-interface/bpf/kernel_bpf.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>

#include "lib/base/files.h"

/* mk/bpf.mk says where the objects are. Each is embedded once, however many files it has. */
#define EMBED(constant, object, name)                                          \
    __asm__(".ifndef " #object "_object\n"                                     \
            ".pushsection .rodata\n"                                           \
            ".balign 8\n" #object "_object:\n"                                 \
            ".incbin \"" #object ".bpf.o\"\n" #object "_end:\n"                \
            ".popsection\n"                                                    \
            ".endif");                                                         \
    extern const char object##_object[] __attribute__((visibility("hidden"))), \
        object##_end[] __attribute__((visibility("hidden")));
HELPER_FILES(EMBED) // NOLINT(readability-redundant-declaration)

#define DESCRIBE(constant, object, name) {#name, object##_object, object##_end},
static const struct { const char *name, *object, *object_end; } files[] = {HELPER_FILES(DESCRIBE)};

/* libbpf prints the verifier's whole log, whose last lines say what it refused. */
static int print_if_asked(enum libbpf_print_level level, const char *format, va_list arguments)
    G_GNUC_PRINTF(2, 0);
static int print_if_asked(enum libbpf_print_level level, const char *format, va_list arguments) {
    return level == LIBBPF_WARN && getenv("EVERPROF_DEBUG_BPF")
               ? vfprintf(stderr, format, arguments)
               : 0;
}

static bool share_maps(const struct bpf_object *object, const int *fds) {
    for (size_t i = 0; i < N_HELPER_FILES; i++) {
        struct bpf_map *map = bpf_object__find_map_by_name(object, files[i].name);
        if (map && fds[i] >= 0 && bpf_map__reuse_fd(map, fds[i]) < 0)
            return false;
    }
    return true;
}

/* Returns false if the object has the file, but no descriptor can be had. */
static bool keep_file(const struct bpf_object *object, const char *name, int *kept) {
    const struct bpf_map *map = bpf_object__find_map_by_name(object, name);
    const struct bpf_program *program = bpf_object__find_program_by_name(object, name);
    if (program || map)
        *kept = fcntl(map ? bpf_map__fd(map) : bpf_program__fd(program), F_DUPFD_CLOEXEC, 0);
    *kept = MAX(*kept, -1);
    return *kept >= 0 || (!program && !map);
}

int kernel_bpf_load(HelperFile file, int fds[N_HELPER_FILES], HelperRefusal *refusal) {
    libbpf_set_print(print_if_asked);
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "everprof");
    struct bpf_object *object = bpf_object__open_mem(
        files[file].object, (size_t)(files[file].object_end - files[file].object), &options);
    bool loaded = object && share_maps(object, fds) && bpf_object__load(object) == 0;
    for (size_t i = 0; loaded && i < N_HELPER_FILES; i++)
        loaded = fds[i] >= 0 || keep_file(object, files[i].name, &fds[i]);
    int number = errno;
    if (!loaded) {
        char cause[128];
        libbpf_strerror(number, cause, sizeof cause);
        snprintf(refusal->text, sizeof refusal->text,
                 "the kernel refused it (%s); EVERPROF_DEBUG_BPF=1 in the daemon's environment "
                 "logs the details",
                 cause);
    }
    /* The kernel's type information took megabytes. */
    bpf_object__close(object);
    malloc_trim(0);
    errno = number;
    return loaded ? 0 : -1;
}

/* The fields are those of bpf_iter_link_info's `task`, which headers before Linux 6.1 lack. */
int kernel_bpf_iterate(int program, pid_t pid) {
    uint32_t task[3] = {0, (uint32_t)pid, 0};
    LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = (void *)task,
                .iter_info_len = sizeof task);
    auto_fd int link = bpf_link_create(program, 0, BPF_TRACE_ITER, &options);
    int iterator = link < 0 ? -1 : bpf_iter_create(link);
    return MAX(iterator, -1);
}

int kernel_bpf_update(int map, const void *key, const void *value) {
    return bpf_map_update_elem(map, key, value, BPF_ANY) < 0 ? -1 : 0;
}

int kernel_bpf_lookup(int map, const void *key, void *value) {
    return bpf_map_lookup_elem(map, key, value) < 0 ? -1 : 0;
}

int kernel_bpf_delete(int map, const void *key) {
    return bpf_map_delete_elem(map, key) < 0 ? -1 : 0;
}

int kernel_bpf_attach(int program) {
    int fd = bpf_raw_tracepoint_open(NULL, program);
    return MAX(fd, -1);
}

KernelBpfRing *kernel_bpf_ring_open(int map, KernelBpfRingHandler *handle, void *data) {
    libbpf_set_print(print_if_asked);
    return ring_buffer__new(map, handle, data, NULL);
}

void kernel_bpf_ring_consume(KernelBpfRing *ring) {
    ring_buffer__consume(ring);
}

void kernel_bpf_ring_close(KernelBpfRing *ring) {
    ring_buffer__free(ring);
}
