#include "lib/symbols/dwarf_file.h"

#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "lib/symbols/elf_sections.h"
#include "lib/symbols/kernel_layout.h"

#define COMPRESSED_BY_ZSTD 2 /* ELFCOMPRESS_ZSTD, which glibc 2.36 lacks */
#define SHARED_LINK_SECTION ".gnu_debugaltlink"

static const char *const needed_sections[] = {
    "_info", "_abbrev", "_line",     "_line_str",    "_str",
    "_addr", "_ranges", "_rnglists", "_str_offsets", NULL,
};

void dwarf_file_free(DwarfFile *file) {
    if (!file)
        return;
    dwarf_end(file->dwarf);
    elf_end(file->elf);
    dwarf_file_free(file->shared);
    debug_file_free(file->source);
    g_ptr_array_unref(file->buffers);
    g_free(file->missing_shared);
    g_free(file->folder);
    g_free(file);
}

/* libdw loads every section that it knows, and follows links without checking where they lead. */
static void hide(Section *section) {
    section->header.sh_type = SHT_NOBITS;
    gelf_update_shdr(section->handle, &section->header);
}

/* libelf learned this in 0.189, where it may still be built without. */
static bool decompress_zstd(DwarfFile *file, Section *section, size_t size) {
    Elf_Data *data = elf_getdata(section->handle, NULL);
    size_t skip = gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT);
    void *plain = g_try_malloc(size);
    g_ptr_array_add(file->buffers, plain);
    if (!plain ||
        ZSTD_decompress(plain, size, (char *)data->d_buf + skip, data->d_size - skip) != size)
        return false;
    *data = (Elf_Data){.d_buf = plain, .d_size = size, .d_version = EV_CURRENT, .d_align = 1};
    section->header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    return gelf_update_shdr(section->handle, &section->header);
}

static bool spend(uint64_t *budget, uint64_t bytes, GError **error) {
    if (bytes > *budget)
        return FAIL(error, ERROR_UNSUPPORTED, "its DWARF would take more than %d GiB of memory",
                    (int)(DWARF_MAX_LOADED_BYTES / GIB));
    *budget -= bytes;
    return true;
}

static bool load(DwarfFile *file, Section *section, uint64_t *budget, GError **error) {
    if (!file->source->may_map && !spend(budget, section->header.sh_size, error))
        return false;
    GElf_Chdr packing;
    bool sound = elf_getdata(section->handle, NULL) != NULL;
    if (sound && (section->header.sh_flags & SHF_COMPRESSED)) {
        sound = gelf_getchdr(section->handle, &packing) != NULL;
        if (sound && !spend(budget, packing.ch_size, error))
            return false;
        sound = sound && (packing.ch_type == COMPRESSED_BY_ZSTD
                              ? decompress_zstd(file, section, packing.ch_size)
                              : elf_compress(section->handle, 0, 0) >= 0);
    }
    return sound ||
           FAIL(error, ERROR_DAMAGED, "its section %s is cut short or damaged", section->name);
}

static bool load_sections(DwarfFile *file, GError **error) {
    uint64_t budget = DWARF_MAX_LOADED_BYTES;
    for (Section section = {0}; section_next(file->elf, &section);) {
        const char *part =
            g_str_has_prefix(section.name, ".debug_") || g_str_has_prefix(section.name, ".zdebug_")
                ? strchr(section.name, '_')
                : NULL;
        if (section.header.sh_type == SHT_NOBITS)
            continue;
        if (part ? !g_strv_contains(needed_sections, part)
                 : g_str_equal(section.name, SHARED_LINK_SECTION))
            hide(&section);
        else if (part && !load(file, &section, &budget, error))
            return false;
    }
    return true;
}

static DwarfFile *dwarf_file_new(DebugFile *source, GError **error) {
    g_autoptr(DwarfFile) file = g_new0(DwarfFile, 1);
    file->source = source;
    file->folder = debug_file_folder(source);
    file->buffers = g_ptr_array_new_with_free_func(g_free);
    file->elf = elf_open(source->fd, source->may_map ? ELF_C_READ_MMAP_PRIVATE : ELF_C_READ, error);
    return file->elf ? g_steal_pointer(&file) : NULL;
}

static bool begin_dwarf(DwarfFile *file, GError **error) {
    if (!load_sections(file, error) || !kernel_module_relocate(file->elf, error))
        return false;
    file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    return elf_image_unchanged(file->source->image, error) &&
           (file->dwarf || FAIL(error, ERROR_DAMAGED, "%s", dwarf_errmsg(-1)));
}

/* The link is a path, a NUL and a build ID. */
static void open_shared(DwarfFile *file, DebugSearch *search) {
    Section section;
    Elf_Data *link = section_named(file->elf, SHARED_LINK_SECTION, &section)
                         ? section_read(&section, NULL)
                         : NULL;
    if (!link || link->d_size == 0)
        return;
    const char *path = link->d_buf;
    size_t id_at = strnlen(path, link->d_size) + 1;
    if (id_at >= link->d_size)
        return;
    g_autoptr(GBytes) build_id = g_bytes_new(path + id_at, link->d_size - id_at);
    DebugFile *source = debug_file_find_shared(search, file->source, path, build_id);
    g_autoptr(DwarfFile) shared = source ? dwarf_file_new(source, NULL) : NULL;
    if (shared && begin_dwarf(shared, NULL))
        file->shared = g_steal_pointer(&shared);
    else
        file->missing_shared = g_strdup(path);
}

DwarfFile *dwarf_file_open(DebugFile *source, DebugSearch *search, GError **error) {
    g_autoptr(DwarfFile) file = dwarf_file_new(source, error);
    if (!file)
        return NULL;
    open_shared(file, search);
    if (!begin_dwarf(file, error))
        return NULL;
    if (file->shared)
        dwarf_setalt(file->dwarf, file->shared->dwarf);
    return g_steal_pointer(&file);
}

void dwarf_file_release_pages(const DwarfFile *file) {
    GElf_Ehdr header;
    /* A module's pages hold its relocations, and decompressed sections lie outside the map. */
    if (!file->source->may_map || !gelf_getehdr(file->elf, &header) || header.e_type == ET_REL)
        return;
    size_t size = 0;
    uintptr_t map = (uintptr_t)elf_rawfile(file->elf, &size), page = (uintptr_t)getpagesize();
    for (Section section = {0}; section_next(file->elf, &section);) {
        if (section.header.sh_type == SHT_NOBITS || !g_str_has_prefix(section.name, ".debug_"))
            continue;
        const Elf_Data *data = elf_getdata(section.handle, NULL);
        if (!data || (uintptr_t)data->d_buf - map >= size)
            continue;
        uintptr_t start = ((uintptr_t)data->d_buf + page - 1) & -page;
        uintptr_t end = ((uintptr_t)data->d_buf + data->d_size) & -page;
        if (start < end)
            madvise((void *)start, end - start, MADV_DONTNEED);
    }
}
