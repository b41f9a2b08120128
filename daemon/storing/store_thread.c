#include "daemon/storing/store_thread.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "daemon/log/log.h"
#include "daemon/storing/age_clock.h"
#include "kernel-interface/kernel.h"
#include "lib/base/files.h"
#include "lib/retention/sweep.h"
#include "lib/store/images.h"
#include "lib/store/marks.h"

#define UNSAVED_INDEXES_MAX 64

typedef struct {
    StoreThreadRequest request;
    uint64_t after; /* the number of slices that had been appended */
    StoreThreadDone *done;
    void *data;
    GError *error;
} Call;

typedef struct {
    SymbolIndex *index;
    uid_t user;
} Unsaved;

struct StoreThread {
    int store_fd, done_fd;
    char *store_path;
    sd_event_source *done_source;
    StoreRepair *repair;
    HeldImages *held_images;
    RepairHandlers handlers;
    GThread *thread;

    GMutex lock;
    GCond changed;
    GQueue backlog; /* JournalRecord * */
    GQueue calls, finished;
    GHashTable *indexes; /* Unsaved, by image */
    uint64_t backlog_bytes, n_appended, n_taken;
    uint64_t unrecorded_lost; /* of dropped slices, for the next that is written */
    bool has_news, ending;
    StoreThreadStatus status;

    /* The thread's own. */
    StoreThreadSettings settings;
    StoreWriter *writer;
    Retention *retention;
    AgeClock clock;
    int64_t applied_us;     /* when retention last was, by the monotonic clock */
    int64_t epoch_start_ns; /* that of the journal's first slice */
};

/* With the lock held. The newest always stays. */
static void trim_backlog(StoreThread *self) {
    while (self->backlog_bytes > STORE_THREAD_BACKLOG_MAX_BYTES && self->backlog.length > 1) {
        g_autoptr(JournalRecord) record = g_queue_pop_head(&self->backlog);
        self->backlog_bytes -= journal_record_memory_bytes(record);
        self->n_taken++;
        uint64_t samples = journal_record_samples(record);
        self->status.lost += samples;
        self->unrecorded_lost += samples + manifest_slice(record->manifest, 0)->lost;
    }
}

/* Logs a failure when it begins, and its end. */
static void set_problem(StoreThread *self, const GError *error) {
    g_mutex_lock(&self->lock);
    g_autofree char *before = self->status.problem;
    self->status.problem = error ? g_strdup(error->message) : NULL;
    g_mutex_unlock(&self->lock);
    if (error && !before)
        log_line(LOG_ERR, "%s; sampling goes on, and writing is tried again", error->message);
    else if (!error && before)
        log_line(LOG_NOTICE, "the store can be written again");
}

/* Held images come first: by the time that one is released, its slice is in the backlog. */
static void list_images_in_use(GHashTable *ids, void *data) {
    StoreThread *self = data;
    held_images_list(self->held_images, ids);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
    for (const GList *link = self->backlog.head; link; link = link->next)
        image_set_add_record(ids, link->data);
}

static void publish_status(StoreThread *self) {
    g_autoptr(GPtrArray) warnings = retention_take_warnings(self->retention);
    for (guint i = 0; i < warnings->len; i++)
        log_line(LOG_WARNING, "%s", (char *)warnings->pdata[i]);
    RetentionStatus status = retention_status(self->retention);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
    self->status.store = status;
}

static void after_retention(StoreThread *self) {
    self->applied_us = kernel_timer_us();
    malloc_trim(0);
}

/* Data ages also while nothing is sealed. */
static int64_t retention_due_us(const StoreThread *self) {
    const RetentionLimits *limits = &self->settings.limits;
    uint64_t interval_ns = MIN(limits->fold_age_ns, limits->max_age_ns) / 8;
    return self->applied_us +
           (int64_t)(CLAMP(interval_ns, NS_PER_SECOND, 2 * NS_PER_HOUR) / NS_PER_US);
}

/* Epochs end on multiples of `rotate`, as slices do on multiples of `slice`. */
static bool epoch_is_due(const StoreThread *self, int64_t end_ns) {
    int64_t rotate_ns = (int64_t)self->settings.rotate_ns;
    return end_ns / rotate_ns != self->epoch_start_ns / rotate_ns ||
           store_writer_journal_bytes(self->writer) >= self->settings.rotate_bytes;
}

/* Under systemd, only the folder that the store had at the start is writable. The daemon's last
 * seal fails too, so it exits with a failure, and systemd makes the folder and starts it again. */
static bool needs_restart(const StoreThread *self) {
    g_autofree char *whole = g_canonicalize_filename(self->store_path, NULL);
    g_autofree char *parent = g_path_get_dirname(whole);
    struct statvfs system;
    return g_getenv("NOTIFY_SOCKET") && !fd_is_at(self->store_fd, AT_FDCWD, whole) &&
           statvfs(parent, &system) == 0 && (system.f_flag & ST_RDONLY);
}

/* Returns whether writing may be tried, which is so after some errors too. */
static bool repair_store(StoreThread *self, GError **error) {
    Retention *retention = self->retention;
    bool is_outdated;
    if (!store_repair_run(self->repair, self->writer, retention_history(retention), &is_outdated,
                          error)) {
        if (needs_restart(self))
            kill(getpid(), SIGTERM);
        return error_is(*error, ERROR_DENIED);
    }
    /* They may have come while the store was another's. */
    retention_set_limits(retention, &self->settings.limits, age_clock_read(&self->clock));
    if (is_outdated) {
        g_autoptr(GHashTable) in_use = image_set_new();
        list_images_in_use(in_use, self);
        missing_files_mark_lost(self->store_fd, in_use);
        retention_apply(retention, age_clock_read(&self->clock));
    }
    return true;
}

/* A failure to seal is reported in `*sealing`, and does not hold up the journal. With no `sealing`,
 * nothing is sealed. */
static bool append(StoreThread *self, JournalRecord *record, GError **sealing, GError **error) {
    const Slice *slice = manifest_slice(record->manifest, 0);
    if (store_writer_journal_bytes(self->writer) == 0)
        self->epoch_start_ns = slice->start_ns;
    if (!sealing)
        return retention_append_if_room(self->retention, record, error);
    if (!retention_append(self->retention, record, age_clock_read(&self->clock), error))
        return false;
    if (!*sealing && epoch_is_due(self, slice->start_ns + (int64_t)slice->duration_ns)) {
        retention_seal(self->retention, age_clock_read(&self->clock), sealing);
        after_retention(self);
    }
    return true;
}

/* Writes the slices up to the `until`th. */
static bool write_backlog(StoreThread *self, uint64_t until, GError **sealing, GError **error) {
    bool written = true;
    g_mutex_lock(&self->lock);
    while (written && self->n_taken < until) {
        JournalRecord *record = g_queue_pop_head(&self->backlog);
        uint64_t bytes = journal_record_memory_bytes(record);
        store_writer_count_lost(self->writer, self->unrecorded_lost);
        self->unrecorded_lost = 0;
        self->backlog_bytes -= bytes;
        self->n_taken++;
        g_mutex_unlock(&self->lock);

        written = append(self, record, sealing, error);
        if (written) {
            store_repair_check_slice(self->repair, record->manifest);
            if (record->waits)
                store_repair_check_slice(self->repair, record->waits->manifest);
            journal_record_free(record);
        }

        g_mutex_lock(&self->lock);
        if (!written) {
            g_queue_push_head(&self->backlog, record);
            self->backlog_bytes += bytes;
            self->n_taken--;
        }
    }
    g_mutex_unlock(&self->lock);
    return written;
}

static void unsaved_free(void *unsaved) {
    symbol_index_free(((Unsaved *)unsaved)->index);
    g_free(unsaved);
}

static GHashTable *indexes_new(void) {
    return g_hash_table_new_full(image_id_hash, image_id_equal, g_free, unsaved_free);
}

/* One that cannot be saved is kept for the next time, unless a newer has come or too many wait. */
static void save_indexes(StoreThread *self, GError **error) {
    g_mutex_lock(&self->lock);
    g_autoptr(GHashTable) indexes = self->indexes;
    self->indexes = indexes_new();
    g_mutex_unlock(&self->lock);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, indexes);
    for (void *id, *value; g_hash_table_iter_next(&iterator, &id, &value);) {
        Unsaved *unsaved = value;
        if (unsaved->user != 0)
            mark_user(self->store_fd, id, unsaved->user);
        g_autoptr(GError) problem = NULL;
        if (store_index_save(self->store_fd, id, unsaved->index, &problem))
            continue;
        /* What the cap refuses has a notice of its own, and is asked for again when it is due. */
        if (error_is(problem, ERROR_OVER_QUOTA) || error_is(problem, ERROR_TOO_MANY))
            continue;
        if (!*error)
            *error = g_steal_pointer(&problem);
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
        if (!g_hash_table_contains(self->indexes, id) &&
            g_hash_table_size(self->indexes) < UNSAVED_INDEXES_MAX) {
            g_hash_table_iter_steal(&iterator);
            g_hash_table_insert(self->indexes, id, unsaved);
        }
    }
}

/* With the lock held. */
static void finish(StoreThread *self, Call *call) {
    g_queue_push_tail(&self->finished, call);
    eventfd_write(self->done_fd, 1);
}

/* While thinning runs, slices are still written and synced. Whatever fails, and any other call,
 * waits for it to end. */
static void serve_during_fold(void *data) {
    StoreThread *self = data;
    for (;;) {
        g_mutex_lock(&self->lock);
        Call *call = g_queue_peek_head(&self->calls);
        uint64_t until = call ? call->after : self->n_appended;
        g_mutex_unlock(&self->lock);
        g_autoptr(GError) error = NULL;
        save_indexes(self, &error);
        if (!write_backlog(self, until, NULL, NULL) || !call ||
            call->request.action != STORE_THREAD_SYNC || !store_writer_sync(self->writer, NULL))
            return;
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
        finish(self, g_queue_pop_head(&self->calls));
    }
}

static bool apply_request(StoreThread *self, const StoreThreadRequest *request, GError **error) {
    Retention *retention = self->retention;
    int64_t now_ns = age_clock_read(&self->clock);
    switch (request->action) {
    case STORE_THREAD_SAVE:
        return retention_save(retention, request->name, request->range, now_ns, error);
    case STORE_THREAD_FORGET:
        return retention_forget(retention, request->name, now_ns, error);
    case STORE_THREAD_RESET:
        return retention_reset(retention, now_ns, error);
    default:
        self->settings = request->settings;
        store_repair_ask_again(self->repair);
        retention_set_limits(retention, &request->settings.limits, now_ns);
        return true;
    }
}

static void serve(StoreThread *self, Call *call, uint64_t until) {
    g_autoptr(GError) repairing = NULL;
    if (!repair_store(self, &repairing)) {
        self->applied_us = kernel_timer_us();
        set_problem(self, repairing);
        if (call && call->request.action == STORE_THREAD_CONFIGURE)
            self->settings = call->request.settings;
        if (call)
            call->error = g_steal_pointer(&repairing);
        return;
    }
    g_autoptr(GError) sealing = NULL;
    g_autoptr(GError) error = NULL;
    g_autoptr(GError) naming = NULL;
    save_indexes(self, &naming);
    bool written = write_backlog(self, until, &sealing, &error);
    if (call && call->request.action == STORE_THREAD_SYNC) {
        if (written)
            store_writer_sync(self->writer, &error);
    } else if (call && call->request.action == STORE_THREAD_SEAL) {
        g_clear_error(&sealing);
        /* The journal is as good as an epoch to readers, so make it durable if sealing fails. */
        if (written && !retention_seal(self->retention, age_clock_read(&self->clock), &error))
            store_writer_sync(self->writer, NULL);
        after_retention(self);
    } else if (call) {
        /* These may free space for unwritten slices. If one is refused, the store is not at
         * fault. */
        apply_request(self, &call->request, &call->error);
        after_retention(self);
    } else if (kernel_timer_us() >= retention_due_us(self)) {
        retention_apply(self->retention, age_clock_read(&self->clock));
        after_retention(self);
    }
    store_repair_finish_checks(self->repair);
    publish_status(self);
    set_problem(self, repairing ?: error ?: sealing ?: naming);
    if (call && call->request.action <= STORE_THREAD_SEAL)
        call->error = repairing ? g_steal_pointer(&repairing) : g_steal_pointer(&error);
}

static void *run(void *data) {
    StoreThread *self = data;
    g_mutex_lock(&self->lock);
    while (self->has_news || self->calls.length > 0 || !self->ending) {
        if (!self->has_news && self->calls.length == 0 &&
            g_cond_wait_until(&self->changed, &self->lock, retention_due_us(self)))
            continue;
        Call *call = g_queue_pop_head(&self->calls);
        uint64_t until = call ? call->after : self->n_appended;
        self->has_news = until < self->n_appended;
        g_mutex_unlock(&self->lock);
        serve(self, call, until);
        g_mutex_lock(&self->lock);
        if (call)
            finish(self, call);
    }
    g_mutex_unlock(&self->lock);
    return NULL;
}

static void tell_finished(StoreThread *self) {
    g_mutex_lock(&self->lock);
    GQueue finished = self->finished;
    g_queue_init(&self->finished);
    g_mutex_unlock(&self->lock);
    store_repair_tell(self->repair, &self->handlers);
    for (Call *call; (call = g_queue_pop_head(&finished));) {
        if (call->done)
            call->done(call->error, call->data);
        g_clear_error(&call->error);
        g_free(call);
    }
}

static int on_done(sd_event_source *event_source, int fd, uint32_t events, void *data) {
    (void)event_source, (void)events;
    eventfd_read(fd, &(eventfd_t){0});
    tell_finished(data);
    return 0;
}

StoreThreadSettings store_thread_settings(const Config *config) {
    return (StoreThreadSettings){config->rotate_ns,
                                 config->rotate_bytes,
                                 {config->fold_age_ns, config->max_age_ns, config->max_bytes}};
}

StoreThread *store_thread_new(sd_event *loop, const Config *config, int store_fd,
                              StoreWriter *writer, HeldImages *held_images) {
    StoreThread *self = g_new(StoreThread, 1);
    *self = (StoreThread){
        .settings = store_thread_settings(config),
        .store_fd = store_fd,
        .store_path = g_strdup(config->store),
        .done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .writer = writer,
        .held_images = held_images,
        .indexes = indexes_new(),
    };
    if (sd_event_add_io(loop, &self->done_source, self->done_fd, EPOLLIN, on_done, self) < 0)
        g_error("cannot add to the event loop");
    self->repair = store_repair_new(store_fd, config->stacks == STACKS_UNWIND, self->done_fd);
    g_mutex_init(&self->lock);
    g_cond_init(&self->changed);
    self->retention = retention_new(store_fd, config->store, writer, &self->settings.limits,
                                    list_images_in_use, self);
    retention_set_pause(self->retention, serve_during_fold);
    publish_status(self);
    self->clock.now_ns = self->status.store.last_ns;
    store_thread_request(self, (StoreThreadRequest){.action = STORE_THREAD_SEAL}, NULL, NULL);
    self->thread = g_thread_new("everprofd-store", run, self);
    return self;
}

void store_thread_set_handlers(StoreThread *self, RepairHandlers handlers) {
    self->handlers = handlers;
}

void store_thread_free(StoreThread *self) {
    if (!self)
        return;
    g_mutex_lock(&self->lock);
    self->ending = true;
    g_cond_signal(&self->changed);
    g_mutex_unlock(&self->lock);
    g_thread_join(self->thread);
    self->handlers = (RepairHandlers){0};
    tell_finished(self);

    store_repair_free(self->repair);
    retention_free(self->retention);
    store_writer_free(self->writer);
    g_queue_clear_full(&self->backlog, (GDestroyNotify)journal_record_free);
    g_hash_table_unref(self->indexes);
    sd_event_source_disable_unref(self->done_source);
    fd_clear(&self->done_fd);
    g_mutex_clear(&self->lock);
    g_cond_clear(&self->changed);
    g_free(self->status.problem);
    g_free(self->store_path);
    g_free(self);
}

void store_thread_append(StoreThread *self, JournalRecord *record) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
    g_queue_push_tail(&self->backlog, record);
    self->backlog_bytes += journal_record_memory_bytes(record);
    self->n_appended++;
    trim_backlog(self);
    self->has_news = true;
    g_cond_signal(&self->changed);
}

void store_thread_save_index(StoreThread *self, const ImageId *id, SymbolIndex *index, uid_t user) {
    Unsaved unsaved = {index, user};
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
    g_hash_table_insert(self->indexes, g_memdup2(id, sizeof *id),
                        g_memdup2(&unsaved, sizeof unsaved));
}

void store_thread_request(StoreThread *self, StoreThreadRequest request, StoreThreadDone *done,
                          void *data) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
    Call *call = g_new(Call, 1);
    *call = (Call){request, self->n_appended, done, data, NULL};
    g_queue_push_tail(&self->calls, call);
    g_cond_signal(&self->changed);
}

StoreThreadStatus store_thread_status(StoreThread *self) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
    StoreThreadStatus status = self->status;
    status.repairs = store_repair_status(self->repair);
    status.lost += status.repairs.removed;
    status.problem = g_strdup(status.problem);
    return status;
}
