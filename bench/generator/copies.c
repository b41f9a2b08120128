#include "bench/generator/copies.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "bench/generator/host.h"
#include "lib/base/files.h"
#include "lib/format/layout.h"

static uint64_t sequence_at(int64_t ns) {
    return (uint64_t)ns / SLICE_NS;
}

static Manifest *read_moved(Part *part, int64_t later_ns, GError **error) {
    Manifest *manifest = part_read_manifest(part, error);
    for (uint32_t i = 0; manifest && i < manifest->slices->len; i++) {
        Slice *slice = manifest_slice(manifest, i);
        slice->start_ns += later_ns;
        slice->sequence = sequence_at(slice->start_ns);
        memset(slice->run, 1, sizeof slice->run);
    }
    return manifest;
}

static int create(int folder_fd, const char *name) {
    return openat(folder_fd, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, STORE_FILE_MODE);
}

static uint64_t position_of(int fd) {
    return (uint64_t)lseek(fd, 0, SEEK_CUR);
}

/* No file of a store is too large for one call. */
static bool copy_bytes(int from_fd, Extent extent, int to_fd, GError **error) {
    return sendfile(to_fd, from_fd, &(off_t){(off_t)extent.at}, extent.end - extent.at) >= 0 ||
           FAIL_ERRNO(error, "cannot copy a part");
}

static bool write_manifest(int fd, const Manifest *manifest, GError **error) {
    g_autoptr(GString) bytes = g_string_new(NULL);
    manifest_encode(manifest, bytes);
    return fd_write_all(fd, bytes->str, bytes->len) || FAIL_ERRNO(error, "cannot write tables");
}

static bool copy_epoch_waits(int from_fd, const Part *part, int64_t later_ns, int to_fd,
                             uint64_t *size, GError **error) {
    g_autoptr(Part) waits = part_open_waits(part, error);
    g_autoptr(Manifest) manifest = waits ? read_moved(waits, later_ns, error) : NULL;
    auto_fd int in = file_open_regular(from_fd, EPOCH_WAITS);
    auto_fd int out = create(to_fd, EPOCH_WAITS);
    bool is_copied = manifest && write_manifest(out, manifest, error) &&
                     copy_bytes(in, part_body(waits), out, error);
    *size = position_of(out);
    return is_copied;
}

/* Not by links, which would count once toward the cap. */
static bool copy_epoch(int from_fd, Part *part, int64_t later_ns, int to_fd, GError **error) {
    g_autoptr(GPtrArray) names = folder_list(from_fd, ".", error);
    for (guint i = 0; names && i < names->len; i++) {
        const char *name = names->pdata[i];
        if (g_str_equal(name, EPOCH_MANIFEST) || g_str_equal(name, EPOCH_WAITS))
            continue;
        auto_fd int in = file_open_regular(from_fd, name);
        auto_fd int out = create(to_fd, name);
        if (!copy_bytes(in, (Extent){.end = GIB}, out, error))
            return false;
    }
    g_autoptr(Manifest) manifest = names ? read_moved(part, later_ns, error) : NULL;
    auto_fd int out = create(to_fd, EPOCH_MANIFEST);
    return manifest &&
           copy_epoch_waits(from_fd, part, later_ns, to_fd, &manifest->waits_size, error) &&
           write_manifest(out, manifest, error);
}

static bool write_head(int fd, uint64_t at, const FoldedHead *head, GError **error) {
    g_autoptr(GString) bytes = g_string_new(NULL);
    block_append(bytes, BLOCK_FOLDED, NULL, head, sizeof *head);
    return (lseek(fd, (off_t)at, SEEK_SET) >= 0 && fd_write_all(fd, bytes->str, bytes->len)) ||
           FAIL_ERRNO(error, "cannot write a head");
}

static bool copy_layers(int from_fd, Part *part, int64_t later_ns, int to_fd, GError **error) {
    FoldedHead head = {0};
    uint64_t head_at = position_of(to_fd);
    if (!write_head(to_fd, head_at, &head, error))
        return false;
    for (Layer layer = 0; layer < N_LAYERS; layer++) {
        if (!part_choose_layer(part, layer))
            continue;
        g_autoptr(Manifest) manifest = read_moved(part, later_ns, error);
        if (!manifest || !copy_bytes(from_fd, part_body(part), to_fd, error))
            return false;
        head.layer_at_le[layer] = GUINT64_TO_LE(position_of(to_fd));
        if (!write_manifest(to_fd, manifest, error))
            return false;
    }
    part_choose_layer(part, LAYER_ADDRESSES);
    if (part_has_waits(part)) {
        head.waits_at_le = GUINT64_TO_LE(position_of(to_fd));
        g_autoptr(Part) waits = part_open_waits(part, error);
        if (!waits || !copy_layers(from_fd, waits, later_ns, to_fd, error))
            return false;
    }
    return write_head(to_fd, head_at, &head, error);
}

bool copy_part(const Store *from, Part *part, int epochs_fd, int64_t later_ns, GError **error) {
    const PartSummary *summary = part_summary(part);
    int64_t start_ns = summary->first_start_ns + later_ns;
    g_autofree char *start = layout_epoch_name(sequence_at(start_ns), start_ns);
    auto_fd int from_fd = openat(from->epochs_fd, part_epoch_name(part), O_RDONLY | O_CLOEXEC);
    if (part_folding(part)) {
        g_autofree char *name = g_strdup_printf("%s-%012" G_GUINT64_FORMAT "%s", start,
                                                sequence_at(summary->last_start_ns + later_ns),
                                                strrchr(part_epoch_name(part), '-'));
        auto_fd int to_fd = create(epochs_fd, name);
        return copy_layers(from_fd, part, later_ns, to_fd, error);
    }
    auto_fd int to_fd = folder_ensure(epochs_fd, start, STORE_FOLDER_MODE, error);
    return to_fd >= 0 && copy_epoch(from_fd, part, later_ns, to_fd, error);
}
