#include "lib/store/archive_writer.h"

#include "lib/base/files.h"
#include "lib/format/bytes.h"
#include "lib/store/archive_pieces.h"
#include "lib/store/images.h"

/* One image's counts in one layer. */
typedef struct {
    CountEncoder *encoder;
    GString *blocks;
} Body;

/* A list of the table of contents. */
typedef struct {
    uint64_t length;
    GString *items;
} List;

struct ArchiveWriter {
    FILE *out;
    uint64_t size;
    GString *pending;
    List selections, parts, images;
    GHashTable *selection_numbers; /* a selection as it is stored, in GBytes -> its index */
};

static void body_free(void *data) {
    Body *body = data;
    if (!body)
        return;
    count_encoder_free(body->encoder);
    g_string_free(body->blocks, TRUE);
    g_free(body);
}

ArchiveLayer *archive_layer_new(void) {
    ArchiveLayer *layer = g_new(ArchiveLayer, 1);
    *layer =
        (ArchiveLayer){manifest_new(), stack_tree_new(), g_ptr_array_new_with_free_func(body_free)};
    return layer;
}

void archive_layer_free(ArchiveLayer *layer) {
    if (!layer)
        return;
    manifest_free(layer->manifest);
    stack_tree_free(layer->stacks);
    g_ptr_array_unref(layer->bodies);
    g_free(layer);
}

void archive_layer_add(ArchiveLayer *layer, uint32_t image, const CountGroup *group) {
    if (image >= layer->bodies->len)
        g_ptr_array_set_size(layer->bodies, (int)image + 1);
    Body *body = layer->bodies->pdata[image];
    if (!body) {
        body = layer->bodies->pdata[image] = g_new(Body, 1);
        *body = (Body){count_encoder_new(), g_string_new(NULL)};
    }
    ImageEntry *entry = manifest_image(layer->manifest, image);
    for (size_t i = 0; i < group->n_counts; i++)
        entry->samples += group->counts[i].samples;
    count_encoder_add(body->encoder, &entry->id, group, body->blocks);
}

/* Writes the bytes and empties them. Returns how many they were. */
static uint64_t drain(ArchiveWriter *writer, GString *bytes) {
    size_t size = bytes->len;
    fwrite(bytes->str, 1, size, writer->out);
    writer->size += size;
    g_string_truncate(bytes, 0);
    return size;
}

ArchiveWriter *archive_writer_new(FILE *out) {
    ArchiveWriter *writer = g_new(ArchiveWriter, 1);
    *writer = (ArchiveWriter){
        .out = out,
        .pending = g_string_new(NULL),
        .selections.items = g_string_new(NULL),
        .parts.items = g_string_new(NULL),
        .images.items = g_string_new(NULL),
        .selection_numbers =
            g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL),
    };
    block_append(writer->pending, BLOCK_ARCHIVE, NULL, &(uint8_t){ARCHIVE_FORMAT}, 1);
    drain(writer, writer->pending);
    return writer;
}

void archive_writer_free(ArchiveWriter *writer) {
    if (!writer)
        return;
    g_string_free(writer->pending, TRUE);
    g_string_free(writer->selections.items, TRUE);
    g_string_free(writer->parts.items, TRUE);
    g_string_free(writer->images.items, TRUE);
    g_hash_table_unref(writer->selection_numbers);
    g_free(writer);
}

static uint64_t number_selection(ArchiveWriter *writer, const ArchiveSelection *selection) {
    GString *item = g_string_new(NULL);
    put_span(item, selection->slices, strlen(selection->slices));
    put_span(item, selection->images, strlen(selection->images));
    put_span(item, selection->rows, strlen(selection->rows));
    g_autoptr(GBytes) key = g_string_free_to_bytes(item);
    void *number;
    if (g_hash_table_lookup_extended(writer->selection_numbers, key, NULL, &number))
        return GPOINTER_TO_UINT(number);
    put_bytes(writer->selections.items, g_bytes_get_data(key, NULL), g_bytes_get_size(key));
    g_hash_table_insert(writer->selection_numbers, g_steal_pointer(&key),
                        GUINT_TO_POINTER(writer->selections.length));
    return writer->selections.length++;
}

static LayerSizes write_layer(ArchiveWriter *writer, ArchiveLayer *layer) {
    Manifest *manifest = layer->manifest;
    LayerSizes sizes = {0};
    for (guint i = 0; i < layer->bodies->len; i++) {
        Body *body = layer->bodies->pdata[i];
        if (!body)
            continue;
        ImageEntry *entry = manifest_image(manifest, i);
        count_encoder_flush(body->encoder, &entry->id, body->blocks);
        sizes.body += entry->size = drain(writer, body->blocks);
    }
    stack_tree_encode(layer->stacks, writer->pending);
    manifest->n_frames = stack_tree_size(layer->stacks);
    sizes.body += manifest->stacks_size = drain(writer, writer->pending);
    manifest_encode(manifest, writer->pending);
    sizes.head = drain(writer, writer->pending);
    return sizes;
}

void archive_writer_add_part(ArchiveWriter *writer, const ArchiveSelection *selection,
                             bool is_whole, FoldLevel folding,
                             ArchiveLayer *const layers[N_LAYERS]) {
    GString *item = writer->parts.items;
    writer->parts.length++;
    put_varint(item, number_selection(writer, selection));
    put_varint(item, is_whole);
    put_varint(item, folding);
    for (Layer layer = 0; layer < N_ARCHIVED_LAYERS; layer++) {
        LayerSizes sizes = layers[layer] ? write_layer(writer, layers[layer]) : (LayerSizes){0};
        put_varint(item, sizes.body);
        put_varint(item, sizes.head);
    }
}

static bool write_binary(ArchiveWriter *writer, const ImagePieces *pieces, struct stat *status,
                         GError **error) {
    if (fstat(pieces->binary_fd, status) < 0)
        return FAIL_ERRNO(error, "cannot read its binary");
    uint64_t size = (uint64_t)status->st_size;
    if (size > ARCHIVE_MAX_BINARY_BYTES)
        return FAIL(error, ERROR_UNSUPPORTED,
                    "its binary is over %d GiB; drop --binaries, or leave that image out",
                    (int)(ARCHIVE_MAX_BINARY_BYTES / GIB));
    g_autofree char *bytes = g_malloc(BINARY_BLOCK_BYTES);
    for (uint64_t at = 0; at < size; at += BINARY_BLOCK_BYTES) {
        size_t n = MIN(size - at, BINARY_BLOCK_BYTES);
        if (!fd_read_at(pieces->binary_fd, bytes, n, at))
            return FAIL_ERRNO(error, "cannot read its binary");
        block_append(writer->pending, BLOCK_BINARY, &pieces->id, bytes, n);
        drain(writer, writer->pending);
    }
    return true;
}

bool archive_writer_add_image(ArchiveWriter *writer, const ImagePieces *pieces, GError **error) {
    GString *item = writer->images.items;
    writer->images.length++;
    put_bytes(item, pieces->id.bytes, sizeof pieces->id.bytes);
    put_varint(item, pieces->has_all_symbols);
    if (!index_encode(pieces->index, &pieces->id, writer->pending, error))
        return false;
    put_varint(item, drain(writer, writer->pending));
    if (pieces->lines)
        lines_encode(pieces->lines, &pieces->id, writer->pending);
    put_varint(item, drain(writer, writer->pending));

    uint64_t start = writer->size;
    struct stat status = {0};
    if (pieces->binary_fd >= 0 && !write_binary(writer, pieces, &status, error))
        return false;
    put_varint(item, writer->size - start);
    /* Rounded up, so that the sources that it was built from never seem newer. */
    put_varint(item,
               (uint64_t)CLAMP(status.st_mtime + (status.st_mtim.tv_nsec > 0), 0, UINT32_MAX));
    return true;
}

uint64_t archive_writer_finish(ArchiveWriter *writer) {
    g_autoptr(GString) raw = g_string_new(NULL);
    const List *lists[] = {&writer->selections, &writer->parts, &writer->images};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        put_varint(raw, lists[i]->length);
        put_bytes(raw, lists[i]->items->str, lists[i]->items->len);
    }
    block_append(writer->pending, BLOCK_CONTENTS, NULL, raw->str, raw->len);
    uint64_t size_le = GUINT64_TO_LE(writer->pending->len);
    block_append(writer->pending, BLOCK_END, NULL, &size_le, sizeof size_le);
    drain(writer, writer->pending);
    return writer->size;
}
