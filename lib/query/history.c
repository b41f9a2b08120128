#include "lib/query/history.h"

#include "lib/base/files.h"
#include "lib/store/layout.h"
#include "lib/store/saved.h"

typedef struct {
    uint64_t first, last;
} Sequences;

typedef struct {
    TimeRange range;
    HistoryVisitor *visit;
    void *data;
    Span *whole;
    GPtrArray *warnings;
    GHashTable *runs; /* a run's id as GBytes -> GArray of the Sequences seen; NULL for one store */
} Walk;

Span slice_span(const Slice *slice) {
    Span span = {.from_ns = slice->start_ns};
    if (__builtin_add_overflow(slice->start_ns, slice->duration_ns, &span.to_ns))
        span.to_ns = TIME_LATEST;
    return span;
}

bool history_tolerate(GError *failure, GPtrArray *warnings, GError **error) {
    if (!error_is(failure, ERROR_DAMAGED) && !error_is(failure, ERROR_NOT_FOUND)) {
        g_propagate_error(error, failure);
        return false;
    }
    if (warnings)
        g_ptr_array_add(warnings,
                        g_strdup_printf("%s; what it held is left out", failure->message));
    g_error_free(failure);
    return true;
}

static bool is_first_sight(const Walk *walk, const char *store, const Slice *slice) {
    GHashTable *runs = walk->runs;
    uint64_t last = slice_last_sequence(slice);
    g_autoptr(GBytes) run = g_bytes_new(slice->run, sizeof slice->run);
    GArray *seen = g_hash_table_lookup(runs, run);
    if (!seen) {
        seen = g_array_new(FALSE, FALSE, sizeof(Sequences));
        g_hash_table_insert(runs, g_steal_pointer(&run), seen);
    }
    Sequences *before = NULL;
    for (guint i = 0; i < seen->len; i++) {
        Sequences *some = &g_array_index(seen, Sequences, i);
        if (last >= some->first && slice->sequence <= some->last) {
            if (walk->warnings && (slice->sequence < some->first || last > some->last))
                g_ptr_array_add(walk->warnings,
                                g_strdup_printf("a folded stretch of %s is left out, since an "
                                                "earlier store has part of it; name it first",
                                                store));
            return false;
        }
        if (slice->sequence == some->last + 1)
            before = some;
    }
    if (before)
        before->last = last;
    else
        g_array_append_vals(seen, &(Sequences){slice->sequence, last}, 1);
    return true;
}

static bool walk_part(const Walk *walk, HistoryPart *current, GError **error) {
    const PartSummary *summary = part_summary(current->part);
    span_widen(walk->whole, (Span){summary->first_start_ns, summary->end_ns});
    if (summary->last_start_ns < walk->range.since_ns ||
        summary->first_start_ns >= walk->range.until_ns)
        return true;

    GError *failure = NULL;
    g_autoptr(Manifest) manifest = part_read_manifest(current->part, &failure);
    if (!manifest)
        return history_tolerate(failure, walk->warnings, error);
    g_autofree bool *wanted = g_new(bool, manifest->slices->len);
    bool any = false;
    for (uint32_t i = 0; i < manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(manifest, i);
        wanted[i] = slice_last_start_ns(slice) >= walk->range.since_ns &&
                    slice->start_ns < walk->range.until_ns &&
                    (!walk->runs || is_first_sight(walk, current->store, slice));
        any |= wanted[i];
    }
    current->manifest = manifest;
    current->wanted = wanted;
    return !any || walk->visit(current, walk->data, error);
}

static Store *open_store(const Selection *selection, const char *path, TimeRange *range,
                         GError **error) {
    if (!selection->saved)
        return store_open(path, error);
    auto_fd int fd = layout_open(path, error);
    SavedRange saved;
    Store *store = fd >= 0 ? saved_open(fd, path, selection->saved, &saved, error) : NULL;
    if (store)
        *range = (TimeRange){MAX(selection->range.since_ns, saved.since_ns),
                             MIN(selection->range.until_ns, saved.until_ns)};
    return store;
}

bool history_walk(const Selection *selection, HistoryVisitor *visit, void *data, Span *whole,
                  GPtrArray *warnings, GError **error) {
    guint n_stores = g_strv_length((char **)selection->stores);
    g_autoptr(GHashTable) runs = g_hash_table_new_full(
        g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, (GDestroyNotify)g_array_unref);
    Walk walk = {selection->range, visit, data, whole, warnings, n_stores > 1 ? runs : NULL};
    for (guint s = 0; s < n_stores; s++) {
        g_autoptr(Store) store = open_store(selection, selection->stores[s], &walk.range, error);
        if (!store)
            return false;
        for (guint i = 0; warnings && i < store->warnings->len; i++)
            g_ptr_array_add(warnings, g_strdup(store->warnings->pdata[i]));
        for (guint i = 0; i < store->parts->len; i++) {
            HistoryPart current = {.store = selection->stores[s],
                                   .part = store->parts->pdata[i],
                                   .range = walk.range,
                                   .progress = (s + (double)i / store->parts->len) / n_stores};
            part_choose_layer(current.part, selection->by_minute ? LAYER_MINUTES : LAYER_ADDRESSES);
            if (!walk_part(&walk, &current, error))
                return false;
        }
    }
    return true;
}
