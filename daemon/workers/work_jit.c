/* Reads the next part of a process's perf map. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "daemon/workers/worker.h"
#include "kernel-interface/kernel.h"
#include "kernel-interface/procfs.h"
#include "lib/base/files.h"
#include "lib/base/units.h"

#define CHUNK_BYTES (512 * KIB)
#define TAIL_BYTES 256
/* File times are coarse, and so is the start of a process that /proc gives. */
#define STALE_MARGIN_NS NS_PER_SECOND

static uint64_t tail_hash(int fd, uint64_t end) {
    char tail[TAIL_BYTES];
    size_t size = MIN(end, sizeof tail);
    return fd_read_at(fd, tail, size, end - size) ? XXH3_64bits(tail, size) : 0;
}

/* On the monotonic clock; 0 if that is before it began. */
static uint64_t modified_ns(const struct stat *status) {
    double wall_ns =
        (double)status->st_mtim.tv_sec * NS_PER_SECOND + (double)status->st_mtim.tv_nsec;
    double age_ns = MAX((double)kernel_wall_ns() - wall_ns, 0);
    uint64_t now_ns = kernel_monotonic_ns();
    return age_ns < (double)now_ns ? now_ns - (uint64_t)age_ns : 0;
}

/* Some runtimes append, and others write the whole map anew. */
static void read_on(Work *work, int fd, const struct stat *status) {
    JitMapPlace *place = &work->result.jit.place;
    if (place->inode != status->st_ino || place->tail_hash != tail_hash(fd, place->offset))
        place->offset = 0;
    place->inode = status->st_ino;
    uint64_t left = (uint64_t)status->st_size - MIN(place->offset, (uint64_t)status->st_size);
    size_t size = MIN(left, CHUNK_BYTES);
    g_autoptr(GString) text = g_string_set_size(g_string_new(NULL), size);
    if (!fd_read_at(fd, text->str, size, place->offset))
        return;
    /* Half a line is left for the next time, unless it fills a whole chunk. */
    const char *newline = memrchr(text->str, '\n', size);
    if (newline || size < CHUNK_BYTES)
        g_string_truncate(text, newline ? (size_t)(newline + 1 - text->str) : 0);
    place->offset += text->len;
    place->tail_hash = tail_hash(fd, place->offset);
    work->result.jit.more = left > CHUNK_BYTES;
    work->result.outcome = JOB_DONE;
    if (text->len > 0)
        work->bytes = g_steal_pointer(&text);
}

void work_jit(Work *work) {
    const Job *job = work->job;
    JitMapPlace *place = &work->result.jit.place;
    *place = job->jit.place;
    bool live = job->jit.tid && procfs_read_own_view(job->jit.tid, &place->owner, &place->number);
    bool has_witness = job->jit.witness != 0 || job->jit.shares_our_files;
    /* A process that ended unseen is taken to have been like the one that stands in for it. */
    if (!live && place->number == 0) {
        pid_t stand_in = job->jit.witness ? job->jit.witness : getpid();
        if (!has_witness || !procfs_read_own_view(stand_in, &place->owner, &place->number))
            return;
        place->number = job->jit.pid;
    }
    errno = ENOENT;
    auto_fd int fd = live ? broker_open_jit_map(work->broker, job->jit.tid, place->number) : -1;
    if (!live && has_witness)
        fd = broker_open_jit_map(work->broker, job->jit.witness, place->number);

    struct stat status;
    const char *flaw = NULL;
    if (fd < 0 || fstat(fd, &status) < 0)
        flaw = errno == EMEDIUMTYPE ? "is not a regular file with one name" : NULL;
    else if (status.st_uid != place->owner && status.st_ino != place->inode)
        flaw = "belongs to another user";
    else if ((work->result.jit.modified_ns = modified_ns(&status)) + STALE_MARGIN_NS >=
             job->jit.since_ns)
        read_on(work, fd, &status);
    if (flaw) {
        work->result.outcome = JOB_REFUSED;
        g_snprintf(work->result.jit.flaw, sizeof work->result.jit.flaw, "/tmp/perf-%d.map %s",
                   place->number, flaw);
    }
}
