#include "daemon/mender.h"

#include <sys/eventfd.h>

#include "daemon/log.h"

struct Mender {
    int news_fd;
    Census *census;
    bool all_are_due; /* the whole store is to be checked for missing names */

    GMutex lock;
    bool moved;      /* both are yet to be told */
    GArray *missing; /* MissingNames */
    MenderStatus status;
};

static GArray *missing_new(void) {
    return g_array_new(FALSE, FALSE, sizeof(MissingNames));
}

Mender *mender_new(int store_fd, bool wants_unwind_data, int news_fd) {
    Mender *mender = g_new(Mender, 1);
    *mender = (Mender){
        .news_fd = news_fd,
        .census = census_new(store_fd, wants_unwind_data),
        .missing = missing_new(),
    };
    g_mutex_init(&mender->lock);
    return mender;
}

void mender_free(Mender *mender) {
    census_free(mender->census);
    g_array_unref(mender->missing);
    g_mutex_clear(&mender->lock);
    g_free(mender);
}

static void add_news(Mender *mender, const GArray *missing, bool moved) {
    if (missing->len == 0 && !moved)
        return;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mender->lock);
    g_array_append_vals(mender->missing, missing->data, missing->len);
    mender->moved |= moved;
    eventfd_write(mender->news_fd, 1);
}

static void check_all_if_due(Mender *mender, GArray *missing) {
    if (!mender->all_are_due)
        return;
    mender->all_are_due = false;
    census_check_all(mender->census, missing);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mender->lock);
    mender->status.has_lost_names |= missing->len > 0;
}

static void report(Mender *mender, WriterRepairs repairs, uint64_t removed) {
    if (repairs.moved)
        log_line(LOG_WARNING, "the store was removed, moved or replaced; it goes on at its path");
    else if (repairs.journal_put_back)
        log_line(LOG_WARNING, "the journal was removed from the store, and has been put back");
    if (removed > 0)
        log_line(LOG_WARNING,
                 "%" G_GUINT64_FORMAT " samples were removed from the store, and count as lost",
                 removed);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mender->lock);
    mender->status.removed += removed;
    mender->status.has_moved |= repairs.moved;
    mender->status.has_put_back_journal |= repairs.journal_put_back;
}

bool mender_mend(Mender *mender, StoreWriter *writer, const Store *history, bool *is_outdated,
                 GError **error) {
    bool mended = store_writer_mend(writer, error);
    WriterRepairs repairs = store_writer_take_repairs(writer);
    uint64_t removed = repairs.lost + census_count_removed(mender->census, history);
    mender->all_are_due |= repairs.moved || repairs.journal_put_back;
    /* Before workers hear of a new folder, so that no image there takes the id of another. */
    g_autoptr(GArray) missing = missing_new();
    if (mended)
        check_all_if_due(mender, missing);
    add_news(mender, missing, repairs.moved);
    report(mender, repairs, removed);
    *is_outdated = repairs.moved || removed > 0;
    return mended;
}

void mender_check_slice(Mender *mender, const Manifest *manifest) {
    g_autoptr(GArray) missing = missing_new();
    mender->all_are_due |= census_check_slice(mender->census, manifest, missing);
    add_news(mender, missing, false);
}

void mender_finish_checks(Mender *mender) {
    g_autoptr(GArray) missing = missing_new();
    check_all_if_due(mender, missing);
    add_news(mender, missing, false);
}

void mender_ask_again(Mender *mender) {
    census_forget(mender->census);
}

void mender_tell(Mender *mender, const MenderHandlers *handlers) {
    g_mutex_lock(&mender->lock);
    g_autoptr(GArray) missing = mender->missing;
    bool moved = mender->moved;
    mender->missing = missing_new();
    mender->moved = false;
    g_mutex_unlock(&mender->lock);
    if (moved && handlers->moved)
        handlers->moved(handlers->data);
    for (guint i = 0; handlers->missing && i < missing->len; i++)
        handlers->missing(&g_array_index(missing, MissingNames, i), handlers->data);
}

MenderStatus mender_status(Mender *mender) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mender->lock);
    return mender->status;
}
