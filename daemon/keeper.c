#include "daemon/keeper.h"

#include <malloc.h>
#include <sys/eventfd.h>

#include "daemon/age_clock.h"
#include "daemon/log.h"
#include "daemon/tracking/source.h"
#include "lib/base/files.h"
#include "lib/store/images.h"
#include "lib/store/marks.h"
#include "lib/store/sweep.h"

#define UNSAVED_INDEXES_MAX 64

typedef struct {
    KeeperRequest request;
    uint64_t after; /* the number of slices that had been appended */
    KeeperDone *done;
    void *data;
    GError *error;
} Call;

typedef struct {
    SymbolIndex *index;
    uid_t user;
} Unsaved;

struct Keeper {
    int store_fd, done_fd;
    sd_event_source *done_source;
    Mender *mender;
    MenderHandlers handlers;
    GThread *thread;

    GMutex lock;
    GCond changed;
    GQueue backlog; /* Record * */
    GQueue calls, finished;
    GHashTable *indexes; /* Unsaved, by image */
    uint64_t backlog_bytes, n_appended, n_taken;
    uint64_t unrecorded_lost; /* of dropped slices, for the next that is written */
    bool has_news, ending;
    KeeperStatus status;

    /* The thread's own. */
    KeeperSettings settings;
    StoreWriter *writer;
    Retention *retention;
    AgeClock clock;
    int64_t applied_us;     /* when retention last was, by the monotonic clock */
    int64_t epoch_start_ns; /* that of the journal's first slice */
};

/* With the lock held. The newest always stays. */
static void trim_backlog(Keeper *keeper) {
    while (keeper->backlog_bytes > KEEPER_BACKLOG_MAX_BYTES && keeper->backlog.length > 1) {
        g_autoptr(Record) record = g_queue_pop_head(&keeper->backlog);
        keeper->backlog_bytes -= record_memory_bytes(record);
        keeper->n_taken++;
        uint64_t samples = record_samples(record);
        keeper->status.lost += samples;
        keeper->unrecorded_lost += samples + manifest_slice(record->manifest, 0)->lost;
    }
}

/* Logs a failure when it begins, and its end. */
static void set_problem(Keeper *keeper, const GError *error) {
    g_mutex_lock(&keeper->lock);
    g_autofree char *before = keeper->status.problem;
    keeper->status.problem = error ? g_strdup(error->message) : NULL;
    g_mutex_unlock(&keeper->lock);
    if (error && !before)
        log_line(LOG_ERR, "%s; sampling goes on, and writing is tried again", error->message);
    else if (!error && before)
        log_line(LOG_NOTICE, "the store can be written again");
}

/* Sources first: one that lets go of an image has by then put its slice in the backlog. */
static void list_images_in_use(GHashTable *ids, void *data) {
    Keeper *keeper = data;
    sources_list_images(ids);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&keeper->lock);
    for (const GList *link = keeper->backlog.head; link; link = link->next)
        image_set_add_manifest(ids, ((const Record *)link->data)->manifest);
}

static void publish_status(Keeper *keeper) {
    g_autoptr(GPtrArray) warnings = retention_take_warnings(keeper->retention);
    for (guint i = 0; i < warnings->len; i++)
        log_line(LOG_WARNING, "%s", (char *)warnings->pdata[i]);
    RetentionStatus status = retention_status(keeper->retention);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&keeper->lock);
    keeper->status.store = status;
}

static void after_retention(Keeper *keeper) {
    keeper->applied_us = g_get_monotonic_time();
    malloc_trim(0);
}

/* Data ages also while nothing is sealed. */
static int64_t retention_due_us(const Keeper *keeper) {
    const RetentionLimits *limits = &keeper->settings.limits;
    uint64_t interval_ns = MIN(limits->fold_age_ns, limits->max_age_ns) / 8;
    return keeper->applied_us +
           (int64_t)(CLAMP(interval_ns, NS_PER_SECOND, 2 * NS_PER_HOUR) / NS_PER_US);
}

/* Epochs end on multiples of `rotate`, as slices do on multiples of `slice`. */
static bool epoch_is_due(const Keeper *keeper, int64_t end_ns) {
    int64_t rotate_ns = (int64_t)keeper->settings.rotate_ns;
    return end_ns / rotate_ns != keeper->epoch_start_ns / rotate_ns ||
           store_writer_journal_bytes(keeper->writer) >= keeper->settings.rotate_bytes;
}

/* Returns whether writing may be tried, which it may after some errors too. */
static bool mend(Keeper *keeper, GError **error) {
    Retention *retention = keeper->retention;
    bool is_outdated;
    if (!mender_mend(keeper->mender, keeper->writer, retention_history(retention), &is_outdated,
                     error))
        return error_is(*error, ERROR_DENIED);
    /* They may have come while the store was another's. */
    retention_set_limits(retention, &keeper->settings.limits, age_clock_read(&keeper->clock));
    if (is_outdated)
        retention_apply(retention, age_clock_read(&keeper->clock));
    return true;
}

/* A failure to seal is reported in `*sealing`, and does not hold up the journal. With no `sealing`,
 * nothing is sealed. */
static bool append(Keeper *keeper, Record *record, GError **sealing, GError **error) {
    const Slice *slice = manifest_slice(record->manifest, 0);
    if (store_writer_journal_bytes(keeper->writer) == 0)
        keeper->epoch_start_ns = slice->start_ns;
    if (!sealing)
        return retention_append_if_room(keeper->retention, record, error);
    if (!retention_append(keeper->retention, record, age_clock_read(&keeper->clock), error))
        return false;
    if (!*sealing && epoch_is_due(keeper, slice->start_ns + (int64_t)slice->duration_ns)) {
        retention_seal(keeper->retention, age_clock_read(&keeper->clock), sealing);
        after_retention(keeper);
    }
    return true;
}

/* Writes the slices up to the `until`th. */
static bool write_backlog(Keeper *keeper, uint64_t until, GError **sealing, GError **error) {
    bool written = true;
    g_mutex_lock(&keeper->lock);
    while (written && keeper->n_taken < until) {
        Record *record = g_queue_pop_head(&keeper->backlog);
        uint64_t bytes = record_memory_bytes(record);
        store_writer_count_lost(keeper->writer, keeper->unrecorded_lost);
        keeper->unrecorded_lost = 0;
        keeper->backlog_bytes -= bytes;
        keeper->n_taken++;
        g_mutex_unlock(&keeper->lock);

        written = append(keeper, record, sealing, error);
        if (written) {
            mender_check_slice(keeper->mender, record->manifest);
            record_free(record);
        }

        g_mutex_lock(&keeper->lock);
        if (!written) {
            g_queue_push_head(&keeper->backlog, record);
            keeper->backlog_bytes += bytes;
            keeper->n_taken--;
        }
    }
    g_mutex_unlock(&keeper->lock);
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
static void save_indexes(Keeper *keeper, GError **error) {
    g_mutex_lock(&keeper->lock);
    g_autoptr(GHashTable) indexes = keeper->indexes;
    keeper->indexes = indexes_new();
    g_mutex_unlock(&keeper->lock);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, indexes);
    for (void *id, *value; g_hash_table_iter_next(&iterator, &id, &value);) {
        Unsaved *unsaved = value;
        if (unsaved->user != 0)
            mark_user(keeper->store_fd, id, unsaved->user);
        g_autoptr(GError) problem = NULL;
        if (store_index_save(keeper->store_fd, id, unsaved->index, &problem))
            continue;
        /* What the cap refuses has a notice of its own, and is asked for again when it is due. */
        if (error_is(problem, ERROR_OVER_QUOTA) || error_is(problem, ERROR_TOO_MANY))
            continue;
        if (!*error)
            *error = g_steal_pointer(&problem);
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&keeper->lock);
        if (!g_hash_table_contains(keeper->indexes, id) &&
            g_hash_table_size(keeper->indexes) < UNSAVED_INDEXES_MAX) {
            g_hash_table_iter_steal(&iterator);
            g_hash_table_insert(keeper->indexes, id, unsaved);
        }
    }
}

/* With the lock held. */
static void finish(Keeper *keeper, Call *call) {
    g_queue_push_tail(&keeper->finished, call);
    eventfd_write(keeper->done_fd, 1);
}

/* While a fold runs, slices are still written and synced. Whatever fails, and any other call, waits
 * for the fold to end. */
static void serve_during_fold(void *data) {
    Keeper *keeper = data;
    for (;;) {
        g_mutex_lock(&keeper->lock);
        Call *call = g_queue_peek_head(&keeper->calls);
        uint64_t until = call ? call->after : keeper->n_appended;
        g_mutex_unlock(&keeper->lock);
        g_autoptr(GError) error = NULL;
        save_indexes(keeper, &error);
        if (!write_backlog(keeper, until, NULL, NULL) || !call ||
            call->request.action != KEEPER_SYNC || !store_writer_sync(keeper->writer, NULL))
            return;
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&keeper->lock);
        finish(keeper, g_queue_pop_head(&keeper->calls));
    }
}

static bool tend(Keeper *keeper, const KeeperRequest *request, GError **error) {
    Retention *retention = keeper->retention;
    int64_t now_ns = age_clock_read(&keeper->clock);
    switch (request->action) {
    case KEEPER_SAVE:
        return retention_save(retention, request->name, request->range, now_ns, error);
    case KEEPER_FORGET:
        return retention_forget(retention, request->name, now_ns, error);
    case KEEPER_RESET:
        return retention_reset(retention, now_ns, error);
    default:
        keeper->settings = request->settings;
        mender_ask_again(keeper->mender);
        retention_set_limits(retention, &request->settings.limits, now_ns);
        return true;
    }
}

static void serve(Keeper *keeper, Call *call, uint64_t until) {
    g_autoptr(GError) mending = NULL;
    if (!mend(keeper, &mending)) {
        keeper->applied_us = g_get_monotonic_time();
        set_problem(keeper, mending);
        if (call && call->request.action == KEEPER_CONFIGURE)
            keeper->settings = call->request.settings;
        if (call)
            call->error = g_steal_pointer(&mending);
        return;
    }
    g_autoptr(GError) sealing = NULL;
    g_autoptr(GError) error = NULL;
    g_autoptr(GError) naming = NULL;
    save_indexes(keeper, &naming);
    bool written = write_backlog(keeper, until, &sealing, &error);
    if (call && call->request.action == KEEPER_SYNC) {
        if (written)
            store_writer_sync(keeper->writer, &error);
    } else if (call && call->request.action == KEEPER_SEAL) {
        g_clear_error(&sealing);
        /* The journal is as good as an epoch to readers, so make it durable if sealing fails. */
        if (written && !retention_seal(keeper->retention, age_clock_read(&keeper->clock), &error))
            store_writer_sync(keeper->writer, NULL);
        after_retention(keeper);
    } else if (call) {
        /* These can make room for what is not written, and a refusal is no fault of the store. */
        tend(keeper, &call->request, &call->error);
        after_retention(keeper);
    } else if (g_get_monotonic_time() >= retention_due_us(keeper)) {
        retention_apply(keeper->retention, age_clock_read(&keeper->clock));
        after_retention(keeper);
    }
    mender_finish_checks(keeper->mender);
    publish_status(keeper);
    set_problem(keeper, mending ?: error ?: sealing ?: naming);
    if (call && call->request.action <= KEEPER_SEAL)
        call->error = mending ? g_steal_pointer(&mending) : g_steal_pointer(&error);
}

static void *run(void *data) {
    Keeper *keeper = data;
    g_mutex_lock(&keeper->lock);
    while (keeper->has_news || keeper->calls.length > 0 || !keeper->ending) {
        if (!keeper->has_news && keeper->calls.length == 0 &&
            g_cond_wait_until(&keeper->changed, &keeper->lock, retention_due_us(keeper)))
            continue;
        Call *call = g_queue_pop_head(&keeper->calls);
        uint64_t until = call ? call->after : keeper->n_appended;
        keeper->has_news = until < keeper->n_appended;
        g_mutex_unlock(&keeper->lock);
        serve(keeper, call, until);
        g_mutex_lock(&keeper->lock);
        if (call)
            finish(keeper, call);
    }
    g_mutex_unlock(&keeper->lock);
    return NULL;
}

static void tell_finished(Keeper *keeper) {
    g_mutex_lock(&keeper->lock);
    GQueue finished = keeper->finished;
    g_queue_init(&keeper->finished);
    g_mutex_unlock(&keeper->lock);
    mender_tell(keeper->mender, &keeper->handlers);
    for (Call *call; (call = g_queue_pop_head(&finished));) {
        if (call->done)
            call->done(call->error, call->data);
        g_clear_error(&call->error);
        g_free(call);
    }
}

static int on_done(sd_event_source *source, int fd, uint32_t events, void *data) {
    (void)source, (void)events;
    eventfd_read(fd, &(eventfd_t){0});
    tell_finished(data);
    return 0;
}

KeeperSettings keeper_settings(const Config *config) {
    return (KeeperSettings){config->rotate_ns,
                            config->rotate_bytes,
                            {config->fold_age_ns, config->max_age_ns, config->max_bytes}};
}

Keeper *keeper_new(sd_event *loop, const Config *config, int store_fd, StoreWriter *writer) {
    Keeper *keeper = g_new(Keeper, 1);
    *keeper = (Keeper){
        .settings = keeper_settings(config),
        .store_fd = store_fd,
        .done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .writer = writer,
        .indexes = indexes_new(),
    };
    if (sd_event_add_io(loop, &keeper->done_source, keeper->done_fd, EPOLLIN, on_done, keeper) < 0)
        g_error("cannot add to the event loop");
    keeper->mender = mender_new(store_fd, config->stacks == STACKS_UNWIND, keeper->done_fd);
    g_mutex_init(&keeper->lock);
    g_cond_init(&keeper->changed);
    keeper->retention = retention_new(store_fd, config->store, writer, &keeper->settings.limits,
                                      list_images_in_use, keeper);
    retention_set_pause(keeper->retention, serve_during_fold);
    publish_status(keeper);
    keeper->clock.now_ns = keeper->status.store.last_ns;
    keeper_request(keeper, (KeeperRequest){.action = KEEPER_SEAL}, NULL, NULL);
    keeper->thread = g_thread_new("everprofd-store", run, keeper);
    return keeper;
}

void keeper_set_handlers(Keeper *keeper, MenderHandlers handlers) {
    keeper->handlers = handlers;
}

void keeper_free(Keeper *keeper) {
    if (!keeper)
        return;
    g_mutex_lock(&keeper->lock);
    keeper->ending = true;
    g_cond_signal(&keeper->changed);
    g_mutex_unlock(&keeper->lock);
    g_thread_join(keeper->thread);
    keeper->handlers = (MenderHandlers){0};
    tell_finished(keeper);

    mender_free(keeper->mender);
    retention_free(keeper->retention);
    store_writer_free(keeper->writer);
    g_queue_clear_full(&keeper->backlog, (GDestroyNotify)record_free);
    g_hash_table_unref(keeper->indexes);
    sd_event_source_disable_unref(keeper->done_source);
    fd_clear(&keeper->done_fd);
    g_mutex_clear(&keeper->lock);
    g_cond_clear(&keeper->changed);
    g_free(keeper->status.problem);
    g_free(keeper);
}

void keeper_append(Keeper *keeper, Record *record) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&keeper->lock);
    g_queue_push_tail(&keeper->backlog, record);
    keeper->backlog_bytes += record_memory_bytes(record);
    keeper->n_appended++;
    trim_backlog(keeper);
    keeper->has_news = true;
    g_cond_signal(&keeper->changed);
}

void keeper_save_index(Keeper *keeper, const ImageId *id, SymbolIndex *index, uid_t user) {
    Unsaved unsaved = {index, user};
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&keeper->lock);
    g_hash_table_insert(keeper->indexes, g_memdup2(id, sizeof *id),
                        g_memdup2(&unsaved, sizeof unsaved));
}

void keeper_request(Keeper *keeper, KeeperRequest request, KeeperDone *done, void *data) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&keeper->lock);
    Call *call = g_new(Call, 1);
    *call = (Call){request, keeper->n_appended, done, data, NULL};
    g_queue_push_tail(&keeper->calls, call);
    g_cond_signal(&keeper->changed);
}

KeeperStatus keeper_status(Keeper *keeper) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&keeper->lock);
    KeeperStatus status = keeper->status;
    status.mended = mender_status(keeper->mender);
    status.lost += status.mended.removed;
    status.problem = g_strdup(status.problem);
    return status;
}
