#include "lib/lines/dwarf_file.h"

#include <libdeflate.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "lib/base/files.h"
#include "lib/symbols/dwarf_input.h"
#include "lib/symbols/elf_sections.h"
#include "lib/symbols/kernel_layout.h"

#define COMPRESSED_BY_ZSTD 2 /* ELFCOMPRESS_ZSTD, which glibc 2.36 lacks */
#define SHARED_LINK_SECTION ".gnu_debugaltlink"

static const char *const unit_sections[] = {
    "_info", "_abbrev", "_line_str", "_str", "_addr", "_ranges", "_rnglists", "_str_offsets", NULL,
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
static bool hide(Section *section) {
    section->header.sh_type = SHT_NOBITS;
    return gelf_update_shdr(section->handle, &section->header);
}

static bool inflate(void *plain, size_t size, const void *packed, size_t packed_size) {
    struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
    bool sound = state && libdeflate_zlib_decompress(state, packed, packed_size, plain, size,
                                                     NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(state);
    return sound;
}

/* libelf's zlib takes twice as long, and it learned zstd only in 0.189. */
static bool decompress(DwarfFile *file, Section *section, const GElf_Chdr *packing) {
    Elf_Data *data = elf_getdata(section->handle, NULL), *raw = elf_rawdata(section->handle, NULL);
    size_t skip = gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT), size = packing->ch_size;
    const char *packed = (char *)data->d_buf + skip;
    void *plain = g_try_malloc(MAX(size, 1));
    g_ptr_array_add(file->buffers, plain);
    if (!raw || !plain ||
        !(packing->ch_type == COMPRESSED_BY_ZSTD
              ? ZSTD_decompress(plain, size, packed, data->d_size - skip) == size
              : inflate(plain, size, packed, data->d_size - skip)))
        return false;
    /* Older versions of libdw read the one, and newer ones the other. */
    *data = *raw =
        (Elf_Data){.d_buf = plain, .d_size = size, .d_version = EV_CURRENT, .d_align = 1};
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

/* The old way to compress, which only the name and a prefix show. */
static bool is_zdebug(const Section *section) {
    return g_str_has_prefix(section->name, ".zdebug_");
}

/* "_line" for .debug_line or .zdebug_line; NULL for a section that is no DWARF. */
static const char *part_of(const Section *section) {
    bool is_dwarf = g_str_has_prefix(section->name, ".debug_") || is_zdebug(section);
    return is_dwarf ? strchr(section->name, '_') : NULL;
}

static bool find_part(const DwarfFile *file, const char *part, Section *section) {
    for (*section = (Section){0}; section_next(file->elf, section);)
        if (section->header.sh_type != SHT_NOBITS && g_strcmp0(part_of(section), part) == 0)
            return true;
    return false;
}

/* May be repeated. */
static const Elf_Data *load(DwarfFile *file, Section *section, GError **error) {
    if (!file->source->may_map && !spend(&file->budget, section->header.sh_size, error))
        return NULL;
    GElf_Chdr packing;
    bool sound = elf_getdata(section->handle, NULL) != NULL;
    if (sound && (section->header.sh_flags & SHF_COMPRESSED)) {
        sound = gelf_getchdr(section->handle, &packing) != NULL;
        if (sound && !spend(&file->budget, packing.ch_size, error))
            return NULL;
        sound = sound && decompress(file, section, &packing);
    } else if (sound && is_zdebug(section)) {
        elf_compress_gnu(section->handle, 0, 0); /* fails if there is nothing to do */
    }
    if (!elf_image_unchanged(file->source->image, error))
        return NULL;
    if (!sound)
        error_set(error, ERROR_DAMAGED, "its section %s is cut short or damaged", section->name);
    return sound ? elf_getdata(section->handle, NULL) : NULL;
}

/* A loaded .debug_line is not hidden, because it must be relocated. */
static bool load_unit_sections(DwarfFile *file, GError **error) {
    for (Section section = {0}; section_next(file->elf, &section);) {
        const char *part = part_of(&section);
        if (section.header.sh_type == SHT_NOBITS || (file->lines && g_strcmp0(part, "_line") == 0))
            continue;
        if (part && !g_strv_contains(unit_sections, part))
            hide(&section);
        else if (part && !load(file, &section, error))
            return false;
    }
    return true;
}

static DwarfFile *dwarf_file_new(DebugFile *source, GError **error) {
    g_autoptr(DwarfFile) file = g_new0(DwarfFile, 1);
    file->source = source;
    file->path = source->path;
    file->folder = debug_file_folder(source);
    file->buffers = g_ptr_array_new_with_free_func(g_free);
    file->budget = DWARF_MAX_LOADED_BYTES;
    file->elf = elf_open(source->fd, source->may_map ? ELF_C_READ_MMAP_PRIVATE : ELF_C_READ, error);
    return file->elf ? g_steal_pointer(&file) : NULL;
}

static bool is_module(const DwarfFile *file) {
    GElf_Ehdr header;
    return gelf_getehdr(file->elf, &header) && header.e_type == ET_REL;
}

DwarfFile *dwarf_file_open(DebugFile *source, DebugSearch *search, GError **error) {
    g_autoptr(DwarfFile) file = dwarf_file_new(source, error);
    if (!file)
        return NULL;
    file->search = search;
    Section section;
    if (!find_part(file, "_line", &section))
        return g_steal_pointer(&file);
    file->lines_at = section.header.sh_offset;
    file->lines_size = section.header.sh_size;
    if (is_module(file) || is_zdebug(&section) || (section.header.sh_flags & SHF_COMPRESSED)) {
        if (!(file->lines = load(file, &section, error)))
            return NULL;
        file->lines_size = file->lines->d_size;
    }
    if (is_module(file) &&
        !(load_unit_sections(file, error) && kernel_module_relocate(file->elf, error)))
        return NULL;
    return g_steal_pointer(&file);
}

bool dwarf_file_read_lines(const DwarfFile *file, uint64_t at, uint64_t size, GByteArray *bytes,
                           GError **error) {
    if (size > DWARF_MAX_LINE_TABLE_BYTES)
        return FAIL(error, ERROR_UNSUPPORTED, "a line table is larger than %d GiB",
                    (int)(DWARF_MAX_LINE_TABLE_BYTES / GIB));
    g_byte_array_set_size(bytes, (guint)size);
    if (file->lines) {
        memcpy(bytes->data, (char *)file->lines->d_buf + at, size);
        return true;
    }
    bool whole = fd_read_at(file->source->fd, bytes->data, size, file->lines_at + at);
    return elf_image_unchanged(file->source->image, error) &&
           (whole || FAIL(error, ERROR_DAMAGED, "its section .debug_line is cut short"));
}

const char *dwarf_file_string(DwarfFile *file, bool of_lines, uint64_t offset) {
    Section section;
    if (!file->strings_sought[of_lines] &&
        find_part(file, of_lines ? "_line_str" : "_str", &section))
        file->strings[of_lines] = load(file, &section, NULL);
    file->strings_sought[of_lines] = true;
    const Elf_Data *data = file->strings[of_lines];
    const char *text = data && offset < data->d_size ? (char *)data->d_buf + offset : NULL;
    return text && memchr(text, '\0', data->d_size - offset) ? text : NULL;
}

static bool begin_dwarf(DwarfFile *file, GError **error) {
    if (!load_unit_sections(file, error))
        return false;
    for (Section link; section_named(file->elf, SHARED_LINK_SECTION, &link) && hide(&link);)
        continue;
    file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    return file->dwarf || FAIL(error, ERROR_DAMAGED, "%s", dwarf_errmsg(-1));
}

/* GNU's link is a path and a build ID. DWARF 5's has a version and a flag before the path, and the
 * size of a checksum after it. NULL if the file has neither. */
static const char *read_link(DwarfFile *file, GBytes **id) {
    Section section;
    bool is_standard = find_part(file, "_sup", &section);
    if (!is_standard && !section_named(file->elf, SHARED_LINK_SECTION, &section))
        return NULL;
    const Elf_Data *link = load(file, &section, NULL);
    if (!link || !link->d_buf || link->d_size == 0)
        return NULL;
    Input in = {link->d_buf, (uint8_t *)link->d_buf + link->d_size, false};
    take(&in, is_standard ? 3 : 0);
    const char *path = take_string(&in);
    uint64_t size = is_standard ? take_leb(&in, false) : (uint64_t)(in.end - in.at);
    const uint8_t *bytes = take(&in, size);
    *id = !in.failed && size ? g_bytes_new(bytes, size) : NULL;
    return path;
}

static void open_shared(DwarfFile *file) {
    g_autoptr(GBytes) id = NULL;
    const char *path = read_link(file, &id);
    DebugFile *source = id ? debug_file_find_shared(file->search, file->source, path, id) : NULL;
    g_autoptr(DwarfFile) shared = source ? dwarf_file_new(source, NULL) : NULL;
    if (shared && begin_dwarf(shared, NULL))
        file->shared = g_steal_pointer(&shared);
    else
        file->missing_shared = g_strdup(path);
}

Dwarf *dwarf_file_begin_units(DwarfFile *file, GError **error) {
    open_shared(file);
    if (!begin_dwarf(file, error))
        return NULL;
    if (file->shared)
        dwarf_setalt(file->dwarf, file->shared->dwarf);
    return file->dwarf;
}

void dwarf_file_release_pages(const DwarfFile *file) {
    /* A module's pages hold its relocations, and decompressed sections lie outside the map. */
    if (!file->source->may_map || is_module(file))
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
