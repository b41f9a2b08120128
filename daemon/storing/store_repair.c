#include "daemon/storing/store_repair.h"

#include <sys/eventfd.h>

#include "daemon/log/log.h"

struct StoreRepair {
    int news_fd;
    MissingFiles *missing_files;
    bool all_are_due; /* the whole store is to be checked for missing names */

    GMutex lock;
    bool moved;      /* both are yet to be told */
    GArray *missing; /* MissingNames */
    RepairStatus status;
};

static GArray *missing_new(void) {
    return g_array_new(FALSE, FALSE, sizeof(MissingNames));
}

StoreRepair *store_repair_new(int store_fd, bool wants_unwind_data, int news_fd) {
    StoreRepair *repair = g_new(StoreRepair, 1);
    *repair = (StoreRepair){
        .news_fd = news_fd,
        .missing_files = missing_files_new(store_fd, wants_unwind_data),
        .missing = missing_new(),
    };
    g_mutex_init(&repair->lock);
    return repair;
}

void store_repair_free(StoreRepair *repair) {
    missing_files_free(repair->missing_files);
    g_array_unref(repair->missing);
    g_mutex_clear(&repair->lock);
    g_free(repair);
}

static void add_news(StoreRepair *repair, const GArray *missing, bool moved) {
    if (missing->len == 0 && !moved)
        return;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&repair->lock);
    g_array_append_vals(repair->missing, missing->data, missing->len);
    repair->moved |= moved;
    eventfd_write(repair->news_fd, 1);
}

static void check_all_if_due(StoreRepair *repair, GArray *missing) {
    if (!repair->all_are_due)
        return;
    repair->all_are_due = false;
    missing_files_check_all(repair->missing_files, missing);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&repair->lock);
    repair->status.has_lost_names |= missing->len > 0;
}

static void report(StoreRepair *repair, WriterRepairs repairs, uint64_t removed) {
    if (repairs.moved)
        log_line(LOG_WARNING, "the store was removed, moved or replaced; it goes on at its path");
    else if (repairs.journal_put_back)
        log_line(LOG_WARNING, "the journal was removed from the store, and has been put back");
    if (removed > 0)
        log_line(LOG_WARNING,
                 "%" G_GUINT64_FORMAT " samples were removed from the store, and count as lost",
                 removed);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&repair->lock);
    repair->status.removed += removed;
    repair->status.has_moved |= repairs.moved;
    repair->status.has_put_back_journal |= repairs.journal_put_back;
}

bool store_repair_run(StoreRepair *repair, StoreWriter *writer, const Store *history,
                      bool *is_outdated, GError **error) {
    bool repaired = store_writer_repair(writer, error);
    WriterRepairs repairs = store_writer_take_repairs(writer);
    uint64_t removed = repairs.lost + missing_files_count_removed(repair->missing_files, history);
    repair->all_are_due |= repairs.moved || repairs.journal_put_back;
    /* Before workers hear of a new folder, so that no image there takes the id of another. */
    g_autoptr(GArray) missing = missing_new();
    if (repaired)
        check_all_if_due(repair, missing);
    add_news(repair, missing, repairs.moved);
    report(repair, repairs, removed);
    *is_outdated = repairs.moved || removed > 0;
    return repaired;
}

void store_repair_check_slice(StoreRepair *repair, const Manifest *manifest) {
    g_autoptr(GArray) missing = missing_new();
    repair->all_are_due |= missing_files_check_slice(repair->missing_files, manifest, missing);
    add_news(repair, missing, false);
}

void store_repair_finish_checks(StoreRepair *repair) {
    g_autoptr(GArray) missing = missing_new();
    check_all_if_due(repair, missing);
    add_news(repair, missing, false);
}

void store_repair_ask_again(StoreRepair *repair) {
    missing_files_forget(repair->missing_files);
}

void store_repair_tell(StoreRepair *repair, const RepairHandlers *handlers) {
    g_mutex_lock(&repair->lock);
    g_autoptr(GArray) missing = repair->missing;
    bool moved = repair->moved;
    repair->missing = missing_new();
    repair->moved = false;
    g_mutex_unlock(&repair->lock);
    if (moved && handlers->moved)
        handlers->moved(handlers->data);
    for (guint i = 0; handlers->missing && i < missing->len; i++)
        handlers->missing(&g_array_index(missing, MissingNames, i), handlers->data);
}

RepairStatus store_repair_status(StoreRepair *repair) {
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&repair->lock);
    return repair->status;
}
