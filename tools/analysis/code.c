#include "tools/analysis/code.h"

#include "lib/base/files.h"

#include "lib/symbols/elf_sections.h"

static const char *why_no_code(const Image *image) {
    switch (image->kind) {
    case IMAGE_FILE:
        return "its instructions are gone, since the store has no copy and no file at its path is "
               "that build; put that build back, or in a folder given with --debug-dir; an archive "
               "has them if it was written with --binaries";
    case IMAGE_KERNEL:
    case IMAGE_MODULE:
        return "the kernel patches its code as it runs, so no file holds its instructions; with "
               "its debug package, `annotate --source` shows its lines";
    case IMAGE_UNVERIFIED:
        return "it could not be read while it ran, so no file is known to hold its instructions; "
               "record it again where it can be read";
    default:
        return "no file holds its instructions; `report --by symbol` shows what is known of it";
    }
}

/* A kept copy is younger than the build, and so is a later build at the image's path. */
static int64_t time_built(const Image *image, int fd) {
    struct stat status;
    int64_t built_ns = fstat(fd, &status) == 0 ? modified_ns(&status) : INT64_MAX;
    if (image->kind == IMAGE_FILE && image->path && stat(image->path, &status) == 0)
        built_ns = MIN(built_ns, modified_ns(&status));
    return built_ns;
}

static bool read_headers(Code *code, GError **error) {
    g_autoptr(Elf) elf = elf_open(code->fd, ELF_C_READ, error);
    if (!elf)
        return false;
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
        ImageSegment segment = {header.p_offset, header.p_filesz, header.p_vaddr};
        if (header.p_type == PT_LOAD)
            g_array_append_val(code->segments, segment);
    }
    return true;
}

Code *code_open(const Image *image, ImageNames *names, GError **error) {
    int fd = names ? image_names_open_binary(names) : -1;
    if (fd < 0) {
        error_set(error, ERROR_NOT_FOUND, "%s", why_no_code(image));
        return NULL;
    }
    g_autoptr(Code) code = g_new(Code, 1);
    *code = (Code){.machine = image_names_index(names)->machine,
                   .index = image_names_index(names),
                   .built_ns = time_built(image, fd),
                   .fd = fd,
                   .segments = g_array_new(FALSE, FALSE, sizeof(ImageSegment))};
    return read_headers(code, error) ? g_steal_pointer(&code) : NULL;
}

void code_free(Code *code) {
    if (!code)
        return;
    fd_clear(&code->fd);
    g_array_unref(code->segments);
    g_free(code);
}

size_t code_read(const Code *code, uint64_t address, void *buffer, size_t size) {
    for (guint i = 0; i < code->segments->len; i++) {
        const ImageSegment *segment = &g_array_index(code->segments, ImageSegment, i);
        uint64_t into = address - segment->address;
        if (into >= segment->size)
            continue;
        size = MIN(size, segment->size - into);
        return fd_read_at(code->fd, buffer, size, segment->offset + into) ? size : 0;
    }
    return 0;
}
