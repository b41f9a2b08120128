/* Reads the next part of a process's perf map or jitdump file. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "daemon/workers/worker.h"
#include "kernel-interface/kernel.h"
#include "kernel-interface/processes/procfs.h"
#include "lib/base/files.h"
#include "lib/base/units.h"
#include "lib/jit/perf_map.h"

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
static void read_perf_map(Work *work, int fd, const struct stat *status) {
    JitMapPlace *place = &work->result.jit.place;
    if (place->inode != status->st_ino || place->tail_hash != tail_hash(fd, place->offset))
        place->offset = 0;
    uint64_t left = (uint64_t)status->st_size - MIN(place->offset, (uint64_t)status->st_size);
    size_t size = MIN(left, CHUNK_BYTES);
    g_autofree char *text = g_malloc(size + 1);
    if (!fd_read_at(fd, text, size, place->offset))
        return;
    /* Half a line is left for the next time, unless it fills a whole chunk. */
    const char *newline = memrchr(text, '\n', size);
    if (newline || size < CHUNK_BYTES)
        size = newline ? (size_t)(newline + 1 - text) : 0;
    perf_map_parse(text, size, size == left ? work->result.jit.modified_ns : 0, jit_entry_pack,
                   work->bytes);
    place->offset += size;
    place->tail_hash = tail_hash(fd, place->offset);
    work->result.jit.n_read = size;
    work->result.jit.more = left > CHUNK_BYTES;
    work->result.outcome = JOB_DONE;
}

/* Returns its flaw, or NULL. */
static const char *read_jitdump(Work *work, int fd) {
    JitdumpPlace *place = &work->result.jit.place.dump;
    uint64_t from = place->offset;
    JitdumpProgress progress = jitdump_read(fd, place, CHUNK_BYTES, jit_entry_pack, work->bytes);
    work->result.jit.n_read = MIN(place->offset - from, CHUNK_BYTES);
    work->result.jit.more = progress == JITDUMP_MORE;
    work->result.outcome = JOB_DONE;
    return progress == JITDUMP_MALFORMED ? "is malformed" : NULL;
}

static int open_perf_map(const Work *work, bool live) {
    const Job *job = work->job;
    errno = ENOENT;
    if (!live && !job->jit.peer && !job->jit.shares_our_files)
        return -1;
    return broker_open_jit_map(work->broker, live ? job->jit.tid : job->jit.peer,
                               work->result.jit.place.number);
}

static bool is_named_for(const char *dump_path, pid_t number) {
    g_autofree char *name = g_strdup_printf("/jit-%d.dump", number);
    return g_str_has_suffix(dump_path, name);
}

void work_jit(Work *work) {
    const Job *job = work->job;
    work->bytes = g_string_new(NULL);
    work->result.jit.place = job->jit.place;
    JitMapPlace *place = &work->result.jit.place;
    bool live = job->jit.tid && procfs_read_own_view(job->jit.tid, &place->owner, &place->number);
    /* A process that ended unseen is taken to have been like the one that stands in for it. */
    if (!live && place->number == 0) {
        pid_t stand_in = job->jit.peer ? job->jit.peer : getpid();
        if ((!job->jit.peer && !job->jit.shares_our_files) ||
            !procfs_read_own_view(stand_in, &place->owner, &place->number))
            return;
        place->number = job->jit.pid;
    }
    bool is_dump = job->jit.kind == JIT_DUMP;
    auto_fd int fd =
        is_dump ? broker_open_jitdump(work->broker, &job->jit.file) : open_perf_map(work, live);

    struct stat status;
    const char *flaw = NULL;
    if (fd < 0 || fstat(fd, &status) < 0) {
        flaw = errno == EMEDIUMTYPE ? "is not a regular file with one name" : NULL;
    } else if (status.st_uid != place->owner && status.st_ino != place->inode) {
        flaw = "belongs to another user";
    } else if (is_dump && live && !is_named_for(job->jit.file.path, place->number)) {
        flaw = "is another process's";
    } else if ((work->result.jit.modified_ns = modified_ns(&status)) + STALE_MARGIN_NS >=
               job->jit.since_ns) {
        if (is_dump)
            flaw = read_jitdump(work, fd);
        else
            read_perf_map(work, fd, &status);
        place->inode = status.st_ino;
    }
    if (flaw) {
        g_autofree char *name = is_dump ? g_strdup("its jitdump file")
                                        : g_strdup_printf("/tmp/perf-%d.map", place->number);
        work->result.outcome = JOB_REFUSED;
        g_snprintf(work->result.jit.flaw, sizeof work->result.jit.flaw, "%s %s", name, flaw);
    }
}
