#include "lib/store/retention.h"

#include "lib/base/files.h"
#include "lib/store/reader.h"

#define DOOMED TEMPORARY_PREFIX "removed"

/* Renamed first, so that no reader meets half an epoch. */
static bool epoch_remove(int epochs_fd, const char *name, GError **error) {
    return tree_remove(epochs_fd, DOOMED, error) &&
           (renameat(epochs_fd, name, epochs_fd, DOOMED) == 0 ||
            FAIL_ERRNO(error, "cannot remove %s", name)) &&
           tree_remove(epochs_fd, DOOMED, error);
}

bool retention_apply(int store_fd, const char *path, const Retention *limits, StoreExtent *extent,
                     GError **error) {
    g_autoptr(Store) store = store_open_fd(store_fd, path, error);
    if (!store)
        return false;
    *extent = (StoreExtent){.bytes = tree_allocated_bytes(store_fd, ".")};
    for (guint i = 0; i < store->parts->len; i++) {
        const char *name = part_epoch_name(store->parts->pdata[i]);
        const PartSummary *summary = part_summary(store->parts->pdata[i]);
        bool too_big = extent->bytes > limits->max_bytes && i + 1 < store->parts->len;
        if (name && (too_big || summary->end_ns < limits->oldest_ns)) {
            extent->bytes -= MIN(tree_allocated_bytes(store->epochs_fd, name), extent->bytes);
            if (!epoch_remove(store->epochs_fd, name, error))
                return false;
            continue;
        }
        extent->from_ns =
            extent->to_ns ? MIN(extent->from_ns, summary->first_start_ns) : summary->first_start_ns;
        extent->to_ns = MAX(extent->to_ns, summary->end_ns);
    }
    return true;
}
