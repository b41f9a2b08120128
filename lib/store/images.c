#include "lib/store/images.h"

#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/base/read_memory.h"
#include "lib/format/block.h"
#include "lib/format/layout.h"
#include "lib/format/section.h"
#include "lib/store/image_quota.h"
#include "lib/store/marks.h"
#include "lib/store/names_share.h"
#include "lib/unwind/cfi_bounds.h"

/* Symbols go in blocks of about this many bytes of names, so that saving needs little memory. */
#define RUN_NAME_BYTES (256 * KIB)

typedef struct {
    uint64_t symbols, name_bytes, unnamed;
    bool has_unknown; /* an optional section was skipped */
} Totals;

bool store_image_touch(int store_fd, const ImageId *id) {
    g_auto(ImageQuota) quota = IMAGE_QUOTA_INIT;
    g_autofree char *folder = g_build_filename(STORE_IMAGES, image_id_text(id).text, NULL);
    return image_quota_lock(&quota, store_fd, false, NULL) &&
           utimensat(store_fd, folder, NULL, 0) == 0;
}

int store_image_file(int store_fd, const ImageId *id, const char *name) {
    char path[128];
    g_snprintf(path, sizeof path, STORE_IMAGES "/%s/%s", image_id_text(id).text, name);
    return file_open_regular(store_fd, path);
}

static void encode_digests(GString *out, const SymbolIndex *index) {
    if (digests_are_empty(&index->digests) && !index->shares_build_id)
        return;
    g_autoptr(GString) section = g_string_new(NULL);
    put_varint(section, index->shares_build_id);
    for (int kind = 0; kind < N_DIGESTS; kind++)
        put_varint(section, index->digests.of[kind]);
    put_section(out, SECTION_DIGESTS, SECTION_OPTIONAL, section->str, section->len);
}

static bool decode_digests(Cursor in, SymbolIndex *index) {
    if (!in.at)
        return true;
    index->shares_build_id = cursor_below(&in, 2);
    for (int kind = 0; kind < N_DIGESTS; kind++)
        index->digests.of[kind] = cursor_varint(&in);
    return !in.failed;
}

static void encode_header(GString *out, const SymbolIndex *index, const Totals *totals) {
    put_varint(out, STORE_FORMAT);
    put_varint(out, index->machine);
    put_varint(out, index->coverage);
    size_t size = 0;
    const void *build_id = index->build_id ? g_bytes_get_data(index->build_id, &size) : "";
    put_span(out, build_id, size);
    const char *link = index->debuglink ? index->debuglink : "";
    put_span(out, link, strlen(link));
    put_varint(out, index->debuglink_crc);
    put_varint(out, index->layout);
    put_varint(out, index->landmarks->len);
    for (guint i = 0; i < index->landmarks->len; i++)
        put_varint(out, g_array_index(index->landmarks, uint64_t, i));
    put_varint(out, index->segments->len);
    for (guint i = 0; i < index->segments->len; i++) {
        const ImageSegment *segment = &g_array_index(index->segments, ImageSegment, i);
        put_varint(out, segment->offset);
        put_varint(out, segment->size);
        put_varint(out, segment->address);
    }
    put_varint(out, totals->symbols);
    put_varint(out, totals->name_bytes);
    encode_digests(out, index);
    g_autoptr(GString) count = g_string_new(NULL);
    put_varint(count, totals->unnamed);
    if (totals->unnamed > 0)
        put_section(out, SECTION_UNNAMED_FUNCTIONS, SECTION_OPTIONAL, count->str, count->len);
}

static bool decode_header(const GString *block, SymbolIndex *index, Totals *totals,
                          GError **error) {
    Cursor in = cursor_over(block->str, block->len);
    uint64_t format = cursor_varint(&in);
    if (format > STORE_FORMAT)
        return fail_newer(error, "format", format);
    index->machine = (uint16_t)cursor_below(&in, UINT16_MAX + 1);
    uint64_t coverage = cursor_varint(&in);
    if (coverage > SYMBOLS_FULL)
        return fail_newer(error, "symbol coverage", coverage);
    index->coverage = (SymbolCoverage)coverage;
    Cursor build_id = cursor_span(&in), link = cursor_span(&in);
    if (cursor_left(&build_id))
        index->build_id = g_bytes_new(build_id.at, cursor_left(&build_id));
    if (cursor_left(&link))
        index->debuglink = g_strndup((const char *)link.at, cursor_left(&link));
    index->debuglink_crc = (uint32_t)cursor_below(&in, UINT64_C(1) << 32);
    index->layout = cursor_varint(&in);
    for (uint64_t n = cursor_below(&in, INDEX_MAX_LANDMARKS + 1); n > 0; n--) {
        uint64_t landmark = cursor_varint(&in);
        g_array_append_val(index->landmarks, landmark);
    }
    for (uint64_t n = cursor_below(&in, INDEX_MAX_SEGMENTS + 1); n > 0; n--) {
        ImageSegment segment;
        segment.offset = cursor_varint(&in);
        segment.size = cursor_varint(&in);
        segment.address = cursor_varint(&in);
        g_array_append_val(index->segments, segment);
    }
    totals->symbols = cursor_below(&in, INDEX_MAX_SYMBOLS + 1);
    totals->name_bytes = cursor_below(&in, INDEX_MAX_NAME_BYTES + 1);
    Sections sections;
    if (!sections_read(&in, &sections, error))
        return false;
    totals->has_unknown = sections.has_unknown;
    Cursor unnamed = sections.of[SECTION_UNNAMED_FUNCTIONS];
    totals->unnamed = unnamed.at ? cursor_below(&unnamed, INDEX_MAX_SYMBOLS + 1) : 0;
    return (!in.failed && !unnamed.failed && decode_digests(sections.of[SECTION_DIGESTS], index)) ||
           FAIL(error, ERROR_DAMAGED, "has a header that does not parse");
}

/* Encodes the symbols from *next on, as many as make a block. */
static void encode_run(GString *out, const SymbolIndex *index, guint *next) {
    g_autoptr(GString) places = g_string_new(NULL);
    g_autoptr(GString) names = g_string_sized_new(RUN_NAME_BYTES);
    for (uint64_t end = 0; *next < index->symbols->len && names->len < RUN_NAME_BYTES; ++*next) {
        const Symbol *symbol = &g_array_index(index->symbols, Symbol, *next);
        const char *name = symbol_index_name(index, symbol);
        put_varint(places, symbol->address - end);
        put_varint(places, symbol->size);
        put_bytes(names, name, strlen(name) + 1);
        end = symbol->address + symbol->size;
    }
    put_span(out, places->str, places->len);
    put_bytes(out, names->str, names->len);
}

/* Fills index->symbols, which has its final length, from *next on. */
static bool decode_run(const GString *block, const Totals *totals, SymbolIndex *index,
                       guint *next) {
    Cursor names = cursor_over(block->str, block->len);
    Cursor places = cursor_span(&names);
    if (!cursor_left(&places) || cursor_left(&names) > totals->name_bytes - index->names->len)
        return false;
    size_t name = index->names->len;
    put_bytes(index->names, names.at, cursor_left(&names));

    Symbol *symbols = &g_array_index(index->symbols, Symbol, 0);
    uint64_t floor = *next ? symbols[*next - 1].address + symbols[*next - 1].size : 0;
    for (uint64_t end = 0; cursor_left(&places); floor = end) {
        uint64_t address = end + cursor_varint(&places), size = cursor_varint(&places);
        end = address + size;
        if (*next == totals->symbols || name >= index->names->len || address < floor ||
            size > UINT32_MAX || end < address)
            return false;
        symbols[(*next)++] = (Symbol){address, (uint32_t)size, (uint32_t)name};
        name += strlen(index->names->str + name) + 1;
    }
    return !places.failed && name == index->names->len;
}

static bool decode_symbols(Extent *extent, const ImageId *id, const Totals *totals,
                           SymbolIndex *index, GError **error) {
    if (!blocks_can_hold(extent->end - extent->at, 2 * totals->symbols + totals->name_bytes))
        return FAIL(error, ERROR_DAMAGED, "is cut short");
    if (!read_memory_check(READ_MEMORY_BYTES, totals->symbols * sizeof(Symbol) + totals->name_bytes,
                           extent->end - extent->at, error))
        return false;
    g_array_set_size(index->symbols, (guint)totals->symbols);
    g_string_truncate(g_string_set_size(index->names, totals->name_bytes), 0);
    for (guint next = 0; next < totals->symbols;) {
        g_autoptr(GString) block = block_read(extent, BLOCK_SYMBOLS, id, error);
        if (!block)
            return false;
        if (!decode_run(block, totals, index, &next))
            return FAIL(error, ERROR_DAMAGED, "has symbols that do not parse");
    }
    return true;
}

static void encode_unnamed(GString *out, const GArray *unnamed) {
    uint64_t end = 0;
    for (guint i = 0; i < unnamed->len; i++) {
        const Symbol *bounds = &g_array_index(unnamed, Symbol, i);
        put_varint(out, bounds->address - end);
        put_varint(out, bounds->size);
        end = bounds->address + bounds->size;
    }
}

static bool decode_unnamed(Extent *extent, const ImageId *id, uint64_t n, GArray *unnamed,
                           GError **error) {
    if (n == 0)
        return true;
    if (!read_memory_check(READ_MEMORY_BYTES, n * sizeof(Symbol), extent->end - extent->at, error))
        return false;
    g_autoptr(GString) block = block_read(extent, BLOCK_SYMBOLS, id, error);
    if (!block)
        return false;
    Cursor in = cursor_over(block->str, block->len);
    for (uint64_t end = 0; unnamed->len < n && !in.failed;) {
        Symbol bounds = {.address = end + cursor_varint(&in)};
        bounds.size = (uint32_t)cursor_below(&in, UINT64_C(1) << 32);
        if (bounds.address < end || bounds.address + bounds.size <= bounds.address)
            cursor_fail(&in);
        end = bounds.address + bounds.size;
        g_array_append_val(unnamed, bounds);
    }
    return (!in.failed && !cursor_left(&in)) ||
           FAIL(error, ERROR_DAMAGED, "has bounds of functions that do not parse");
}

static SymbolIndex *read_blocks(Extent extent, const ImageId *id, bool with_symbols, Totals *totals,
                                GError **error) {
    g_autoptr(SymbolIndex) index = symbol_index_new();
    g_autoptr(GString) header = block_read(&extent, BLOCK_INDEX, id, error);
    bool sound =
        header && decode_header(header, index, totals, error) &&
        (!with_symbols || (decode_symbols(&extent, id, totals, index, error) &&
                           decode_unnamed(&extent, id, totals->unnamed, index->unnamed, error)));
    return sound ? g_steal_pointer(&index) : NULL;
}

SymbolIndex *index_read(Extent extent, const ImageId *id, bool with_symbols, GError **error) {
    return read_blocks(extent, id, with_symbols, &(Totals){0}, error);
}

static SymbolIndex *read_saved(int store_fd, const ImageId *id, bool with_symbols, Totals *totals,
                               GError **error) {
    auto_fd int fd = store_image_file(store_fd, id, IMAGE_INDEX_FILE);
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0)
        return read_blocks((Extent){fd, 0, (uint64_t)status.st_size}, id, with_symbols, totals,
                           error);
    error_set_errno(error, "cannot be opened");
    return NULL;
}

SymbolIndex *store_index_header(int store_fd, const ImageId *id) {
    return read_saved(store_fd, id, false, &(Totals){0}, NULL);
}

bool store_build_id_has_other_image(int store_fd, GBytes *build_id, const ImageId *id) {
    g_autoptr(GPtrArray) names = folder_list(store_fd, STORE_IMAGES, NULL);
    for (guint i = 0; names && i < names->len; i++) {
        ImageId other;
        bool is_other = image_id_parse(names->pdata[i], &other) && !image_id_equal(&other, id);
        g_autoptr(SymbolIndex) index = is_other ? store_index_header(store_fd, &other) : NULL;
        if (index && index->build_id && g_bytes_equal(index->build_id, build_id))
            return true;
    }
    return false;
}

bool store_index_coverage(int store_fd, const ImageId *id, SymbolCoverage *coverage) {
    g_autoptr(SymbolIndex) index = store_index_header(store_fd, id);
    *coverage = index ? index->coverage : SYMBOLS_NONE;
    return index != NULL;
}

size_t store_index_count_symbols(int store_fd, const ImageId *id) {
    Totals totals;
    g_autoptr(SymbolIndex) index = read_saved(store_fd, id, false, &totals, NULL);
    return index ? totals.symbols : 0;
}

SymbolIndex *store_index_load(int store_fd, const ImageId *id, GError **error) {
    SymbolIndex *index = read_saved(store_fd, id, true, &(Totals){0}, error);
    if (!index && error && error_is(*error, ERROR_NOT_FOUND) &&
        mark_exists(store_fd, id, MARK_DROPPED)) {
        g_clear_error(error);
        error_set(error, ERROR_NOT_FOUND, "its names did not fit in the store; raise max-size");
    } else if (!index) {
        g_prefix_error(error, STORE_IMAGES "/%s/" IMAGE_INDEX_FILE " ", image_id_text(id).text);
    }
    return index;
}

bool index_encode(const SymbolIndex *index, const ImageId *id, GString *out, GError **error) {
    Totals totals = {.symbols = index->symbols->len, .unnamed = index->unnamed->len};
    for (guint i = 0; i < totals.symbols && totals.name_bytes <= INDEX_MAX_NAME_BYTES; i++)
        totals.name_bytes +=
            strlen(symbol_index_name(index, &g_array_index(index->symbols, Symbol, i))) + 1;
    if (totals.symbols > INDEX_MAX_SYMBOLS || totals.name_bytes > INDEX_MAX_NAME_BYTES)
        return FAIL(error, ERROR_UNSUPPORTED,
                    "an index holds at most %u symbols and %u MiB of names", INDEX_MAX_SYMBOLS,
                    INDEX_MAX_NAME_BYTES >> 20);

    g_autoptr(GString) payload = g_string_new(NULL);
    encode_header(payload, index, &totals);
    block_append(out, BLOCK_INDEX, id, payload->str, payload->len);
    for (guint next = 0; next < totals.symbols;) {
        encode_run(g_string_truncate(payload, 0), index, &next);
        block_append(out, BLOCK_SYMBOLS, id, payload->str, payload->len);
    }
    if (totals.unnamed > 0) {
        encode_unnamed(g_string_truncate(payload, 0), index->unnamed);
        block_append(out, BLOCK_SYMBOLS, id, payload->str, payload->len);
    }
    return true;
}

/* Whether the saved index holds something that writing it anew would lose. */
static bool is_of_newer_version(int store_fd, const ImageId *id) {
    Totals totals = {0};
    g_autoptr(GError) problem = NULL;
    symbol_index_free(read_saved(store_fd, id, false, &totals, &problem));
    return totals.has_unknown || error_is(problem, ERROR_UNSUPPORTED);
}

bool store_index_save(int store_fd, const ImageId *id, const SymbolIndex *index, GError **error) {
    if (is_of_newer_version(store_fd, id))
        return true;
    g_autoptr(GString) file = g_string_new(NULL);
    return index_encode(index, id, file, error) &&
           names_share_save(store_fd, id, IMAGE_INDEX_FILE, file->str, file->len, error);
}

static bool is_set_apart(ElfImage *image, const ImageId *id) {
    ImageId plain;
    return elf_image_build_id(image) && elf_image_identify(image, &plain, NULL) &&
           !image_id_equal(&plain, id);
}

bool store_index_offer(int store_fd, const ImageId *id, ElfImage *image, GError **error) {
    store_image_touch(store_fd, id);
    /* Loaded whole, so that a damaged index is replaced while the file is at hand. */
    g_autoptr(SymbolIndex) saved = store_index_load(store_fd, id, NULL);
    bool has_new_parts = saved && digests_merge(&saved->digests, elf_image_digests(image));
    g_autoptr(SymbolIndex) better = NULL;
    if (!saved)
        better = elf_image_read_index(image, error);
    else if (saved->coverage < elf_image_coverage(image))
        better = elf_image_improve_index(image, saved, NULL);
    SymbolIndex *index = better ? better : saved;
    has_new_parts |= index && cfi_add_unnamed_functions(image, index);
    if (!better && !has_new_parts)
        return saved != NULL;
    index->shares_build_id |= is_set_apart(image, id);
    g_autoptr(GError) problem = NULL;
    if (store_index_save(store_fd, id, index, &problem) || !better ||
        (saved && error_is(problem, ERROR_OVER_QUOTA)))
        return true;
    g_propagate_error(error, g_steal_pointer(&problem));
    return false;
}
