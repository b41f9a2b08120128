#include "lib/store/archive.h"

#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/format/section.h"
#include "lib/store/archive_pieces.h"
#include "lib/store/images.h"

bool archive_is_at(const char *path) {
    auto_fd int fd =
        g_file_test(path, G_FILE_TEST_IS_REGULAR) ? file_open_regular(AT_FDCWD, path) : -1;
    uint8_t head[4];
    return fd >= 0 && fd_read_at(fd, head, sizeof head, 0) && memcmp(head, BLOCK_MAGIC, 3) == 0 &&
           head[3] == BLOCK_ARCHIVE;
}

static const char *get_text(Cursor *in, Archive *archive) {
    Cursor text = cursor_span(in);
    if (cursor_left(&text) > ARCHIVE_MAX_SELECTION_BYTES)
        cursor_fail(in);
    return g_string_chunk_insert_len(archive->strings, (const char *)text.at,
                                     (gssize)cursor_left(&text));
}

/* The size of the next piece, which is taken from the start of `rest`. */
static uint64_t get_piece(Cursor *in, Extent *rest) {
    uint64_t size = cursor_below(in, rest->end - rest->at + 1);
    rest->at += size;
    return size;
}

/* The length of a list whose items each stand for at least one block of `rest`. A reader keeps the
 * contents of all its archives, so they must not be larger than what they describe. */
static size_t get_length(Cursor *in, const Extent *rest) {
    return cursor_below(in, (rest->end - rest->at) / BLOCK_HEADER_SIZE + 1);
}

static void get_selections(Cursor *in, Archive *archive, const Extent *rest) {
    for (size_t n = get_length(in, rest); n > 0 && !in->failed; n--) {
        ArchiveSelection selection;
        selection.slices = get_text(in, archive);
        selection.images = get_text(in, archive);
        selection.rows = get_text(in, archive);
        g_array_append_val(archive->selections, selection);
    }
}

static bool get_parts(Cursor *in, Archive *archive, Extent *rest, GError **error) {
    for (size_t n = cursor_count(in); n > 0 && !in->failed; n--) {
        ArchivePart part = {.at = rest->at};
        part.selection = cursor_below(in, archive->selections->len);
        part.is_whole = cursor_below(in, 2);
        uint64_t folding = cursor_varint(in);
        if (folding > FOLDING_THINNED)
            return fail_newer(error, "part kind", folding);
        part.folding = (FoldLevel)folding;
        for (Layer layer = 0; layer < N_ARCHIVED_LAYERS; layer++) {
            LayerSizes *sizes = &part.layers[layer];
            sizes->body = get_piece(in, rest);
            sizes->head = get_piece(in, rest);
            if (layer == LAYER_ADDRESSES
                    ? sizes->head < 2 * (uint64_t)BLOCK_HEADER_SIZE
                    : sizes->head && (!part.folding ||
                                      (part.folding == FOLDING_THINNED && layer == LAYER_STACKS)))
                cursor_fail(in);
        }
        g_array_append_val(archive->parts, part);
    }
    return true;
}

static int compare_ids(const void *a, const void *b) {
    return memcmp(a, b, sizeof(ImageId));
}

static void get_images(Cursor *in, Archive *archive, Extent *rest) {
    ImageId last = {0};
    for (size_t i = 0, n = get_length(in, rest); i < n && !in->failed; i++) {
        ArchiveImage image = {.at = rest->at};
        cursor_copy(in, image.id.bytes, sizeof image.id.bytes);
        image.has_all_symbols = cursor_below(in, 2);
        image.index_size = get_piece(in, rest);
        image.lines_size = get_piece(in, rest);
        image.binary_size = get_piece(in, rest);
        image.binary_modified_s = cursor_below(in, UINT64_C(1) << 33);
        if (i > 0 && compare_ids(&last, &image.id) >= 0)
            cursor_fail(in);
        last = image.id;
        g_array_append_val(archive->images, image);
    }
}

static bool read_head(Extent *rest, GError **error) {
    g_autoptr(GString) head = block_read(rest, BLOCK_ARCHIVE, NULL, error);
    if (!head)
        return false;
    Cursor in = cursor_over(head->str, head->len);
    uint64_t format = cursor_varint(&in);
    return format <= ARCHIVE_FORMAT || fail_newer(error, "format", format);
}

/* Takes the last two blocks off `rest`, and gives the first of them. */
static GString *read_contents(Extent *rest, GError **error) {
    Extent last = *rest;
    last.at = rest->end -= MIN(ARCHIVE_END_SIZE, rest->end - rest->at);
    g_autoptr(GString) end = block_read(&last, BLOCK_END, NULL, NULL);
    uint64_t size_le = UINT64_MAX;
    if (end && end->len == sizeof size_le)
        memcpy(&size_le, end->str, sizeof size_le);
    if (GUINT64_FROM_LE(size_le) > rest->end - rest->at) {
        error_set(error, ERROR_DAMAGED, "is cut short, or has a damaged end");
        return NULL;
    }
    Extent contents = *rest;
    contents.at = rest->end -= GUINT64_FROM_LE(size_le);
    return block_read(&contents, BLOCK_CONTENTS, NULL, error);
}

static bool decode(int fd, Archive *archive, GError **error) {
    if (fstat(fd, &archive->status) < 0)
        return FAIL_ERRNO(error, "cannot be read");
    Extent rest = {fd, 0, (uint64_t)archive->status.st_size};
    g_autoptr(GString) contents = read_head(&rest, error) ? read_contents(&rest, error) : NULL;
    if (!contents)
        return false;
    Cursor in = cursor_over(contents->str, contents->len);
    get_selections(&in, archive, &rest);
    if (!get_parts(&in, archive, &rest, error))
        return false;
    get_images(&in, archive, &rest);
    Sections sections;
    if (!sections_read(&in, &sections, error))
        return false;
    /* An unknown section may describe pieces that follow the images. */
    archive->has_unknown = sections.has_unknown;
    return (!in.failed && (rest.at == rest.end || sections.has_unknown)) ||
           FAIL(error, ERROR_DAMAGED, "does not match its table of contents");
}

Archive *archive_read(int fd, const char *path, GError **error) {
    g_autoptr(Archive) archive = g_rc_box_new(Archive);
    *archive = (Archive){.path = g_strdup(path),
                         .selections = g_array_new(FALSE, FALSE, sizeof(ArchiveSelection)),
                         .parts = g_array_new(FALSE, FALSE, sizeof(ArchivePart)),
                         .images = g_array_new(FALSE, FALSE, sizeof(ArchiveImage)),
                         .strings = g_string_chunk_new(128)};
    g_autoptr(GError) problem = NULL;
    if (decode(fd, archive, &problem))
        return g_steal_pointer(&archive);
    error_set(error, problem->code, "the archive %s %s%s", path, problem->message,
              error_is(problem, ERROR_DAMAGED) ? "; copy it or write it again" : "");
    return NULL;
}

static void archive_clear(void *data) {
    Archive *archive = data;
    g_array_unref(archive->selections);
    g_array_unref(archive->parts);
    g_array_unref(archive->images);
    g_string_chunk_free(archive->strings);
    g_free(archive->path);
}

Archive *archive_ref(Archive *archive) {
    return g_rc_box_acquire(archive);
}

void archive_unref(Archive *archive) {
    if (archive)
        g_rc_box_release_full(archive, archive_clear);
}

const ArchiveImage *archive_find_image(const Archive *archive, const ImageId *id) {
    const GArray *images = archive->images;
    return images->len ? bsearch(id, images->data, images->len, sizeof(ArchiveImage), compare_ids)
                       : NULL;
}

static int reopen(const Archive *archive, GError **error) {
    auto_fd int fd = file_open_regular(AT_FDCWD, archive->path);
    struct stat now;
    const struct stat *then = &archive->status;
    if (fd < 0 || fstat(fd, &now) < 0)
        error_set_errno(error, "cannot be read");
    else if (now.st_ino != then->st_ino || now.st_size != then->st_size ||
             memcmp(&now.st_mtim, &then->st_mtim, sizeof now.st_mtim) != 0)
        error_set(error, ERROR_CHANGED, "was replaced while it was being read");
    else
        return g_steal_fd(&fd);
    return -1;
}

static void blame(const Archive *archive, const ArchiveImage *image, const char *piece,
                  GError **error) {
    g_prefix_error(error, "%s (the %s of image %s) ", archive->path, piece,
                   image_id_text(&image->id).text);
}

SymbolIndex *archive_load_index(const Archive *archive, const ArchiveImage *image,
                                bool with_symbols, GError **error) {
    auto_fd int fd = reopen(archive, error);
    Extent extent = {fd, image->at, image->at + image->index_size};
    SymbolIndex *index = fd >= 0 ? index_read(extent, &image->id, with_symbols, error) : NULL;
    if (!index)
        blame(archive, image, "index", error);
    return index;
}

bool archive_load_lines(const Archive *archive, const ArchiveImage *image, LineSet *into,
                        GError **error) {
    auto_fd int fd = reopen(archive, error);
    uint64_t at = image->at + image->index_size;
    if (fd >= 0 && lines_read((Extent){fd, at, at + image->lines_size}, &image->id, into, error))
        return true;
    blame(archive, image, "line table", error);
    return false;
}

int archive_load_binary(const Archive *archive, const ArchiveImage *image, GError **error) {
    auto_fd int fd = reopen(archive, error);
    uint64_t at = image->at + image->index_size + image->lines_size;
    Extent extent = {fd, at, at + image->binary_size};
    int binary_fd = fd >= 0 ? binary_read(extent, &image->id, error) : -1;
    struct timespec modified = {.tv_sec = (time_t)image->binary_modified_s};
    if (binary_fd >= 0)
        futimens(binary_fd, (struct timespec[]){modified, modified});
    else
        blame(archive, image, "binary", error);
    return binary_fd;
}
