#include "bench/generator/copies.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "bench/generator/host.h"
#include "lib/base/files.h"
#include "lib/format/layout.h"

static Manifest *read_moved(Part *part, int64_t later_ns, unsigned deployment, GError **error) {
    Manifest *manifest = part_read_manifest(part, error);
    for (uint32_t i = 0; manifest && i < manifest->slices->len; i++) {
        manifest_slice(manifest, i)->start_ns += later_ns;
        manifest_slice(manifest, i)->sequence += (uint64_t)(later_ns / (int64_t)SLICE_NS);
    }
    for (uint32_t i = 0; manifest && deployment && i < manifest->tasks->len; i++) {
        Task *task = manifest_task(manifest, i);
        if (!g_str_has_prefix(task->cgroup, CONTAINERS))
            continue;
        g_autofree char *cgroup = g_strdup_printf("%s/%u", task->cgroup, deployment);
        task->cgroup = manifest_intern(manifest, cgroup);
    }
    return manifest;
}

static int create(int folder_fd, const char *name) {
    return openat(folder_fd, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, STORE_FILE_MODE);
}

/* No file of a store is too large for one call. */
static bool copy_bytes(int from_fd, off_t at, size_t most, int to_fd) {
    return sendfile(to_fd, from_fd, &at, most) >= 0;
}

static bool write_manifest(int fd, const Manifest *manifest) {
    g_autoptr(GString) bytes = g_string_new(NULL);
    manifest_encode(manifest, bytes);
    return fd_write_all(fd, bytes->str, bytes->len);
}

/* Not by links, which would count once toward the cap. */
static bool copy_epoch(int from_fd, const Manifest *manifest, int to_fd, GError **error) {
    g_autoptr(GPtrArray) names = folder_list(from_fd, ".", error);
    for (guint i = 0; names && i < names->len; i++) {
        const char *name = names->pdata[i];
        auto_fd int in = file_open_regular(from_fd, name);
        auto_fd int out = create(to_fd, name);
        if (!(g_str_equal(name, EPOCH_MANIFEST) ? write_manifest(out, manifest)
                                                : copy_bytes(in, 0, GIB, out)))
            return FAIL_ERRNO(error, "cannot copy %s", name);
    }
    return names != NULL;
}

static bool write_head(int fd, const FoldedHead *head) {
    g_autoptr(GString) bytes = g_string_new(NULL);
    block_append(bytes, BLOCK_FOLDED, NULL, head, sizeof *head);
    return lseek(fd, 0, SEEK_SET) == 0 && fd_write_all(fd, bytes->str, bytes->len);
}

static bool copy_folded(int from_fd, Part *part, int64_t later_ns, unsigned deployment, int to_fd,
                        GError **error) {
    FoldedHead head = {0};
    bool written = write_head(to_fd, &head);
    for (Layer layer = 0; written && layer < N_LAYERS && part_choose_layer(part, layer); layer++) {
        g_autoptr(Manifest) manifest = read_moved(part, later_ns, deployment, error);
        if (!manifest)
            return false;
        Extent body = part_body(part);
        written = copy_bytes(from_fd, (off_t)body.at, body.end - body.at, to_fd);
        head.layer_at_le[layer] = GUINT64_TO_LE(lseek(to_fd, 0, SEEK_CUR));
        written = written && write_manifest(to_fd, manifest);
    }
    return (written && write_head(to_fd, &head)) || FAIL_ERRNO(error, "cannot copy a folded day");
}

bool copy_part(const Store *from, Part *part, int epochs_fd, int64_t later_ns, unsigned deployment,
               GError **error) {
    const PartSummary *summary = part_summary(part);
    uint64_t slices = (uint64_t)(later_ns / (int64_t)SLICE_NS);
    g_autofree char *start =
        layout_epoch_name(summary->first_sequence + slices, summary->first_start_ns + later_ns);
    auto_fd int from_fd = openat(from->epochs_fd, part_epoch_name(part), O_RDONLY | O_CLOEXEC);
    if (part_folding(part)) {
        g_autofree char *name =
            g_strdup_printf("%s-%012" G_GUINT64_FORMAT "%s", start, summary->last_sequence + slices,
                            strrchr(part_epoch_name(part), '.'));
        auto_fd int to_fd = create(epochs_fd, name);
        return copy_folded(from_fd, part, later_ns, deployment, to_fd, error);
    }
    g_autoptr(Manifest) manifest = read_moved(part, later_ns, deployment, error);
    auto_fd int to_fd = manifest ? folder_ensure(epochs_fd, start, STORE_FOLDER_MODE, error) : -1;
    return to_fd >= 0 && copy_epoch(from_fd, manifest, to_fd, error);
}
