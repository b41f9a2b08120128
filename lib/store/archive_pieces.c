#include "lib/store/archive_pieces.h"

#include <sys/mman.h>

#include "lib/base/files.h"
#include "lib/base/read_memory.h"
#include "lib/format/bytes.h"
#include "lib/symbols/elf_image.h"
#include "lib/symbols/elf_sections.h"

#define LINES_BLOCK_BYTES (256 * KIB)
/* Memory for each decoded byte of an entry, with its place in a table. */
#define LINES_MEMORY_RATIO 16
#define MOST_DWARF_RATIO 32 /* of a binary's sections, decompressed, to its size in the archive */
#define WITH_START_LINES ((size_t)LINE_MAX_FRAMES) /* added to an entry's number of frames */

typedef struct {
    GString *strings, *entries;
    GHashTable *numbers; /* an interned string's number, from 1 */
} LineBlock;

static void put_string(LineBlock *block, const char *text) {
    put_string_number(block->entries, block->strings, block->numbers, text, SYMBOL_MAX_NAME);
}

void lines_encode(const LineSet *table, const ImageId *id, GString *out) {
    g_autoptr(GPtrArray) all = line_set_entries(table);
    for (guint next = 0; next < all->len;) {
        g_autoptr(GString) strings = g_string_new(NULL);
        g_autoptr(GString) entries = g_string_new(NULL);
        g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL);
        LineBlock block = {strings, entries, numbers};
        for (uint64_t last = 0; next < all->len && strings->len + entries->len < LINES_BLOCK_BYTES;
             next++) {
            const AddressLines *entry = all->pdata[next];
            put_varint(entries, entry->address - last);
            put_varint(entries, entry->n_frames - 1 + WITH_START_LINES);
            for (uint32_t i = 0; i < entry->n_frames; i++) {
                put_string(&block, entry->frames[i].file);
                put_varint(entries, entry->frames[i].line);
                put_string(&block, entry->frames[i].function);
                put_varint(entries, entry->frames[i].start_line);
                put_varint(entries, 2 * (uint64_t)entry->frames[i].discriminator +
                                        entry->frames[i].is_declared);
            }
            last = entry->address;
        }
        g_autoptr(GString) raw = g_string_new(NULL);
        put_span(raw, strings->str, strings->len);
        put_bytes(raw, entries->str, entries->len);
        block_append(out, BLOCK_LINES, id, raw->str, raw->len);
    }
}

static bool decode_lines(const GString *raw, LineSet *into) {
    Cursor in = cursor_over(raw->str, raw->len);
    Cursor text = cursor_span(&in);
    g_autoptr(GPtrArray) strings = g_ptr_array_new();
    g_ptr_array_add(strings, NULL);
    for (const uint8_t *nul; cursor_left(&text); text.at = nul + 1) {
        if (!(nul = memchr(text.at, '\0', MIN(cursor_left(&text), SYMBOL_MAX_NAME + 1))))
            return false;
        g_ptr_array_add(strings, (void *)line_set_intern(into, (const char *)text.at));
    }
    SourceLine frames[LINE_MAX_FRAMES];
    for (uint64_t address = 0; cursor_left(&in);) {
        address += cursor_varint(&in);
        size_t form = cursor_below(&in, 2 * WITH_START_LINES), n = form % WITH_START_LINES + 1;
        for (size_t i = 0; i < n; i++) {
            frames[i].file = strings->pdata[cursor_below(&in, strings->len)];
            frames[i].line = cursor_below(&in, UINT64_C(1) << 32);
            frames[i].function = strings->pdata[cursor_below(&in, strings->len)];
            frames[i].start_line =
                form >= WITH_START_LINES ? cursor_below(&in, UINT64_C(1) << 32) : 0;
            uint64_t block = form >= WITH_START_LINES ? cursor_below(&in, UINT64_C(1) << 33) : 0;
            frames[i].discriminator = (uint32_t)(block / 2);
            frames[i].is_declared = block % 2;
        }
        if (!in.failed)
            line_set_add(into, address, frames, n);
    }
    return !in.failed;
}

bool lines_read(Extent extent, const ImageId *id, LineSet *into, GError **error) {
    for (uint64_t disk_bytes = extent.end - extent.at, memory_bytes = 0; extent.at < extent.end;) {
        g_autoptr(GString) raw = block_read(&extent, BLOCK_LINES, id, error);
        if (!raw)
            return false;
        Cursor in = cursor_over(raw->str, raw->len);
        cursor_span(&in);
        memory_bytes += raw->len + cursor_left(&in) * LINES_MEMORY_RATIO;
        if (!read_memory_check(READ_MEMORY_BYTES, memory_bytes, disk_bytes, error))
            return false;
        if (!decode_lines(raw, into))
            return FAIL(error, ERROR_DAMAGED, "does not parse");
    }
    return true;
}

static uint64_t decompressed_size(int fd, const Section *section) {
    GElf_Chdr packing;
    uint64_t size_be;
    if (section->header.sh_flags & SHF_COMPRESSED)
        return gelf_getchdr(section->handle, &packing) ? packing.ch_size : 0;
    /* The older way: "ZLIB", then the size. */
    bool is_packed = g_str_has_prefix(section->name, ".zdebug") &&
                     fd_read_at(fd, &size_be, sizeof size_be, section->header.sh_offset + 4);
    return is_packed ? GUINT64_FROM_BE(size_be) : 0;
}

/* Sections may overlap, and may be compressed once more. */
static bool sections_fit(int fd, uint64_t room) {
    g_autoptr(Elf) elf = elf_open(fd, ELF_C_READ_MMAP, NULL);
    for (Section section = {0}; elf && section_next(elf, &section);) {
        if (section.header.sh_type == SHT_NOBITS)
            continue;
        uint64_t size = MAX(section.header.sh_size, decompressed_size(fd, &section));
        if (__builtin_sub_overflow(room, size, &room))
            return false;
    }
    return elf != NULL;
}

static bool fill(int fd, Extent extent, const ImageId *id, GError **error) {
    uint64_t size = 0, room = MOST_DWARF_RATIO * (extent.end - extent.at);
    while (extent.at < extent.end) {
        g_autoptr(GString) bytes = block_read(&extent, BLOCK_BINARY, id, error);
        if (!bytes)
            return false;
        if ((size += bytes->len) > ARCHIVE_MAX_BINARY_BYTES)
            return FAIL(error, ERROR_DAMAGED, "is past the limit of %d GiB",
                        (int)(ARCHIVE_MAX_BINARY_BYTES / GIB));
        if (!fd_write_all(fd, bytes->str, bytes->len))
            return FAIL_ERRNO(error, "cannot be held in memory");
    }
    g_autoptr(ElfImage) image = sections_fit(fd, room) ? elf_image_open(fd, NULL) : NULL;
    bool has_id = false;
    return (image && elf_image_has_id(image, id, &has_id, NULL) && has_id) ||
           FAIL(error, ERROR_DAMAGED, "is not that image");
}

int binary_read(Extent extent, const ImageId *id, GError **error) {
    auto_fd int fd = memfd_create("binary", MFD_CLOEXEC);
    if (fd < 0)
        error_set_errno(error, "cannot be held in memory");
    return fd >= 0 && fill(fd, extent, id, error) ? g_steal_fd(&fd) : -1;
}
