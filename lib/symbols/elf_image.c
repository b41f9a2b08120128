#include "lib/symbols/elf_image.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <libdeflate.h>
#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/symbols/elf_symbols.h"
#include "lib/symbols/elf_tables.h"
#include "lib/symbols/plt.h"
#include "lib/symbols/wide_hash.h"

#define MAX_NOTE_BYTES (64 * KIB)

struct ElfImage {
    int fd;
    struct stat status;
    Elf *elf;
    GElf_Ehdr header;
    GBytes *build_id;
    GArray *segments; /* ImageSegment */
    bool owns_fd;     /* it is a copy of the tables */

    /* Each is read when first wanted. */
    bool has_code_id, has_digests;
    ImageId code_id;
    Digests digests;
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(XXH3_state_t, XXH3_freeState)

static GBytes *find_build_id(Elf_Data *notes) {
    GElf_Nhdr note;
    size_t name, value;
    for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &name, &value)) > 0;)
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
            memcmp((char *)notes->d_buf + name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0 &&
            note.n_descsz > 1)
            return g_bytes_new((char *)notes->d_buf + value, note.n_descsz);
    return NULL;
}

/* Sections first, since a debug file's program headers describe another file. */
static GBytes *read_build_id(const ElfImage *image) {
    GBytes *id = NULL;
    uint64_t budget = 16 * MAX_NOTE_BYTES;
    for (Section section = {0}; !id && section_next(image->elf, &section);) {
        if (section.header.sh_type == SHT_NOTE &&
            section.header.sh_size <= MIN(budget, MAX_NOTE_BYTES)) {
            budget -= section.header.sh_size;
            id = find_build_id(section_read(&section, NULL));
        }
    }
    GElf_Phdr segment;
    for (int i = 0; !id && gelf_getphdr(image->elf, i, &segment); i++) {
        if (segment.p_type == PT_NOTE && segment.p_filesz <= MIN(budget, MAX_NOTE_BYTES)) {
            budget -= segment.p_filesz;
            id = find_build_id(
                elf_getdata_rawchunk(image->elf, (int64_t)segment.p_offset, segment.p_filesz,
                                     segment.p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR));
        }
    }
    return id;
}

static bool read_segments(ElfImage *image, GError **error) {
    uint64_t bytes = 0;
    for (int i = 0; i < image->header.e_phnum; i++) {
        GElf_Phdr header;
        if (!gelf_getphdr(image->elf, i, &header))
            return FAIL(error, ERROR_DAMAGED, "the program headers cannot be read");
        if (header.p_type != PT_LOAD || !(header.p_flags & PF_X) || header.p_filesz == 0)
            continue;
        if (header.p_filesz > ELF_MAX_CODE_BYTES - bytes ||
            image->segments->len == INDEX_MAX_SEGMENTS)
            return FAIL(error, ERROR_UNSUPPORTED, "more code than %d GiB or %u segments",
                        (int)(ELF_MAX_CODE_BYTES / GIB), INDEX_MAX_SEGMENTS);
        if (header.p_offset > INT64_MAX)
            return FAIL(error, ERROR_DAMAGED, "a segment lies outside the file");
        bytes += header.p_filesz;
        ImageSegment segment = {header.p_offset, header.p_filesz, header.p_vaddr};
        g_array_append_val(image->segments, segment);
    }
    return true;
}

ElfImage *elf_image_open(int fd, GError **error) {
    g_autoptr(ElfImage) image = g_new0(ElfImage, 1);
    image->fd = fd;
    image->segments = g_array_new(FALSE, FALSE, sizeof(ImageSegment));
    if (fstat(fd, &image->status) < 0) {
        error_set_errno(error, "cannot examine the file");
        return NULL;
    }
    image->elf = elf_open(fd, ELF_C_READ, error);
    if (!image->elf)
        return NULL;
    gelf_getehdr(image->elf, &image->header);
    if (!read_segments(image, error))
        return NULL;
    image->build_id = read_build_id(image);
    return g_steal_pointer(&image);
}

void elf_image_free(ElfImage *image) {
    if (!image)
        return;
    elf_end(image->elf);
    if (image->owns_fd)
        fd_clear(&image->fd);
    g_bytes_unref(image->build_id);
    g_array_unref(image->segments);
    g_free(image);
}

/* Not by ctime, which also moves when the file is deleted or renamed. */
bool elf_image_unchanged(const ElfImage *image, GError **error) {
    struct stat now;
    return (fstat(image->fd, &now) == 0 && now.st_size == image->status.st_size &&
            now.st_mtim.tv_sec == image->status.st_mtim.tv_sec &&
            now.st_mtim.tv_nsec == image->status.st_mtim.tv_nsec) ||
           FAIL(error, ERROR_CHANGED, "the file changed while it was being read");
}

typedef void Digest(void *state, const void *bytes, size_t size);

static bool digest_range(const ElfImage *image, uint64_t at, uint64_t end, Digest *digest,
                         void *state, GError **error) {
    uint8_t buffer[64 * KIB];
    for (size_t size; at < end; at += size) {
        size = MIN(sizeof buffer, end - at);
        if (fd_read_at(image->fd, buffer, size, at))
            digest(state, buffer, size);
        else if (errno != ENODATA)
            return FAIL_ERRNO(error, "cannot read the file");
        else
            return elf_image_unchanged(image, error) &&
                   FAIL(error, ERROR_DAMAGED, "the file is cut short");
    }
    return true;
}

static void digest_xxh3(void *state, const void *bytes, size_t size) {
    XXH3_128bits_update(state, bytes, size);
}

static void digest_crc(void *state, const void *bytes, size_t size) {
    *(uint32_t *)state = libdeflate_crc32(*(uint32_t *)state, bytes, size);
}

static void hash_number(XXH3_state_t *state, uint64_t number) {
    number = GUINT64_TO_LE(number);
    XXH3_128bits_update(state, &number, sizeof number);
}

/* Leaves out what `strip` rewrites: the file's headers, and the padding before each section. */
static bool hash_segment(const ElfImage *image, const ImageSegment *segment, XXH3_state_t *state,
                         GError **error) {
    hash_number(state, segment->offset);
    hash_number(state, segment->address);
    uint64_t at = segment->offset, end = at + segment->size;
    if (at == 0 && image->header.e_phoff == image->header.e_ehsize)
        at = image->header.e_phoff + (uint64_t)image->header.e_phnum * image->header.e_phentsize;
    for (Section section = {0}; section_next(image->elf, &section);) {
        const GElf_Shdr *header = &section.header;
        if (!(header->sh_flags & SHF_ALLOC) || header->sh_type == SHT_NOBITS ||
            header->sh_offset < at || header->sh_offset >= end)
            continue;
        if (header->sh_offset - at < MIN(header->sh_addralign, 64 * KIB))
            at = header->sh_offset;
        uint64_t stop = header->sh_offset + MIN(header->sh_size, end - header->sh_offset);
        if (!digest_range(image, at, stop, digest_xxh3, state, error))
            return false;
        at = stop;
    }
    return digest_range(image, at, end, digest_xxh3, state, error);
}

static bool hash_table(const ElfImage *image, uint32_t type, XXH3_state_t *state, GError **error) {
    Section parts[2];
    if (!section_of_type(image->elf, type, &parts[0]) ||
        !section_at(image->elf, parts[0].header.sh_link, &parts[1]))
        return true;
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        uint64_t at = parts[i].header.sh_offset, size = parts[i].header.sh_size;
        if (size > ELF_MAX_TABLE_BYTES)
            return FAIL(error, ERROR_UNSUPPORTED, "a symbol table is larger than %d MiB",
                        (int)(ELF_MAX_TABLE_BYTES / MIB));
        if (!digest_range(image, at, at + size, digest_xxh3, state, error))
            return false;
    }
    return true;
}

static bool finish_id(const ElfImage *image, XXH3_state_t *state, ImageId *id, GError **error) {
    XXH128_canonical_t digest;
    XXH128_canonicalFromHash(&digest, XXH3_128bits_digest(state));
    memcpy(id->bytes, digest.digest, sizeof id->bytes);
    return elf_image_unchanged(image, error);
}

/* The build ID, or else the symbol tables, with the executable segments. */
static bool read_code_id(ElfImage *image, GError **error) {
    if (image->has_code_id)
        return elf_image_unchanged(image, error);
    g_autoptr(XXH3_state_t) state = XXH3_createState();
    XXH3_128bits_reset(state);
    if (image->build_id)
        digest_xxh3(state, g_bytes_get_data(image->build_id, NULL),
                    g_bytes_get_size(image->build_id));
    else if (!hash_table(image, SHT_SYMTAB, state, error) ||
             !hash_table(image, SHT_DYNSYM, state, error))
        return false;
    for (guint i = 0; i < image->segments->len; i++)
        if (!hash_segment(image, &g_array_index(image->segments, ImageSegment, i), state, error))
            return false;
    return image->has_code_id = finish_id(image, state, &image->code_id, error);
}

/* Through a handle that ends here, as read_symbols() does. */
const Digests *elf_image_digests(ElfImage *image) {
    g_autoptr(Elf) elf = image->has_digests ? NULL : elf_open(image->fd, ELF_C_READ, NULL);
    if (elf)
        digests_read_tables(elf, image->fd, &image->digests);
    if (elf && !image->owns_fd)
        digests_read_dwarf(elf, image->fd, &image->digests);
    image->has_digests = true;
    return &image->digests;
}

/* Format 1 had no digests. */
static bool derive_id(ElfImage *image, bool with_digests, ImageId *id, GError **error) {
    g_autoptr(XXH3_state_t) state = XXH3_createState();
    XXH3_128bits_reset(state);
    digest_xxh3(state, id->bytes, sizeof id->bytes);
    if (with_digests && !digests_are_empty(elf_image_digests(image)))
        for (int kind = 0; kind < N_DIGESTS; kind++)
            hash_number(state, image->digests.of[kind]);
    return hash_table(image, SHT_SYMTAB, state, error) && finish_id(image, state, id, error);
}

bool elf_image_set_apart(ElfImage *image, ImageId *id, GError **error) {
    return derive_id(image, true, id, error);
}

bool elf_image_identify(ElfImage *image, ImageId *id, GError **error) {
    if (!read_code_id(image, error))
        return false;
    *id = image->code_id;
    return image->build_id || elf_image_set_apart(image, id, error);
}

bool elf_image_has_id(ElfImage *image, const ImageId *id, bool *has, GError **error) {
    if (!read_code_id(image, error))
        return false;
    *has = image_id_equal(&image->code_id, id);
    for (int with_digests = 1; with_digests >= 0 && !*has; with_digests--) {
        ImageId own = image->code_id;
        if (!derive_id(image, with_digests, &own, error))
            return false;
        *has = image_id_equal(&own, id);
    }
    return true;
}

bool elf_image_detach(ElfImage *image, bool with_code) {
    if (!read_code_id(image, NULL))
        return false;
    digests_read_dwarf(image->elf, image->fd, &image->digests);
    auto_fd int fd = elf_tables_copy(image->elf, image->fd, with_code);
    struct stat status;
    bool copied = fd >= 0 && fstat(fd, &status) == 0 && elf_image_unchanged(image, NULL);
    Elf *elf = copied ? elf_open(fd, ELF_C_READ, NULL) : NULL;
    if (!elf)
        return false;
    elf_end(image->elf);
    image->elf = elf;
    image->fd = g_steal_fd(&fd);
    image->status = status;
    return image->owns_fd = true;
}

int elf_image_fd(const ElfImage *image) {
    return image->fd;
}

bool elf_image_crc(ElfImage *image, uint32_t *crc, GError **error) {
    *crc = 0;
    return digest_range(image, 0, (uint64_t)image->status.st_size, digest_crc, crc, error);
}

GBytes *elf_image_build_id(const ElfImage *image) {
    return image->build_id;
}

/* Of sections that the compiler's output alone decides; patchelf and its like move the others. */
uint64_t elf_image_layout(const ElfImage *image) {
    uint64_t layout = 0;
    for (Section section = {0}; section_next(image->elf, &section);) {
        uint64_t place[] = {GUINT64_TO_LE(section.header.sh_addr),
                            GUINT64_TO_LE(section.header.sh_size)};
        if (section_is_code(&section) || g_str_equal(section.name, ".rodata") ||
            g_str_equal(section.name, ".eh_frame"))
            layout += XXH3_64bits(place, sizeof place);
    }
    return layout;
}

uint64_t elf_image_code_end(const ElfImage *image) {
    uint64_t end = 0;
    for (guint i = 0; i < image->segments->len; i++) {
        const ImageSegment *segment = &g_array_index(image->segments, ImageSegment, i);
        end = MAX(end, segment->offset + segment->size);
    }
    return end;
}

bool elf_image_has_code(const ElfImage *image) {
    for (Section section = {0}; section_next(image->elf, &section);)
        if (section_is_code(&section))
            return section.header.sh_type != SHT_NOBITS;
    return true;
}

SymbolCoverage elf_image_coverage(const ElfImage *image) {
    return elf_symbols_coverage(image->elf);
}

bool elf_image_has_dwarf(const ElfImage *image) {
    Section section;
    return section_named(image->elf, ".debug_line", &section) ||
           section_named(image->elf, ".zdebug_line", &section);
}

static void read_debuglink(const ElfImage *image, SymbolIndex *index) {
    Section section;
    if (!section_named(image->elf, ".gnu_debuglink", &section) || section.header.sh_size > PATH_MAX)
        return;
    const char *link = dwelf_elf_gnu_debuglink(image->elf, &index->debuglink_crc);
    if (link && *link)
        index->debuglink = g_strdup(link);
}

/* Takes `failure`, the error of reading `list` if there was one. A change to the file explains it.
 */
static bool check_list(const ElfImage *image, const SymbolList *list, GError *failure,
                       GError **error) {
    if (!elf_image_unchanged(image, error)) {
        g_clear_error(&failure);
        return false;
    }
    if (failure) {
        g_propagate_error(error, failure);
        return false;
    }
    return !symbol_list_overflowed(list) ||
           FAIL(error, ERROR_UNSUPPORTED, "more than %u functions or %u MiB of their names",
                INDEX_MAX_SYMBOLS, INDEX_MAX_NAME_BYTES >> 20);
}

/* libelf keeps what it has read, so the tables are read through a handle that ends here. */
static bool read_symbols(const ElfImage *image, SymbolIndex *index, SymbolList *list,
                         GError **error) {
    g_autoptr(Elf) elf = elf_open(image->fd, ELF_C_READ, error);
    if (!elf)
        return false;
    /* With all symbols there, they alone say where functions start. */
    g_autoptr(GArray) starts = index->coverage == SYMBOLS_FULL ? NULL : elf_function_starts(elf);
    for (uint64_t i = 0, n = starts ? MIN(starts->len, INDEX_MAX_LANDMARKS) : 0; i < n; i++)
        g_array_append_val(index->landmarks, g_array_index(starts, uint64_t, i * starts->len / n));
    return elf_symbols_add(elf, starts, list, error) &&
           plt_add_symbols(elf, image->fd, list, error);
}

SymbolIndex *elf_image_read_index(ElfImage *image, GError **error) {
    g_autoptr(SymbolIndex) index = symbol_index_new();
    index->machine = image->header.e_machine;
    index->coverage = elf_image_coverage(image);
    index->build_id = image->build_id ? g_bytes_ref(image->build_id) : NULL;
    index->layout = elf_image_layout(image);
    index->digests = *elf_image_digests(image);
    g_array_append_vals(index->segments, image->segments->data, image->segments->len);
    read_debuglink(image, index);

    g_autoptr(SymbolList) list = symbol_list_new();
    GError *failure = NULL;
    read_symbols(image, index, list, &failure);
    if (!check_list(image, list, failure, error))
        return NULL;
    symbol_index_fill(index, list);
    return g_steal_pointer(&index);
}

/* Assembly may start an unwind entry inside a function, so one landmark in 16 may miss. */
static bool landmarks_fit(const SymbolIndex *index) {
    guint misses = 0;
    for (guint i = 0; i < index->landmarks->len; i++) {
        uint64_t start = g_array_index(index->landmarks, uint64_t, i);
        const Symbol *symbol = symbol_index_find(index, start);
        misses += symbol && symbol->address != start;
    }
    return misses <= index->landmarks->len / 16;
}

SymbolIndex *elf_image_improve_index(ElfImage *image, const SymbolIndex *saved, GError **error) {
    g_autoptr(SymbolList) list = symbol_list_new();
    GError *failure = NULL;
    /* A twin's .dynsym is the image's own, and would confirm it whatever .symtab says. */
    if (elf_image_coverage(image) == SYMBOLS_FULL)
        elf_symbols_add_full(image->elf, list, &failure);
    else
        elf_symbols_add(image->elf, NULL, list, &failure);
    if (!check_list(image, list, failure, error))
        return NULL;
    bool confirmed = symbol_list_confirms(list, saved);
    /* A debug file has no PLT to decode. */
    for (guint i = 0; i < saved->symbols->len; i++) {
        const Symbol *symbol = &g_array_index(saved->symbols, Symbol, i);
        const char *name = symbol_index_name(saved, symbol);
        if (g_str_has_suffix(name, PLT_SUFFIX))
            symbol_list_add(list, name, symbol->address, symbol->size, 0, BINDING_GLOBAL);
    }
    g_autoptr(SymbolIndex) index = symbol_index_new_like(saved);
    index->coverage = elf_image_coverage(image);
    symbol_index_fill(index, list);
    /* Where there is code, the image's id has proven more than landmarks can. */
    if (!confirmed || (!elf_image_has_code(image) && !landmarks_fit(index))) {
        error_set(error, ERROR_CHANGED, "its functions are not where the image has them");
        return NULL;
    }
    return g_steal_pointer(&index);
}
