/* Identifies and copies the files that processes have mapped. */
#include <errno.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "daemon/workers/mapped_file.h"
#include "daemon/workers/watches.h"
#include "kernel-interface/kernel.h"
#include "kernel-interface/processes/procfs.h"
#include "lib/base/files.h"
#include "lib/runtimes/embedded.h"
#include "lib/store/images.h"
#include "lib/store/marks.h"
#include "lib/store/unwind_data.h"
#include "lib/symbols/elf_sections.h"

/* A fresh file is read again at each check, which would cost too much for a larger one. */
#define FRESH_MAX_BYTES (8 * MIB)

static int64_t nanoseconds(struct timespec time) {
    return CLAMP(time.tv_sec, 0, INT64_MAX / 2000000000) * 1000000000 + time.tv_nsec;
}

static FileStamp stamp_of(const struct stat *status) {
    return (FileStamp){status->st_dev, status->st_ino, (uint64_t)status->st_size,
                       nanoseconds(status->st_mtim), nanoseconds(status->st_ctim)};
}

/* The log hears of a file that is past a limit, and of a store that cannot be written. A file that
 * is damaged or has changed is not logged. */
static JobOutcome outcome_of(GError *problem, const char *path, GError **error) {
    bool unsound = error_is(problem, ERROR_UNSUPPORTED) || error_is(problem, ERROR_DAMAGED);
    if (!error_is(problem, ERROR_DAMAGED) && !error_is(problem, ERROR_CHANGED))
        error_set(error, problem->code, "cannot save the names of %s: %s", path, problem->message);
    return unsound ? JOB_REFUSED : JOB_FAILED;
}

/* Opens, watches and stamps the file. -1 if there is no more to do. */
static int begin_check(Work *work) {
    JobResult *result = &work->result;
    result->outcome = JOB_FAILED;
    result->file.checked_ns = kernel_monotonic_ns();
    auto_fd int fd = mapped_file_open(work);
    result->file.opened_ns = kernel_monotonic_ns();
    if (fd < 0) {
        result->outcome = errno == ENOEXEC ? JOB_REFUSED : JOB_FAILED;
        return -1;
    }
    result->file.shows_changes = !work->job->file.only_compare && watch_would_show_changes(fd);
    if (result->file.shows_changes ||
        (work->job->file.mapped.mount_is_new && result->file.origin.mount.since_ns != 0))
        result->file.watch = watch_add(work->watches_fd, fd);
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -1;
    const ElfMember *member = &result->file.origin.member;
    result->file.identity = (FileIdentity){
        .stamp = stamp_of(&status),
        .base = member->offset,
        .image_bytes = member->offset ? member->size : (uint64_t)status.st_size,
        .is_fresh = file_is_fresh(&status) && (uint64_t)status.st_size <= FRESH_MAX_BYTES,
    };
    result->outcome = JOB_DONE;
    return g_steal_fd(&fd);
}

/* The user who ran the file, or its owner if the process has gone. */
static void charge_user(const Work *work, uid_t user) {
    pid_t tid = work->result.file.origin.by_path ? 0 : work->job->file.mapped.tid;
    g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(gid_t));
    if (tid != 0)
        procfs_read_user(tid, &user, groups);
    mark_user(work->store_fd, &work->result.file.identity.id, user);
}

/* The code of a large image is read only now, from the file opened anew, as it is seldom needed. */
static bool save_unwind_data(const Work *work, const MappedImage *mapped, GError **error) {
    const ImageId *id = &work->result.file.identity.id;
    if (mapped->has_code)
        return store_unwind_data_save(work->store_fd, id, elf_image_fd(mapped->image), error);
    if (store_unwind_data_exists(work->store_fd, id))
        return true;
    Work second = *work;
    g_auto(MappedImage) again = MAPPED_IMAGE_INIT;
    bool has_id;
    if (!mapped_image_read(&again, &second, mapped_file_open(&second), true, error) ||
        !elf_image_has_id(again.image, id, &has_id, error))
        return false;
    return has_id ? store_unwind_data_save(work->store_fd, id, elf_image_fd(again.image), error)
                  : FAIL(error, ERROR_CHANGED, "the file has been replaced");
}

/* If the store does not take them, the samples are stored under the id all the same, and the names
 * are asked for again. */
static void save_names(Work *work, const MappedImage *mapped, GError **error) {
    ElfImage *image = mapped->image;
    JobResult *result = &work->result;
    FileIdentity *identity = &result->file.identity;
    const char *path = work->job->file.mapped.path;
    result->file.is_new = !store_image_touch(work->store_fd, &identity->id);
    if (result->file.is_new)
        charge_user(work, mapped->owner);
    identity->has_dwarf = elf_image_has_dwarf(image);
    g_autoptr(Elf) elf = elf_open(elf_image_fd(image), ELF_C_READ, NULL);
    identity->runtime = elf ? embedded_runtime(elf) : RUNTIME_NONE;
    g_autoptr(GError) problem = NULL;
    bool has_index = store_index_offer(work->store_fd, &identity->id, image, &problem);
    if (!elf_image_unchanged(image, NULL)) {
        result->outcome = JOB_FAILED;
        return;
    }
    if (has_index && (!work->job->file.unwind_data || save_unwind_data(work, mapped, &problem)))
        return;
    JobOutcome outcome = outcome_of(problem, path, error);
    /* Without its unwind data, an image still has its names. */
    if (!has_index && (outcome == JOB_REFUSED || error_is(problem, ERROR_CHANGED)))
        result->outcome = outcome;
    identity->unsaved = *error && outcome == JOB_FAILED && !error_is(problem, ERROR_OVER_QUOTA) &&
                        !error_is(problem, ERROR_TOO_MANY);
}

void work_identify(Work *work, GError **error) {
    JobResult *result = &work->result;
    auto_fd int fd = begin_check(work);
    if (fd < 0)
        return;
    FileIdentity *identity = &result->file.identity;
    const FileIdentity *known = &work->job->file.known;
    if (work->job->file.only_compare) {
        bool same = identity->stamp.modified_ns == known->stamp.modified_ns;
        *identity = same ? *known : (FileIdentity){0};
        return;
    }
    if (memcmp(&identity->stamp, &known->stamp, sizeof known->stamp) == 0) {
        fd_clear(&fd); /* the store may keep us waiting */
        result->file.by_stamp = store_image_touch(work->store_fd, &known->id) ||
                                mark_exists(work->store_fd, &known->id, MARK_DROPPED);
        if (result->file.by_stamp)
            *identity = *known;
        if (result->file.by_stamp || (fd = begin_check(work)) < 0)
            return;
    }
    g_autoptr(GError) problem = NULL;
    g_auto(MappedImage) mapped = MAPPED_IMAGE_INIT;
    bool is_read = mapped_image_read(&mapped, work, g_steal_fd(&fd), false, &problem);
    identity->code_end = is_read ? elf_image_code_end(mapped.image) : 0;
    if (is_read && store_image_identify(work->store_fd, mapped.image, &identity->id, &problem))
        save_names(work, &mapped, error);
    else
        result->outcome = outcome_of(problem, work->job->file.mapped.path, error);
}

/* The file must be as it was when it was mapped, since a twin would pass for it. */
void work_restore(Work *work, GError **error) {
    JobResult *result = &work->result;
    auto_fd int fd = begin_check(work);
    if (fd < 0)
        return;
    const FileStamp *stamp = &result->file.identity.stamp;
    int64_t changed_ns = result->file.origin.by_path ? stamp->changed_ns : stamp->modified_ns;
    bool unchanged = changed_ns <= work->job->file.mapped_wall_ns || changed_ns > kernel_wall_ns();
    g_auto(MappedImage) mapped = MAPPED_IMAGE_INIT;
    result->file.identity.id = work->job->file.known.id;
    if (unchanged && mapped_image_read(&mapped, work, g_steal_fd(&fd), false, NULL) &&
        store_image_reclaim(work->store_fd, mapped.image, &result->file.identity.id))
        save_names(work, &mapped, error);
    else
        result->outcome = JOB_FAILED;
}

static bool has_group(const GArray *groups, gid_t gid) {
    for (guint i = 0; i < groups->len; i++)
        if (g_array_index(groups, gid_t, i) == gid)
            return true;
    return false;
}

/* Errs toward no. `*user` is who is charged: the file's owner, if the process has gone. */
static bool user_could_read(int fd, const struct stat *status, pid_t tid, uid_t *user) {
    g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(gid_t));
    *user = status->st_uid;
    bool user_known = tid != 0 && procfs_read_user(tid, user, groups);
    bool has_acl = fgetxattr(fd, "system.posix_acl_access", NULL, 0) >= 0;
    const mode_t all = S_IRUSR | S_IRGRP | S_IROTH;
    if ((status->st_mode & all) == all && !has_acl)
        return true;
    /* A set-id program may have made its real ids those of the file. */
    if (!user_known || (status->st_mode & (S_ISUID | S_ISGID)))
        return false;
    if (*user == 0)
        return true;
    if (*user == status->st_uid)
        return status->st_mode & S_IRUSR;
    return !has_acl && (status->st_mode & (has_group(groups, status->st_gid) ? S_IRGRP : S_IROTH));
}

/* Where the devices differ, a path and an inode number can be made to match a file in a folder that
 * the user may not enter. So such a file is copied only if it can be reached without privilege. */
static bool is_surely_the_file(const Work *work, const struct stat *status) {
    const MappedFile *mapped = &work->job->file.mapped;
    struct stat reached;
    return !work->result.file.origin.by_path || status->st_dev == mapped->device ||
           (stat(mapped->path, &reached) == 0 && reached.st_dev == status->st_dev &&
            reached.st_ino == status->st_ino);
}

void work_keep(Work *work, GError **error) {
    const Job *job = work->job;
    const ImageId *id = &job->file.known.id;
    uid_t user;
    if (store_binary_charge(work->store_fd, id, &user, &(uint64_t){0})) {
        work->result.outcome = JOB_DONE;
        return;
    }
    auto_fd int fd = mapped_file_open(work);
    struct stat status;
    /* Reached by path, the file says nothing of who has the thread's number now. */
    if (fd < 0 || fstat(fd, &status) < 0 || !is_surely_the_file(work, &status) ||
        !user_could_read(fd, &status, work->result.file.origin.by_path ? 0 : job->file.mapped.tid,
                         &user))
        return;

    g_autoptr(GError) problem = NULL;
    if (!mapped_file_release(work, &fd))
        return;
    if (store_binary_keep(work->store_fd, id, &fd, user, job->file.quota_bytes, &problem))
        work->result.outcome = JOB_DONE;
    else if (!error_is(problem, ERROR_CHANGED))
        error_set(error, problem->code, "%s is not kept, so its lines last only as long as it: %s",
                  job->file.mapped.path, problem->message);
}
