#include "daemon/storing/store_thread.h"

#include <malloc.h>
#include <sys/eventfd.h>

#include "daemon/log/log.h"
#include "daemon/storing/age_clock.h"
#include "daemon/tracking/mapped_code.h"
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
    sd_event_source *done_source;
    StoreRepair *repair;
    MenderHandlers handlers;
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
static void trim_backlog(StoreThread *store_thread) {
    while (store_thread->backlog_bytes > STORE_THREAD_BACKLOG_MAX_BYTES &&
           store_thread->backlog.length > 1) {
        g_autoptr(JournalRecord) record = g_queue_pop_head(&store_thread->backlog);
        store_thread->backlog_bytes -= journal_record_memory_bytes(record);
        store_thread->n_taken++;
        uint64_t samples = journal_record_samples(record);
        store_thread->status.lost += samples;
        store_thread->unrecorded_lost += samples + manifest_slice(record->manifest, 0)->lost;
    }
}

/* Logs a failure when it begins, and its end. */
static void set_problem(StoreThread *store_thread, const GError *error) {
    g_mutex_lock(&store_thread->lock);
    g_autofree char *before = store_thread->status.problem;
    store_thread->status.problem = error ? g_strdup(error->message) : NULL;
    g_mutex_unlock(&store_thread->lock);
    if (error && !before)
        log_line(LOG_ERR, "%s; sampling goes on, and writing is tried again", error->message);
    else if (!error && before)
        log_line(LOG_NOTICE, "the store can be written again");
}

/* Sources first: one that lets go of an image has by then put its slice in the backlog. */
static void list_images_in_use(GHashTable *ids, void *data) {
    StoreThread *store_thread = data;
    mapped_code_list_images(ids);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store_thread->lock);
    for (const GList *link = store_thread->backlog.head; link; link = link->next)
        image_set_add_manifest(ids, ((const JournalRecord *)link->data)->manifest);
}

static void publish_status(StoreThread *store_thread) {
    g_autoptr(GPtrArray) warnings = retention_take_warnings(store_thread->retention);
    for (guint i = 0; i < warnings->len; i++)
        log_line(LOG_WARNING, "%s", (char *)warnings->pdata[i]);
    RetentionStatus status = retention_status(store_thread->retention);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store_thread->lock);
    store_thread->status.store = status;
}

static void after_retention(StoreThread *store_thread) {
    store_thread->applied_us = g_get_monotonic_time();
    malloc_trim(0);
}

/* Data ages also while nothing is sealed. */
static int64_t retention_due_us(const StoreThread *store_thread) {
    const RetentionLimits *limits = &store_thread->settings.limits;
    uint64_t interval_ns = MIN(limits->fold_age_ns, limits->max_age_ns) / 8;
    return store_thread->applied_us +
           (int64_t)(CLAMP(interval_ns, NS_PER_SECOND, 2 * NS_PER_HOUR) / NS_PER_US);
}

/* Epochs end on multiples of `rotate`, as slices do on multiples of `slice`. */
static bool epoch_is_due(const StoreThread *store_thread, int64_t end_ns) {
    int64_t rotate_ns = (int64_t)store_thread->settings.rotate_ns;
    return end_ns / rotate_ns != store_thread->epoch_start_ns / rotate_ns ||
           store_writer_journal_bytes(store_thread->writer) >= store_thread->settings.rotate_bytes;
}

/* Returns whether writing may be tried, which it may after some errors too. */
static bool mend(StoreThread *store_thread, GError **error) {
    Retention *retention = store_thread->retention;
    bool is_outdated;
    if (!store_repair_mend(store_thread->repair, store_thread->writer, retention_history(retention),
                           &is_outdated, error))
        return error_is(*error, ERROR_DENIED);
    /* They may have come while the store was another's. */
    retention_set_limits(retention, &store_thread->settings.limits,
                         age_clock_read(&store_thread->clock));
    if (is_outdated)
        retention_apply(retention, age_clock_read(&store_thread->clock));
    return true;
}

/* A failure to seal is reported in `*sealing`, and does not hold up the journal. With no `sealing`,
 * nothing is sealed. */
static bool append(StoreThread *store_thread, JournalRecord *record, GError **sealing,
                   GError **error) {
    const Slice *slice = manifest_slice(record->manifest, 0);
    if (store_writer_journal_bytes(store_thread->writer) == 0)
        store_thread->epoch_start_ns = slice->start_ns;
    if (!sealing)
        return retention_append_if_room(store_thread->retention, record, error);
    if (!retention_append(store_thread->retention, record, age_clock_read(&store_thread->clock),
                          error))
        return false;
    if (!*sealing && epoch_is_due(store_thread, slice->start_ns + (int64_t)slice->duration_ns)) {
        retention_seal(store_thread->retention, age_clock_read(&store_thread->clock), sealing);
        after_retention(store_thread);
    }
    return true;
}

/* Writes the slices up to the `until`th. */
static bool write_backlog(StoreThread *store_thread, uint64_t until, GError **sealing,
                          GError **error) {
    bool written = true;
    g_mutex_lock(&store_thread->lock);
    while (written && store_thread->n_taken < until) {
        JournalRecord *record = g_queue_pop_head(&store_thread->backlog);
        uint64_t bytes = journal_record_memory_bytes(record);
        store_writer_count_lost(store_thread->writer, store_thread->unrecorded_lost);
        store_thread->unrecorded_lost = 0;
        store_thread->backlog_bytes -= bytes;
        store_thread->n_taken++;
        g_mutex_unlock(&store_thread->lock);

        written = append(store_thread, record, sealing, error);
        if (written) {
            store_repair_check_slice(store_thread->repair, record->manifest);
            journal_record_free(record);
        }

        g_mutex_lock(&store_thread->lock);
        if (!written) {
            g_queue_push_head(&store_thread->backlog, record);
            store_thread->backlog_bytes += bytes;
            store_thread->n_taken--;
        }
    }
    g_mutex_unlock(&store_thread->lock);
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
static void save_indexes(StoreThread *store_thread, GError **error) {
    g_mutex_lock(&store_thread->lock);
    g_autoptr(GHashTable) indexes = store_thread->indexes;
    store_thread->indexes = indexes_new();
    g_mutex_unlock(&store_thread->lock);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, indexes);
    for (void *id, *value; g_hash_table_iter_next(&iterator, &id, &value);) {
        Unsaved *unsaved = value;
        if (unsaved->user != 0)
            mark_user(store_thread->store_fd, id, unsaved->user);
        g_autoptr(GError) problem = NULL;
        if (store_index_save(store_thread->store_fd, id, unsaved->index, &problem))
            continue;
        /* What the cap refuses has a notice of its own, and is asked for again when it is due. */
        if (error_is(problem, ERROR_OVER_QUOTA) || error_is(problem, ERROR_TOO_MANY))
            continue;
        if (!*error)
            *error = g_steal_pointer(&problem);
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store_thread->lock);
        if (!g_hash_table_contains(store_thread->indexes, id) &&
            g_hash_table_size(store_thread->indexes) < UNSAVED_INDEXES_MAX) {
            g_hash_table_iter_steal(&iterator);
            g_hash_table_insert(store_thread->indexes, id, unsaved);
        }
    }
}

/* With the lock held. */
static void finish(StoreThread *store_thread, Call *call) {
    g_queue_push_tail(&store_thread->finished, call);
    eventfd_write(store_thread->done_fd, 1);
}

/* While a fold runs, slices are still written and synced. Whatever fails, and any other call, waits
 * for the fold to end. */
static void serve_during_fold(void *data) {
    StoreThread *store_thread = data;
    for (;;) {
        g_mutex_lock(&store_thread->lock);
        Call *call = g_queue_peek_head(&store_thread->calls);
        uint64_t until = call ? call->after : store_thread->n_appended;
        g_mutex_unlock(&store_thread->lock);
        g_autoptr(GError) error = NULL;
        save_indexes(store_thread, &error);
        if (!write_backlog(store_thread, until, NULL, NULL) || !call ||
            call->request.action != STORE_THREAD_SYNC ||
            !store_writer_sync(store_thread->writer, NULL))
            return;
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store_thread->lock);
        finish(store_thread, g_queue_pop_head(&store_thread->calls));
    }
}

static bool tend(StoreThread *store_thread, const StoreThreadRequest *request, GError **error) {
    Retention *retention = store_thread->retention;
    int64_t now_ns = age_clock_read(&store_thread->clock);
    switch (request->action) {
    case STORE_THREAD_SAVE:
        return retention_save(retention, request->name, request->range, now_ns, error);
    case STORE_THREAD_FORGET:
        return retention_forget(retention, request->name, now_ns, error);
    case STORE_THREAD_RESET:
        return retention_reset(retention, now_ns, error);
    default:
        store_thread->settings = request->settings;
        store_repair_ask_again(store_thread->repair);
        retention_set_limits(retention, &request->settings.limits, now_ns);
        return true;
    }
}

static void serve(StoreThread *store_thread, Call *call, uint64_t until) {
    g_autoptr(GError) mending = NULL;
    if (!mend(store_thread, &mending)) {
        store_thread->applied_us = g_get_monotonic_time();
        set_problem(store_thread, mending);
        if (call && call->request.action == STORE_THREAD_CONFIGURE)
            store_thread->settings = call->request.settings;
        if (call)
            call->error = g_steal_pointer(&mending);
        return;
    }
    g_autoptr(GError) sealing = NULL;
    g_autoptr(GError) error = NULL;
    g_autoptr(GError) naming = NULL;
    save_indexes(store_thread, &naming);
    bool written = write_backlog(store_thread, until, &sealing, &error);
    if (call && call->request.action == STORE_THREAD_SYNC) {
        if (written)
            store_writer_sync(store_thread->writer, &error);
    } else if (call && call->request.action == STORE_THREAD_SEAL) {
        g_clear_error(&sealing);
        /* The journal is as good as an epoch to readers, so make it durable if sealing fails. */
        if (written &&
            !retention_seal(store_thread->retention, age_clock_read(&store_thread->clock), &error))
            store_writer_sync(store_thread->writer, NULL);
        after_retention(store_thread);
    } else if (call) {
        /* These can make room for what is not written, and a refusal is no fault of the store. */
        tend(store_thread, &call->request, &call->error);
        after_retention(store_thread);
    } else if (g_get_monotonic_time() >= retention_due_us(store_thread)) {
        retention_apply(store_thread->retention, age_clock_read(&store_thread->clock));
        after_retention(store_thread);
    }
    store_repair_finish_checks(store_thread->repair);
    publish_status(store_thread);
    set_problem(store_thread, mending ?: error ?: sealing ?: naming);
    if (call && call->request.action <= STORE_THREAD_SEAL)
        call->error = mending ? g_steal_pointer(&mending) : g_steal_pointer(&error);
}

static void *run(void *data) {
    StoreThread *store_thread = data;
    g_mutex_lock(&store_thread->lock);
    while (store_thread->has_news || store_thread->calls.length > 0 || !store_thread->ending) {
        if (!store_thread->has_news && store_thread->calls.length == 0 &&
            g_cond_wait_until(&store_thread->changed, &store_thread->lock,
                              retention_due_us(store_thread)))
            continue;
        Call *call = g_queue_pop_head(&store_thread->calls);
        uint64_t until = call ? call->after : store_thread->n_appended;
        store_thread->has_news = until < store_thread->n_appended;
        g_mutex_unlock(&store_thread->lock);
        serve(store_thread, call, until);
        g_mutex_lock(&store_thread->lock);
        if (call)
            finish(store_thread, call);
    }
    g_mutex_unlock(&store_thread->lock);
    return NULL;
}

static void tell_finished(StoreThread *store_thread) {
    g_mutex_lock(&store_thread->lock);
    GQueue finished = store_thread->finished;
    g_queue_init(&store_thread->finished);
    g_mutex_unlock(&store_thread->lock);
    store_repair_tell(store_thread->repair, &store_thread->handlers);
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
                              StoreWriter *writer) {
    StoreThread *store_thread = g_new(StoreThread, 1);
    *store_thread = (StoreThread){
        .settings = store_thread_settings(config),
        .store_fd = store_fd,
        .done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .writer = writer,
        .indexes = indexes_new(),
    };
    if (sd_event_add_io(loop, &store_thread->done_source, store_thread->done_fd, EPOLLIN, on_done,
                        store_thread) < 0)
        g_error("cannot add to the event loop");
    store_thread->repair =
        store_repair_new(store_fd, config->stacks == STACKS_UNWIND, store_thread->done_fd);
    g_mutex_init(&store_thread->lock);
    g_cond_init(&store_thread->changed);
    store_thread->retention =
        retention_new(store_fd, config->store, writer, &store_thread->settings.limits,
                      list_images_in_use, store_thread);
    retention_set_pause(store_thread->retention, serve_during_fold);
    publish_status(store_thread);
    store_thread->clock.now_ns = store_thread->status.store.last_ns;
    store_thread_request(store_thread, (StoreThreadRequest){.action = STORE_THREAD_SEAL}, NULL,
                         NULL);
    store_thread->thread = g_thread_new("everprofd-store", run, store_thread);
    return store_thread;
}

void store_thread_set_handlers(StoreThread *store_thread, MenderHandlers handlers) {
    store_thread->handlers = handlers;
}

void store_thread_free(StoreThread *store_thread) {
    if (!store_thread)
        return;
    g_mutex_lock(&store_thread->lock);
    store_thread->ending = true;
    g_cond_signal(&store_thread->changed);
    g_mutex_unlock(&store_thread->lock);
    g_thread_join(store_thread->thread);
    store_thread->handlers = (MenderHandlers){0};
    tell_finished(store_thread);

    store_repair_free(store_thread->repair);
    retention_free(store_thread->retention);
    store_writer_free(store_thread->writer);
    g_queue_clear_full(&store_thread->backlog, (GDestroyNotify)journal_record_free);
    g_hash_table_unref(store_thread->indexes);
    sd_event_source_disable_unref(store_thread->done_source);
    fd_clear(&store_thread->done_fd);
    g_mutex_clear(&store_thread->lock);
    g_cond_clear(&store_thread->changed);
    g_free(store_thread->status.problem);
    g_free(store_thread);
}

void store_thread_append(StoreThread *store_thread, JournalRecord *record) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store_thread->lock);
    g_queue_push_tail(&store_thread->backlog, record);
    store_thread->backlog_bytes += journal_record_memory_bytes(record);
    store_thread->n_appended++;
    trim_backlog(store_thread);
    store_thread->has_news = true;
    g_cond_signal(&store_thread->changed);
}

void store_thread_save_index(StoreThread *store_thread, const ImageId *id, SymbolIndex *index,
                             uid_t user) {
    Unsaved unsaved = {index, user};
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store_thread->lock);
    g_hash_table_insert(store_thread->indexes, g_memdup2(id, sizeof *id),
                        g_memdup2(&unsaved, sizeof unsaved));
}

void store_thread_request(StoreThread *store_thread, StoreThreadRequest request,
                          StoreThreadDone *done, void *data) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store_thread->lock);
    Call *call = g_new(Call, 1);
    *call = (Call){request, store_thread->n_appended, done, data, NULL};
    g_queue_push_tail(&store_thread->calls, call);
    g_cond_signal(&store_thread->changed);
}

StoreThreadStatus store_thread_status(StoreThread *store_thread) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store_thread->lock);
    StoreThreadStatus status = store_thread->status;
    status.mended = store_repair_status(store_thread->repair);
    status.lost += status.mended.removed;
    status.problem = g_strdup(status.problem);
    return status;
}
