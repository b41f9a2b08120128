#include "daemon/naming/files.h"

#include <sys/sysmacros.h>
#include <xxhash.h>

#include "daemon/naming/binary_copier.h"
#include "daemon/naming/file_jobs.h"
#include "daemon/naming/mounts.h"
#include "daemon/naming/watch_check.h"
#include "kernel-interface/kernel.h"
#include "lib/base/units.h"
#include "lib/store/images.h"

/* On an overlay each process is asked in turn, and thousands may wait for one file. */
#define WAITERS_PASSED_MAX 64

typedef struct {
    uint64_t device, inode, mount_namespace;
    uint64_t archive_offset; /* as in MappedFile */
    char *path;              /* interned */
} FileKey;

typedef struct {
    FileKey key;
    FileNamer *namer;
    FileIdentity identity;   /* as of `checked_ns` */
    uint64_t checked_ns;     /* 0 if it never was */
    uint64_t opened_ns;      /* a moment later, when the worker had it open */
    int watch;               /* since then; or 0 */
    MountFacts mount;        /* on which it was found then */
    uint64_t mounted_ns;     /* that mount has been there since this time at least */
    WatchCheck *watch_check; /* in the open slice; or NULL */
    bool refused;            /* it was no ELF file then */
    GQueue waiters;          /* MappedCode *; a job is running for the first */
    bool asked_live;         /* that job has a live thread to go through */
} File;

struct FileNamer {
    const Config *config;
    Workers *workers;
    Processes *processes;
    HeldImages *held_images;
    Watches *watches;
    Mounts *mounts;
    BinaryCopier *copier;
    GHashTable *files;
    GPtrArray *touched;     /* the mapped code that has fresh samples */
    GPtrArray *unconfirmed; /* the files that may have a WatchCheck */
    uint64_t closed_stamp;  /* of the last slice to close */
};

static guint key_hash(gconstpointer key) {
    return (guint)XXH3_64bits(key, sizeof(FileKey));
}

static gboolean key_equal(gconstpointer a, gconstpointer b) {
    return memcmp(a, b, sizeof(FileKey)) == 0;
}

static void file_free(void *data) {
    File *file = data;
    g_ref_string_release(file->key.path);
    watch_check_free(file->watch_check);
    g_free(file);
}

FileNamer *file_namer_new(const Config *config, Workers *workers, Processes *processes,
                          HeldImages *held_images) {
    FileNamer *namer = g_new(FileNamer, 1);
    *namer = (FileNamer){
        .config = config,
        .workers = workers,
        .processes = processes,
        .held_images = held_images,
        .watches = watches_new(),
        .files = g_hash_table_new_full(key_hash, key_equal, NULL, file_free),
        .copier = binary_copier_new(config, workers, processes),
        .touched = g_ptr_array_new_with_free_func((GDestroyNotify)mapped_code_unref),
        .unconfirmed = g_ptr_array_new(),
    };
    namer->mounts = mounts_new(namer->watches);
    workers_share_watches(workers, watches_fd(namer->watches));
    return namer;
}

void file_namer_free(FileNamer *namer) {
    if (!namer)
        return;
    mounts_free(namer->mounts);
    watches_free(namer->watches);
    g_ptr_array_unref(namer->unconfirmed);
    g_hash_table_unref(namer->files);
    binary_copier_free(namer->copier);
    g_ptr_array_unref(namer->touched);
    g_free(namer);
}

void file_namer_keep_again(FileNamer *namer, const ImageId *id) {
    binary_copier_forget(namer->copier, id);
}

/* A time in the future comes from a clock that was set back, or another machine's, and is no sign
 * of a change. */
static bool is_before_mapping(int64_t file_time_ns, const MappedCode *code) {
    return file_time_ns <= mapped_code_wall_ns(code) ||
           file_time_ns > kernel_wall_ns() + (int64_t)NS_PER_SECOND;
}

/* Has the next flush handle the code again, as an ELF file inside the mapped file. */
static void seek_in_archive(FileNamer *namer, MappedCode *code, uint32_t samples) {
    code->check.in_archive = true;
    code->check.state = MAPPED_CODE_UNCHECKED;
    code->check.tried_stamp = 0;
    if (code->check.fresh_samples == 0)
        g_ptr_array_add(namer->touched, mapped_code_ref(code));
    code->check.fresh_samples += MAX(samples, 1);
}

static void accept_code(File *file, MappedCode *code, uint32_t samples) {
    if (!code->check.in_archive && code->mapping.offset > 0 &&
        code->mapping.offset >= file->identity.code_end) {
        seek_in_archive(file->namer, code, samples);
        return;
    }
    code->check.state = MAPPED_CODE_SETTLED;
    code->check.unconfirmed_stamp = 0;
    if (file->refused) {
        if (g_str_has_prefix(code->path, "/memfd:"))
            mapped_code_become(code, LABEL_ANONYMOUS);
        return;
    }
    mapped_code_identify(code, IMAGE_FILE, &file->identity.id, file->namer->held_images);
    code->base = file->identity.base;
    code->has_dwarf = file->identity.has_dwarf;
    code->image_kib = (uint32_t)MIN(file->identity.image_bytes / KIB, UINT32_MAX);
    if (!code->runtime && file->identity.runtime < N_RUNTIME_KINDS)
        code->runtime = file->identity.runtime;
    binary_copier_count(file->namer->copier, code, samples);
}

static void reject_code(MappedCode *code) {
    code->check.state = MAPPED_CODE_UNCHECKED;
    if (code->check.doubted)
        mapped_code_become(code, NULL);
}

/* Retention may remove an image that no mapped code holds, once its lease has run out. */
static bool is_leased(const File *file) {
    return kernel_monotonic_ns() - file->checked_ns <= IMAGE_LEASE_NS / 2;
}

/* Whether the code was mapped after the file's last check, and the file has not changed since. */
static bool is_unchanged_by_watch(const File *file, const MappedCode *code) {
    return file->watch && !code->check.doubted && code->mapping.time_ns > file->checked_ns &&
           is_leased(file) && code->check.wanted_stamp > file->namer->closed_stamp &&
           is_before_mapping(file->identity.stamp.changed_ns, code) &&
           watches_show_unchanged(file->namer->watches, file->watch, file->checked_ns,
                                  code->mapping.time_ns);
}

static void accept_by_watch(File *file, MappedCode *code, uint32_t samples) {
    accept_code(file, code, samples);
    if (code->kind != IMAGE_FILE)
        return;
    FileNamer *namer = file->namer;
    if (!file->watch_check) {
        WatchCheckParts parts = {namer->workers, namer->processes, namer->watches};
        file->watch_check = watch_check_new(&parts, &file->identity, file->watch);
        g_ptr_array_add(namer->unconfirmed, file);
    }
    watch_check_add(file->watch_check, code);
}

void file_namer_close_slice(FileNamer *namer, uint64_t slice_stamp) {
    namer->closed_stamp = slice_stamp;
    for (guint i = 0; i < namer->unconfirmed->len; i++)
        watch_check_confirm(g_steal_pointer(&((File *)namer->unconfirmed->pdata[i])->watch_check));
    g_ptr_array_set_size(namer->unconfirmed, 0);
}

/* Two file systems never have one device at the same time, but two subvolumes do. */
static bool is_on_same_mount(const File *file, const MappedCode *code) {
    return file->mounted_ns <=
           MAX(code->mapping.time_ns, file->mount.has_subvolumes ? 0 : code->use.sampled_ns);
}

/* Returns whether the file's last check is enough to accept or reject the code. */
static bool settle_from_memory(File *file, MappedCode *code, uint32_t samples) {
    bool live = mapped_code_live_thread(file->namer->processes, code) != 0;
    if (code->check.doubted && !live) {
        reject_code(code);
        return true;
    }
    if (is_unchanged_by_watch(file, code)) {
        accept_by_watch(file, code, samples);
        return true;
    }
    if (!file->refused && !is_leased(file))
        return false;
    /* The subvolumes of a btrfs share a device and repeat inode numbers, and so may the layers of
     * an overlay. On such devices a process that can be asked is asked. */
    if (code->check.doubted || code->mapping.time_ns > file->checked_ns ||
        (live && major(code->mapping.device) == 0))
        return false;
    if (file->refused ||
        (is_before_mapping(file->identity.stamp.changed_ns, code) && is_on_same_mount(file, code)))
        accept_code(file, code, samples);
    else if (!live)
        reject_code(code);
    else
        return false;
    return true;
}

static void end_waiting(MappedCode *code) {
    code->check.jobs--;
    mapped_code_unref(code);
}

static void on_identified(const JobResult *result, GBytes *bytes, void *data);

/* Prefers mapped code whose process still runs, since the file may have no path any more. */
static void ask(File *file) {
    GList *chosen = file->waiters.head;
    while (chosen && !mapped_code_live_thread(file->namer->processes, chosen->data))
        chosen = chosen->next;
    file->asked_live = chosen != NULL;
    if (chosen) {
        g_queue_unlink(&file->waiters, chosen);
        g_queue_push_head_link(&file->waiters, chosen);
    }
    const MappedCode *code = g_queue_peek_head(&file->waiters);
    g_autofree Job *job = file_job_new(file->namer->processes, JOB_IDENTIFY, code);
    /* The kernel runs no program that is open for writing. */
    if (!file->identity.is_fresh || mapped_code_is_program(file->namer->processes, code))
        job->file.known = file->identity;
    job->file.mapped.mount_is_new =
        !file->checked_ns || !mounts_is_watched(file->namer->mounts, &file->mount);
    job->file.unwind_data = file->namer->config->stacks != STACKS_NONE;
    workers_submit(file->namer->workers, job, URGENT, on_identified, file);
}

static bool came_through_mapping(const File *file, const JobResult *result,
                                 const MappedCode *code) {
    return !result->file.origin.by_path &&
           mapped_code_is_still_mapped(file->namer->processes, code);
}

/* A file that was reached through its process is the one that runs, so it is enough that its
 * content has not been modified. Deleting it, as upgrades do, moves only its ctime. Otherwise
 * the ctime must be old too, since a copy may have overwritten the file and set its mtime back. */
static void settle_asked(File *file, const JobResult *result, MappedCode *code) {
    const FileStamp *stamp = &file->identity.stamp;
    bool through_process = !result->file.origin.by_path;
    bool same_mapping = came_through_mapping(file, result, code);
    bool unchanged = is_before_mapping(stamp->changed_ns, code) ||
                     (same_mapping && is_before_mapping(stamp->modified_ns, code));
    if (result->outcome != JOB_FAILED && unchanged && is_on_same_mount(file, code) &&
        (through_process || !code->check.doubted))
        accept_code(file, code, code->check.waiting_samples);
    else
        reject_code(code);
}

/* `has_no_path` says that the file cannot be reached by its path. */
static void settle_waiters(File *file, bool has_no_path) {
    unsigned n_passed = 0;
    for (GList *link = file->waiters.head, *next; link && n_passed < WAITERS_PASSED_MAX;
         link = next) {
        next = link->next;
        MappedCode *code = link->data;
        if (has_no_path && !mapped_code_live_thread(file->namer->processes, code)) {
            reject_code(code);
        } else if (!settle_from_memory(file, code, code->check.waiting_samples)) {
            n_passed++;
            continue;
        }
        end_waiting(code);
        g_queue_delete_link(&file->waiters, link);
    }
}

/* False if the check relied on a stamp that may be from another mount, and must be repeated. */
static bool take_check(File *file, const JobResult *result) {
    const MappedCode *asked = g_queue_peek_head(&file->waiters);
    file->mount = result->file.origin.mount;
    if (came_through_mapping(file, result, asked))
        file->mount.since_ns = MIN(file->mount.since_ns, asked->mapping.time_ns);
    file->mounted_ns =
        mounts_note(file->namer->mounts, &file->mount, result->file.watch, result->file.opened_ns);
    if (result->file.by_stamp && file->mounted_ns > file->opened_ns) {
        file->identity = (FileIdentity){0};
        file->checked_ns = file->watch = 0;
        return false;
    }
    FileIdentity before = file->identity;
    file->refused = result->outcome == JOB_REFUSED;
    file->identity = file->refused ? (FileIdentity){0} : result->file.identity;
    file->checked_ns = result->file.checked_ns;
    int watch = !file->refused && result->file.shows_changes ? result->file.watch : 0;
    if (file->watch_check && watch != file->watch) {
        g_ptr_array_remove_fast(file->namer->unconfirmed, file);
        watch_check_confirm(g_steal_pointer(&file->watch_check));
    }
    file->watch = watch;
    /* New content with the same stamp was written through a mapping, at an unknown time. */
    if (file->mounted_ns <= file->opened_ns && !image_id_equal(&before.id, &file->identity.id) &&
        memcmp(&before.stamp, &file->identity.stamp, sizeof before.stamp) == 0)
        file->identity.stamp.changed_ns = kernel_wall_ns();
    file->opened_ns = result->file.opened_ns;
    return true;
}

static void on_identified(const JobResult *result, GBytes *bytes, void *data) {
    (void)bytes;
    File *file = data;
    watches_note(file->namer->watches, result->file.watch);
    if (result->outcome != JOB_FAILED && !take_check(file, result)) {
        ask(file);
        return;
    }
    if (result->outcome == JOB_DONE && result->file.is_new)
        binary_copier_forget(file->namer->copier, &file->identity.id);
    MappedCode *asked = g_queue_pop_head(&file->waiters);
    settle_asked(file, result, asked);
    end_waiting(asked);
    settle_waiters(file, result->outcome == JOB_FAILED && !file->asked_live);
    if (file->waiters.length > 0)
        ask(file);
}

static gboolean is_unused(void *key, void *file, void *data) {
    (void)key, (void)data;
    return ((File *)file)->waiters.length == 0 && !((File *)file)->watch_check;
}

void file_namer_forget(FileNamer *namer) {
    g_hash_table_foreach_remove(namer->files, is_unused, NULL);
}

static File *file_of(FileNamer *namer, const MappedCode *code) {
    FileKey key = {code->mapping.device, code->mapping.inode, code->mapping.mount_namespace,
                   code->check.in_archive ? code->mapping.offset : 0, code->path};
    File *file = g_hash_table_lookup(namer->files, &key);
    if (file)
        return file;
    if (g_hash_table_size(namer->files) >= KNOWN_FILES_MAX)
        file_namer_forget(namer);
    file = g_new(File, 1);
    *file = (File){.key = key, .namer = namer};
    g_ref_string_acquire(key.path);
    g_hash_table_insert(namer->files, &file->key, file);
    return file;
}

static void note(FileNamer *namer, MappedCode *code, uint32_t samples) {
    bool may_check = code->check.tried_stamp < code->check.wanted_stamp;
    code->check.tried_stamp = code->check.wanted_stamp;
    if (code->check.state == MAPPED_CODE_SETTLED) {
        binary_copier_count(namer->copier, code, samples);
        return;
    }
    if (code->check.state == MAPPED_CODE_CHECKING) {
        code->check.waiting_samples += samples;
        return;
    }
    File *file = file_of(namer, code);
    if (!may_check || settle_from_memory(file, code, samples))
        return;

    code->check.waiting_samples = samples;
    code->check.state = MAPPED_CODE_CHECKING;
    code->check.jobs++;
    g_queue_push_tail(&file->waiters, mapped_code_ref(code));
    if (file->waiters.length == 1)
        ask(file);
}

void file_namer_touch(FileNamer *namer, MappedCode *code, pid_t pid, uint64_t slice_stamp) {
    code->use.pid = pid;
    code->check.wanted_stamp = MAX(code->check.wanted_stamp, slice_stamp);
    if (code->check.fresh_samples++ > 0)
        return;
    g_ptr_array_add(namer->touched, mapped_code_ref(code));
    /* Identify it now if no worker is needed, so that the sample's stack does not have to wait. */
    File *file = code->check.state == MAPPED_CODE_UNCHECKED ? file_of(namer, code) : NULL;
    if (file && is_unchanged_by_watch(file, code))
        accept_by_watch(file, code, 0);
}

void file_namer_flush(FileNamer *namer) {
    for (guint i = 0; i < namer->touched->len; i++) {
        MappedCode *code = namer->touched->pdata[i];
        uint32_t samples = code->check.fresh_samples - code->check.fresh_waits;
        code->check.fresh_samples = code->check.fresh_waits = 0;
        note(namer, code, samples);
    }
    g_ptr_array_set_size(namer->touched, 0);
}
