#include "daemon/workers/mapped_file.h"

#include <errno.h>
#include <sys/stat.h>

#include "kernel-interface/processes/procfs.h"
#include "lib/base/files.h"

/* Copying so little code takes less than opening the file again would. */
#define SMALL_CODE_BYTES (8 * MIB)

static void find_piece(const TaskRecord *record, void *data) {
    MappedFile *file = data;
    if (record->map.inode == file->inode && record->map.start < file->end &&
        record->map.end > file->start) {
        file->start = record->map.start;
        file->end = record->map.end;
    }
}

/* map_files wants a mapping's exact bounds, and mprotect or munmap may have moved them. */
int mapped_file_open_as(Work *work, const MappedFile *asked) {
    FileOrigin *origin = &work->result.file.origin;
    int fd = broker_open_mapped_file(work->broker, asked, origin);
    if (fd >= 0 || errno != ENOENT || asked->tid == 0)
        return fd;

    g_autofree ProcessFacts *facts = g_new(ProcessFacts, 1);
    g_autofree MappedFile *piece = g_memdup2(asked, sizeof *asked);
    int maps_fd = broker_open_maps(work->broker, asked->tid, facts);
    if (maps_fd >= 0)
        procfs_read_maps(maps_fd, find_piece, piece);
    errno = ENOENT;
    bool moved = piece->start != asked->start || piece->end != asked->end;
    return moved ? broker_open_mapped_file(work->broker, piece, origin) : -1;
}

static bool may_be_unmounted(const struct stat *status) {
    struct stat root;
    return stat("/", &root) < 0 || root.st_dev != status->st_dev;
}

static bool replace_with_copy(int *fd, const struct stat *before, const ElfMember *part) {
    auto_fd int original_fd = *fd;
    struct stat after;
    *fd = elf_member_copy(original_fd, part);
    return *fd >= 0 && fstat(original_fd, &after) == 0 &&
           memcmp(&before->st_mtim, &after.st_mtim, sizeof after.st_mtim) == 0;
}

bool mapped_file_release(const Work *work, int *fd) {
    const ElfMember *member = &work->result.file.origin.member;
    struct stat status;
    if (fstat(*fd, &status) < 0)
        return false;
    if (member->offset)
        return replace_with_copy(fd, &status, member);
    ElfMember whole = {.size = (uint64_t)status.st_size};
    return whole.size > MAPPED_FILE_COPY_MAX_BYTES || !may_be_unmounted(&status) ||
           replace_with_copy(fd, &status, &whole);
}

bool mapped_image_read(MappedImage *mapped, const Work *work, int fd, bool needs_code,
                       GError **error) {
    *mapped = (MappedImage){.fd = fd, .has_code = true};
    const ElfMember *member = &work->result.file.origin.member;
    struct stat status;
    if (fstat(fd, &status) < 0 || (member->offset && !mapped_file_release(work, &mapped->fd)))
        return FAIL(error, ERROR_CHANGED, "the file cannot be read");
    mapped->owner = status.st_uid;
    mapped->image = elf_image_open(mapped->fd, error);
    if (!mapped->image || member->offset || !may_be_unmounted(&status))
        return mapped->image != NULL;
    bool with_code = work->job->file.unwind_data &&
                     (needs_code || elf_image_code_end(mapped->image) <= SMALL_CODE_BYTES);
    if (elf_image_detach(mapped->image, with_code)) {
        fd_clear(&mapped->fd);
        mapped->has_code = with_code;
    }
    return true;
}

void mapped_image_clear(MappedImage *mapped) {
    g_clear_pointer(&mapped->image, elf_image_free);
    fd_clear(&mapped->fd);
}
