#include "tests/simulation/kernel/code.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/unwind/cfi.h"
#include "tests/simulation/kernel/line.h"

#define SITE_BYTES 16
#define FRAME_MAX_BYTES 512
#define ENVIRONMENT_BYTES 4096 /* above the outermost frame */
#define STACK_TOP UINT64_C(0x7ffc00000000)

/* Where sampled registers have the program counter. */
#if defined(__x86_64__)
#define SAMPLED_PC 8
#else
#define SAMPLED_PC 32
#endif

/* Only frames of a fixed size will do, with the return address in them. */
static bool site_of(const CfiRule *rule, Site *site) {
    const CfiStep *cfa = &rule->steps[0];
    if (rule->kind != CFI_CALL || cfa->base != CFI_SP || cfa->load || cfa->offset <= 0 ||
        cfa->offset > FRAME_MAX_BYTES)
        return false;
    *site = (Site){.frame_bytes = (uint16_t)cfa->offset};
    for (const CfiStep *step = cfa + 1; step < rule->steps + rule->n_steps; step++) {
        if (step->base != CFI_CFA || !step->load || step->offset >= 0)
            return false;
        if (step->target == CFI_RETURN && step->offset >= -cfa->offset)
            site->return_at = (int16_t)step->offset;
    }
    return site->return_at != 0;
}

static Code *code_read(const char *path, uint64_t size) {
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    int data_fd = memfd_create("unwind", MFD_CLOEXEC);
    CfiTable *table = cfi_extract(fd, data_fd, NULL) ? cfi_table_open(data_fd) : NULL;
    if (!table)
        die("%s is no ELF file", path);
    Code *code = g_malloc0(sizeof *code + (size / SITE_BYTES + 1) * sizeof(Site));
    Site site;
    bool usable = false;
    for (uint64_t offset = 0, end = 0; offset < size; offset += SITE_BYTES) {
        CfiRule rule;
        if (offset >= end) {
            end = cfi_table_find(table, offset, &rule);
            usable = site_of(&rule, &site);
        }
        site.offset = (uint32_t)offset;
        if (usable)
            code->sites[code->n_sites++] = site;
    }
    cfi_table_free(table);
    if (code->n_sites == 0)
        die("%s has no call-frame information", path);
    return code;
}

const Code *code_of(const char *path) {
    static GHashTable *by_size;
    by_size = by_size ? by_size : g_hash_table_new(NULL, NULL);
    struct stat status;
    if (stat(path, &status) < 0)
        die("there is no file %s", path);
    void *key = GSIZE_TO_POINTER(status.st_size);
    if (!g_hash_table_contains(by_size, key))
        g_hash_table_insert(by_size, key, code_read(path, status.st_size));
    return g_hash_table_lookup(by_size, key);
}

void code_lay_out_stack(const Site *const *sites, const uint64_t *bases, size_t n, Stack *stack) {
    static uint8_t bytes[STACK_DEPTH_MAX * FRAME_MAX_BYTES + ENVIRONMENT_BYTES];
    size_t size = 0;
    for (size_t i = 0; i < n; i++) {
        memset(bytes + size, 0, sites[i]->frame_bytes);
        size += sites[i]->frame_bytes;
        uint64_t return_address = i + 1 < n ? bases[i + 1] + sites[i + 1]->offset + 1 : 0;
        memcpy(bytes + size + sites[i]->return_at, &return_address, sizeof return_address);
    }
    memset(bytes + size, 0, ENVIRONMENT_BYTES);
    stack->bytes = bytes;
    stack->n_bytes = size + ENVIRONMENT_BYTES;
    stack->registers[SAMPLED_SP] = STACK_TOP - stack->n_bytes;
    stack->registers[SAMPLED_PC] = bases[0] + sites[0]->offset;
}
