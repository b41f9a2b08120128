#include "lib/format/block.h"

#include <errno.h>
#include <xxhash.h>
#include <zstd.h>

#include "lib/base/files.h"
#include "lib/format/bytes.h"

#define SMALL_EXTENT_BYTES 4096
#define COMPRESSION_LEVEL 3
#define COLUMN_MIN_BYTES 1024
#define QUICKLY_STORED_BYTES (16 * KIB)
#define KEPT_CONTEXT_MAX_BYTES (256 * KIB) /* a larger would stay resident in the daemon */
#define MOST_COMPARED 1000                 /* warnings, to leave out one that is there already */

enum {
    AT_KIND = 3,
    AT_STORED_SIZE = 4,
    AT_SIZE = 8,
    AT_CHECKSUM = 12,
};

static void store_le(uint8_t *at, uint64_t value, size_t size) {
    for (size_t i = 0; i < size; i++)
        at[i] = (uint8_t)(value >> (8 * i));
}

static uint64_t load_le(const uint8_t *at, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value |= (uint64_t)at[i] << (8 * i);
    return value;
}

static uint64_t checksum(const uint8_t *header, const ImageId *owner, const void *stored,
                         size_t size) {
    uint64_t seed = owner ? XXH3_64bits(owner->bytes, sizeof owner->bytes) : 0;
    return XXH3_64bits_withSeed(stored, size, XXH3_64bits_withSeed(header, AT_CHECKSUM, seed));
}

static uint64_t least_stored(BlockKind kind, uint64_t size) {
    bool is_text = kind == BLOCK_SYMBOLS || kind == BLOCK_BINARY;
    return size / (is_text ? BLOCK_MAX_RATIO : BLOCK_MAX_RATIO / 2);
}

/* Adds a frame that zstd skips, and returns the new size. */
static size_t pad(uint8_t *payload, size_t stored, size_t padding) {
    store_le(payload + stored, ZSTD_MAGIC_SKIPPABLE_START, 4);
    store_le(payload + stored + 4, padding, 4);
    memset(payload + stored + 8, 0, padding);
    return stored + 8 + padding;
}

typedef enum {
    COMPRESSING,
    DECOMPRESSING,
} Direction;

/* Making a context asks the CPU what it can do, which traps in a virtual machine and then costs
 * more than a small block does. So they are kept, for whichever thread comes next. */
static GAsyncQueue *spare_contexts(Direction direction) {
    static GAsyncQueue *spares[2];
    if (g_once_init_enter(&spares[direction]))
        g_once_init_leave(&spares[direction], g_async_queue_new());
    return spares[direction];
}

/* Counts hardly repeat, so what they gain comes from a table of codes for each column. That makes
 * the lowest level as good as the usual one, at a third of the cost. */
static size_t compress_columns(void *payload, size_t room, const void *data, size_t size) {
    ZSTD_CCtx *context = g_async_queue_try_pop(spare_contexts(COMPRESSING)) ?: ZSTD_createCCtx();
    if (!context)
        return size;
    ZSTD_CCtx_reset(context, ZSTD_reset_session_only); /* the last block may not have fitted */
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setPledgedSrcSize(context, size);
    ZSTD_outBuffer out = {payload, room, 0};
    size_t unwritten = 0;
    for (Cursor in = cursor_over(data, size); cursor_left(&in) > 0 && unwritten == 0;) {
        const uint8_t *start = in.at;
        cursor_span(&in);
        while (cursor_left(&in) > 0 && in.at - start < COLUMN_MIN_BYTES)
            cursor_span(&in);
        ZSTD_inBuffer column = {start, (size_t)(in.at - start), 0};
        unwritten = ZSTD_compressStream2(context, &out, &column,
                                         cursor_left(&in) > 0 ? ZSTD_e_flush : ZSTD_e_end);
    }
    if (ZSTD_sizeof_CCtx(context) <= KEPT_CONTEXT_MAX_BYTES)
        g_async_queue_push_front(spare_contexts(COMPRESSING), context);
    else
        ZSTD_freeCCtx(context);
    return unwritten == 0 ? out.pos : size;
}

static size_t compress(BlockKind kind, BlockEffort effort, void *payload, const void *data,
                       size_t size) {
    if (size <= (effort == EFFORT_LEAST ? QUICKLY_STORED_BYTES : 64))
        return size;
    if (kind == BLOCK_COUNTS && effort != EFFORT_USUAL)
        return compress_columns(payload, size - 1, data, size);
    bool quick = kind == BLOCK_SYMBOLS || effort == EFFORT_LEAST;
    return ZSTD_compress(payload, size - 1, data, size, quick ? 1 : COMPRESSION_LEVEL);
}

void block_append(GString *out, BlockKind kind, const ImageId *owner, const void *data,
                  size_t size) {
    block_append_with(out, kind, owner, data, size, EFFORT_USUAL);
}

void block_append_with(GString *out, BlockKind kind, const ImageId *owner, const void *data,
                       size_t size, BlockEffort effort) {
    size_t start = out->len;
    g_string_set_size(out, start + BLOCK_HEADER_SIZE + size);
    uint8_t *header = (uint8_t *)out->str + start, *payload = header + BLOCK_HEADER_SIZE;

    /* What does not shrink is stored as it is, which equal sizes mark. */
    size_t stored = compress(kind, effort, payload, data, size);
    if (ZSTD_isError(stored))
        stored = size;
    if (stored == size && size > 0)
        memcpy(payload, data, size);
    if (stored < least_stored(kind, size))
        stored = pad(payload, stored, least_stored(kind, size) - stored);

    memcpy(header, BLOCK_MAGIC, AT_KIND);
    header[AT_KIND] = (uint8_t)kind;
    store_le(header + AT_STORED_SIZE, stored, 4);
    store_le(header + AT_SIZE, size, 4);
    store_le(header + AT_CHECKSUM, checksum(header, owner, payload, stored), 8);
    g_string_truncate(out, start + BLOCK_HEADER_SIZE + stored);
}

static bool extent_read(Extent *extent, void *buffer, size_t size, GError **error) {
    errno = ENODATA;
    if (size <= extent->end - extent->at && fd_read_at(extent->fd, buffer, size, extent->at)) {
        extent->at += size;
        return true;
    }
    return errno == ENODATA ? FAIL(error, ERROR_DAMAGED, "is cut short")
                            : FAIL_ERRNO(error, "cannot be read");
}

static size_t decompress(void *out, size_t size, const void *stored, size_t stored_size) {
    ZSTD_DCtx *context = g_async_queue_try_pop(spare_contexts(DECOMPRESSING)) ?: ZSTD_createDCtx();
    if (!context)
        return 0;
    size = ZSTD_decompressDCtx(context, out, size, stored, stored_size);
    g_async_queue_push_front(spare_contexts(DECOMPRESSING), context);
    return size;
}

static GString *string_of_size(size_t size) {
    return g_string_set_size(g_string_sized_new(size), size);
}

static bool header_check(const uint8_t *header, BlockKind kind, const Extent *rest,
                         GError **error) {
    uint64_t stored = load_le(header + AT_STORED_SIZE, 4), size = load_le(header + AT_SIZE, 4);
    if (memcmp(header, BLOCK_MAGIC, AT_KIND) != 0 || header[AT_KIND] != kind || stored > size)
        return FAIL(error, ERROR_DAMAGED, "has a bad block header");
    if (size > BLOCK_MAX_SIZE)
        return FAIL(error, ERROR_DAMAGED, "has a block past the limit of %d MiB",
                    (int)(BLOCK_MAX_SIZE / MIB));
    if (stored < least_stored(kind, size))
        return FAIL(error, ERROR_DAMAGED, "has a block that claims more than it can hold");
    return stored <= rest->end - rest->at || FAIL(error, ERROR_DAMAGED, "is cut short");
}

GString *block_read(Extent *extent, BlockKind kind, const ImageId *owner, GError **error) {
    /* Most images have one small block, which is then read with its header. */
    uint8_t header[SMALL_EXTENT_BYTES];
    uint64_t left = extent->end - extent->at;
    bool is_read = left >= BLOCK_HEADER_SIZE && left <= sizeof header &&
                   fd_read_at(extent->fd, header, left, extent->at);
    extent->at += is_read ? BLOCK_HEADER_SIZE : 0;
    if ((!is_read && !extent_read(extent, header, BLOCK_HEADER_SIZE, error)) ||
        !header_check(header, kind, extent, error))
        return NULL;

    g_autoptr(GString) stored = string_of_size(load_le(header + AT_STORED_SIZE, 4));
    if (is_read) {
        memcpy(stored->str, header + BLOCK_HEADER_SIZE, stored->len);
        extent->at += stored->len;
    } else if (!extent_read(extent, stored->str, stored->len, error)) {
        return NULL;
    }
    if (checksum(header, owner, stored->str, stored->len) != load_le(header + AT_CHECKSUM, 8)) {
        error_set(error, ERROR_DAMAGED, "fails its checksum");
        return NULL;
    }
    size_t size = load_le(header + AT_SIZE, 4);
    if (size == stored->len)
        return g_steal_pointer(&stored);

    g_autoptr(GString) data = string_of_size(size);
    if (decompress(data->str, size, stored->str, stored->len) != size) {
        error_set(error, ERROR_DAMAGED, "has a block that does not decompress");
        return NULL;
    }
    return g_steal_pointer(&data);
}

bool damage_tolerate(GError *failure, GPtrArray *warnings, GError **error) {
    if (!error_is(failure, ERROR_DAMAGED)) {
        g_propagate_error(error, failure);
        return false;
    }
    if (warnings->len > MOST_COMPARED ||
        !g_ptr_array_find_with_equal_func(warnings, failure->message, g_str_equal, NULL))
        g_ptr_array_add(warnings, g_strdup(failure->message));
    g_error_free(failure);
    return true;
}

const char *block_describe(const uint8_t head[4]) {
    if (memcmp(head, BLOCK_MAGIC, AT_KIND) != 0)
        return NULL;
    switch (head[AT_KIND]) {
    case BLOCK_SUMMARY:
        return "a manifest or a journal";
    case BLOCK_COUNTS:
        return "a sample file";
    case BLOCK_STACKS:
        return "a stacks file";
    case BLOCK_FOLDED:
        return "a file of thinned history";
    case BLOCK_INDEX:
        return "a symbol index";
    default:
        return NULL;
    }
}
