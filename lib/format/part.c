#include "lib/format/part.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/format/lasting.h"
#include "lib/format/layout.h"
#include "lib/format/part_limits.h"

typedef struct {
    PartSummary summary;
    uint64_t tables_at, body_at; /* in the journal, the manifest or the folded file */
} View;

struct Part {
    View view;
    View layers[N_LAYERS]; /* `tables_at` is 0 where there is none */
    FoldLevel folding;
    char *path;
    char *epoch;    /* NULL for a journal record */
    int fd;         /* of the folder that holds the epoch, or of the journal or archive */
    uint64_t start; /* in the journal or archive */
    uint64_t folded_waits_at;
    const char *file; /* the one of the epoch's folder that holds all of this part; or NULL */
    bool is_archived, is_folder;
    bool is_held;
    int held_fd; /* see part_hold() */
};

/* One of a part's pieces: a file of its own in an epoch, and a range of a file otherwise. */
typedef struct {
    const Part *part;
    const char *name;
    int own_fd;
    Extent extent;
} Piece;

static void piece_clear(Piece *piece) {
    fd_clear(&piece->own_fd);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Piece, piece_clear)

static bool piece_blame(const Piece *piece, GError **error) {
    const Part *part = piece->part;
    if (part->is_folder)
        g_prefix_error(error, "%s/%s ", part->path, piece->name);
    else if (part->epoch && !part->is_archived)
        g_prefix_error(error, "%s ", part->path);
    else
        g_prefix_error(error, "%s (at byte %" G_GUINT64_FORMAT ") ", part->path, part->start);
    return false;
}

static bool piece_open(Piece *piece, uint64_t at_in_record, uint64_t size, GError **error) {
    const Part *part = piece->part;
    if (!part->epoch || part->is_archived) {
        piece->extent = (Extent){part->fd, at_in_record, at_in_record + size};
        return true;
    }
    if (part->is_held && size > 0) {
        piece->extent = (Extent){part->held_fd, at_in_record, at_in_record + size};
        return true;
    }
    g_autofree char *name =
        g_build_filename(part->epoch, part->is_folder ? piece->name : part->file, NULL);
    piece->own_fd = file_open_regular(part->fd, name);
    struct stat status;
    if (piece->own_fd >= 0 && fstat(piece->own_fd, &status) == 0) {
        uint64_t at = part->is_folder ? 0 : at_in_record;
        piece->extent = (Extent){piece->own_fd, at, size ? at + size : (uint64_t)status.st_size};
        return true;
    }
    if (errno != ENOENT && errno != ENOTDIR)
        error_set_errno(error, "cannot be opened");
    else if (fstatat(part->fd, part->epoch, &status, AT_SYMLINK_NOFOLLOW) < 0)
        error_set(error, ERROR_CHANGED, "was removed while it was being read");
    else
        error_set(error, ERROR_DAMAGED, "is missing");
    return piece_blame(piece, error);
}

#define PIECE(owner, file_name) \
    { .part = (owner), .name = (file_name), .own_fd = -1 }

static bool read_summary(Part *part, Piece *piece, GError **error) {
    if (!summary_read(&piece->extent, &part->view.summary, error))
        return piece_blame(piece, error);
    part->view.tables_at = piece->extent.at;
    part->view.body_at = piece->extent.at + part->view.summary.tables_size;
    return true;
}

/* A layer's body comes before its summary, since it is written first. */
static bool read_layers(Part *part, Piece *piece, GError **error) {
    g_autoptr(GString) raw = block_read(&piece->extent, BLOCK_FOLDED, NULL, error);
    if (!raw)
        return piece_blame(piece, error);
    FoldedHead head = {0};
    memcpy(&head, raw->str, MIN(raw->len, sizeof head));
    part->folded_waits_at = GUINT64_FROM_LE(head.waits_at_le);
    for (Layer layer = 0; layer < N_LAYERS; layer++) {
        uint64_t at = GUINT64_FROM_LE(head.layer_at_le[layer]);
        if (at == 0 && layer != LAYER_ADDRESSES)
            continue;
        piece->extent.at = MIN(at, piece->extent.end);
        if (!read_summary(part, piece, error))
            return false;
        part->view.body_at = at - MIN(part->view.summary.body_size, at);
        part->layers[layer] = part->view;
    }
    return part_choose_layer(part, LAYER_ADDRESSES);
}

static const char *const suffixes[] = {[FOLDING_NONE] = "",
                                       [FOLDING_HOURLY] = FOLDED_HOURLY_SUFFIX,
                                       [FOLDING_DAILY] = FOLDED_DAILY_SUFFIX,
                                       [FOLDING_THINNED] = THINNED_SUFFIX};

Part *part_open_epoch(int folder_fd, const char *name, const char *path, GError **error) {
    g_autoptr(Part) part = g_new(Part, 1);
    *part = (Part){.path = g_strdup(path), .epoch = g_strdup(name), .fd = folder_fd};
    part->folding = FOLDING_THINNED;
    while (!g_str_has_suffix(name, suffixes[part->folding]))
        part->folding--;
    part->is_folder = !part->folding && !g_str_has_suffix(name, KEPT_RECORD_SUFFIX);
    g_auto(Piece) piece = PIECE(part, EPOCH_MANIFEST);
    if (!piece_open(&piece, 0, 0, error) ||
        !(part->folding ? read_layers : read_summary)(part, &piece, error))
        return NULL;
    return g_steal_pointer(&part);
}

Part *part_open_record(Extent extent, const char *path, GError **error) {
    g_autoptr(Part) part = g_new(Part, 1);
    *part = (Part){.path = g_strdup(path), .fd = extent.fd, .start = extent.at};
    Piece piece = {.part = part, .extent = extent};
    return read_summary(part, &piece, error) ? g_steal_pointer(&part) : NULL;
}

bool part_has_waits(const Part *part) {
    return !part->is_archived &&
           (part->folding ? part->folded_waits_at : part->view.summary.waits_size);
}

Part *part_open_waits(const Part *part, GError **error) {
    g_autoptr(Part) waits = g_new(Part, 1);
    *waits = (Part){.folding = part->folding, .epoch = g_strdup(part->epoch), .fd = part->fd};
    waits->file = part->is_folder ? EPOCH_WAITS : NULL;
    waits->path = g_build_filename(part->path, waits->file, NULL);
    uint64_t size = part->folding ? 0 : part->view.summary.waits_size;
    waits->start = part->folding     ? part->folded_waits_at
                   : part->is_folder ? 0
                                     : part_body(part).end - size;
    g_auto(Piece) piece = PIECE(waits, EPOCH_WAITS);
    if (!piece_open(&piece, waits->start, size, error))
        return NULL;
    piece.extent.at = MIN(piece.extent.at, piece.extent.end);
    if (!(part->folding ? read_layers : read_summary)(waits, &piece, error))
        return NULL;
    if (part_summary(waits)->is_of_waits && (part->folding || part_disk_bytes(waits) == size))
        return g_steal_pointer(&waits);
    error_set(error, ERROR_DAMAGED, "has malformed waits");
    piece_blame(&piece, error);
    return NULL;
}

static bool read_archived_layer(Part *part, Piece *piece, LayerSizes sizes, GError **error) {
    Extent *extent = &piece->extent;
    uint64_t body_at = extent->end;
    *extent = (Extent){part->fd, body_at + sizes.body, body_at + sizes.body + sizes.head};
    if (sizes.head == 0) {
        part->view = (View){0};
        return true;
    }
    if (!read_summary(part, piece, error))
        return false;
    part->view.body_at = body_at;
    const PartSummary *summary = &part->view.summary;
    if (summary->body_size == sizes.body && summary->tables_size == extent->end - extent->at)
        return true;
    error_set(error, ERROR_DAMAGED, "does not match the table of contents");
    return piece_blame(piece, error);
}

Part *part_open_archived(int fd, uint64_t at, const LayerSizes sizes[N_ARCHIVED_LAYERS],
                         FoldLevel folding, const char *path, GError **error) {
    g_autoptr(Part) part = g_new(Part, 1);
    *part = (Part){
        .folding = folding, .path = g_strdup(path), .fd = fd, .start = at, .is_archived = true};
    Piece piece = {.part = part, .extent.end = at};
    for (Layer layer = 0; layer < N_ARCHIVED_LAYERS; layer++) {
        if (!read_archived_layer(part, &piece, sizes[layer], error))
            return NULL;
        part->layers[layer] = part->view;
    }
    part_choose_layer(part, LAYER_ADDRESSES);
    const PartSummary *summary = part_summary(part);
    g_autofree char *name = layout_epoch_name(summary->first_sequence, summary->first_start_ns);
    part->epoch = g_strconcat(name, suffixes[folding], NULL);
    return g_steal_pointer(&part);
}

void part_hold(Part *part) {
    g_auto(Piece) piece = PIECE(part, EPOCH_MANIFEST);
    if (part->is_held || part->is_folder || !piece_open(&piece, 0, 0, NULL) || piece.own_fd < 0)
        return;
    part->is_held = true;
    part->held_fd = piece.own_fd;
    piece.own_fd = -1;
}

void part_release(Part *part) {
    if (part->is_held)
        fd_clear(&part->held_fd);
    part->is_held = false;
}

void part_free(Part *part) {
    if (!part)
        return;
    part_release(part);
    g_free(part->path);
    g_free(part->epoch);
    g_free(part);
}

const PartSummary *part_summary(const Part *part) {
    return &part->view.summary;
}

bool part_is_folder(const Part *part) {
    return part->is_folder;
}

bool part_has_unknown(const Part *part) {
    bool has_unknown = part->view.summary.has_unknown;
    for (Layer layer = 0; layer < N_LAYERS; layer++)
        has_unknown |= part->layers[layer].summary.has_unknown;
    return has_unknown;
}

FoldLevel part_folding(const Part *part) {
    return part->folding;
}

bool part_has_layer(const Part *part, Layer layer) {
    return part->layers[layer].tables_at != 0;
}

bool part_choose_layer(Part *part, Layer layer) {
    if (!part_has_layer(part, layer))
        return false;
    part->view = part->layers[layer];
    return true;
}

const char *part_epoch_name(const Part *part) {
    return part->epoch;
}

Extent part_body(const Part *part) {
    uint64_t at = part->view.body_at;
    return (Extent){part->fd, at, at + part->view.summary.body_size};
}

uint64_t part_disk_bytes(const Part *part) {
    uint64_t end = part_body(part).end;
    for (Layer layer = 0; layer < N_LAYERS; layer++)
        end = MAX(end, part->layers[layer].tables_at + part->layers[layer].summary.tables_size);
    return end - part->start;
}

Manifest *part_read_manifest(Part *part, GError **error) {
    return part_read_manifest_with(part, EACH_TASK, error);
}

Manifest *part_read_manifest_with(Part *part, TaskDetail detail, GError **error) {
    g_auto(Piece) piece = PIECE(part, EPOCH_MANIFEST);
    const View *view = &part->view;
    if (!piece_open(&piece, 0, view->tables_at + view->summary.tables_size, error))
        return NULL;
    piece.extent.at = view->tables_at;
    Manifest *manifest = manifest_read(&piece.extent, &view->summary, detail, error);
    if (manifest && part->is_archived && !archive_check_manifest(manifest, part->folding, error))
        g_clear_pointer(&manifest, manifest_free);
    if (!manifest)
        piece_blame(&piece, error);
    return manifest;
}

bool part_check_version(Part *part, GError **error) {
    View chosen = part->view;
    g_autoptr(GError) problem = NULL;
    for (Layer layer = 0; layer < N_LAYERS && !error_is(problem, ERROR_UNSUPPORTED); layer++) {
        g_clear_error(&problem);
        if (part_choose_layer(part, layer) || layer == LAYER_ADDRESSES)
            manifest_free(part_read_manifest_with(part, KINDS_OF_TASKS, &problem));
    }
    part->view = chosen;
    if (!error_is(problem, ERROR_UNSUPPORTED))
        return true;
    g_propagate_error(error, g_steal_pointer(&problem));
    return false;
}

bool part_read_counts(Part *part, const Manifest *manifest, uint32_t image, CountVisitor *visit,
                      void *data, GError **error) {
    return part_read_batches(part, manifest, image, counts_visit_each, &(EachGroup){visit, data},
                             error);
}

static bool read_stored(Part *part, const Manifest *manifest, uint32_t image,
                        CountBatchVisitor *visit, void *data, GError **error) {
    const ImageEntry *entry = manifest_image(manifest, image);
    if (entry->size == 0)
        return true;
    g_autofree char *name =
        part->is_folder ? g_strconcat(image_id_text(&entry->id).text, EPOCH_SAMPLES_SUFFIX, NULL)
                        : NULL;
    g_auto(Piece) piece = PIECE(part, name);
    if (!piece_open(&piece, part_body(part).at + entry->position, entry->size, error))
        return false;
    CountLimits limits = {manifest_slice(manifest, 0), manifest->slices->len,
                          manifest_stored_tasks(manifest), manifest->n_frames,
                          manifest->task_kinds ? (void *)manifest->task_kinds->data : NULL};
    return counts_read_batches(piece.extent, &limits, &entry->id, visit, data, error) ||
           piece_blame(&piece, error);
}

bool part_read_batches(Part *part, const Manifest *manifest, uint32_t image,
                       CountBatchVisitor *visit, void *data, GError **error) {
    if (!manifest_is_of_waits(manifest) || part->is_archived)
        return read_stored(part, manifest, image, visit, data, error);
    return read_stored(part, manifest, image, lasting_visit_each_slice,
                       &(LastingVisit){manifest, visit, data}, error);
}

bool part_read_stored_counts(Part *part, const Manifest *manifest, uint32_t image,
                             CountVisitor *visit, void *data, GError **error) {
    return read_stored(part, manifest, image, counts_visit_each, &(EachGroup){visit, data}, error);
}

StackTree *part_read_stacks(Part *part, const Manifest *manifest, GError **error) {
    g_auto(Piece) piece = PIECE(part, EPOCH_STACKS);
    uint64_t size = manifest->stacks_size;
    uint32_t n_images = manifest->images->len;
    const ImageEntry *last = n_images ? manifest_image(manifest, n_images - 1) : &(ImageEntry){0};
    uint64_t at = part_body(part).at + last->position + last->size;
    if (size > 0 && !piece_open(&piece, at, size, error))
        return NULL;
    StackTree *tree = stack_tree_read(piece.extent, manifest, error);
    if (tree && part->is_archived && !archive_check_stacks(tree, error))
        g_clear_pointer(&tree, stack_tree_free);
    if (!tree)
        piece_blame(&piece, error);
    return tree;
}
