#include "lib/query/debug_fetching.h"

#include "lib/lines/debuginfod.h"

/* A row as it is shown, for one event. */
typedef struct {
    const Row *row;
    Amount amount;
} Entry;

static bool shows_names(const Query *query) {
    const Keys *keys = &query->keys;
    return keys_have(keys, KEY_SYMBOL) || keys_have(keys, KEY_EACH_SYMBOL) ||
           keys_have(keys, KEY_FUNCTION) || keys_have(keys, KEY_LINE) || keys_have(keys, KEY_LOOP);
}

static bool has_top(const Query *query) {
    return query->shown.top > 0 && query->shown.top < SIZE_MAX;
}

/* Any image might hold the selected function, or a frame that is shown. */
static bool needs_every_image(const Query *query) {
    bool ranks_frames = query->shown.stack_rows && keys_have(&query->keys, KEY_IMAGE);
    return (query->stacks && !ranks_frames) || query->selection.patterns[SELECT_SYMBOL] ||
           query->selection.patterns[SELECT_FUNCTION] ||
           (shows_names(query) && !has_top(query) && query->shown.percent <= 0);
}

static int compare_entries(const void *a, const void *b) {
    return ORDER(((const Entry *)b)->amount.count, ((const Entry *)a)->amount.count);
}

/* Entry: those that are shown. `rows` are in the order of `keys`. */
static GArray *rank(const Query *query, const Profile *profile, const GPtrArray *rows,
                    const Keys *keys, guint event) {
    GArray *entries = g_array_new(FALSE, TRUE, sizeof(Entry));
    for (guint i = 0; i < rows->len; i++) {
        const Row *row = rows->pdata[i];
        if (i == 0 || row_compare(row, rows->pdata[i - 1], keys) != 0)
            g_array_append_val(entries, ((Entry){.row = row}));
        amount_add(&g_array_index(entries, Entry, entries->len - 1).amount,
                   row_weight(profile, row, keys)[event]);
    }
    g_array_sort(entries, compare_entries);
    uint64_t all = profile_event(profile, event)->selected.count;
    guint n = 0;
    for (; n < entries->len && (!has_top(query) || n < query->shown.top); n++) {
        uint64_t count = g_array_index(entries, Entry, n).amount.count;
        if (count == 0 || percent_of(count, all) < query->shown.percent)
            break;
    }
    return g_array_set_size(entries, n);
}

/* A set of Image. Where rows do not tell images apart, it has each that could fill a shown row. */
static GHashTable *find_shown(const Query *query, const Profile *profile) {
    GHashTable *shown = g_hash_table_new(NULL, NULL);
    Keys keys = query->shown.keys.n ? query->shown.keys : query->keys;
    g_autoptr(GPtrArray) of_stacks = query->stacks ? query->shown.stack_rows(profile, &keys) : NULL;
    g_autoptr(GPtrArray) rows = rows_sorted(of_stacks ?: profile->rows, &keys);
    uint64_t least_samples = UINT64_MAX;
    for (guint event = 0; event < profile->events->len; event++) {
        g_autoptr(GArray) entries = rank(query, profile, rows, &keys, event);
        for (guint i = 0; i < entries->len; i++) {
            const Entry *entry = &g_array_index(entries, Entry, i);
            if (entry->row->place.image)
                g_hash_table_add(shown, (Image *)entry->row->place.image);
            else
                least_samples = MIN(least_samples, entry->amount.samples);
        }
    }
    /* The unnamed samples of several images are then one row, which may outweigh each of them. */
    uint64_t most_unnamed = 0;
    Image *least_named = NULL;
    for (guint i = 0; i < profile->catalog.images->len; i++) {
        Image *image = profile->catalog.images->pdata[i];
        if (image->samples >= least_samples)
            g_hash_table_add(shown, image);
        if (image->unnamed > most_unnamed && profile->unnamed >= least_samples) {
            most_unnamed = image->unnamed;
            least_named = image;
        }
    }
    if (least_named)
        g_hash_table_add(shown, least_named);
    return shown;
}

/* Returns whether a file came. `asked` is a set of build IDs. */
static bool fetch_shown(const Query *query, const Profile *profile, GHashTable *asked,
                        GError **failure) {
    const GArray *missing = query->names.missing;
    if (!missing || missing->len == 0 || !shows_names(query))
        return false;
    g_autoptr(GHashTable) shown = find_shown(query, profile);
    g_autoptr(GPtrArray) images = profile_shown_images(profile);
    bool has_more = false;
    for (guint i = 0; i < images->len; i++) {
        const Image *image = images->pdata[i];
        for (guint k = 0; g_hash_table_contains(shown, image) && k < missing->len; k++) {
            const MissingFile *file = &g_array_index(missing, MissingFile, k);
            if (!image_id_equal(&file->image, &image->id) ||
                !g_hash_table_add(asked, g_bytes_ref(file->build_id)))
                continue;
            g_autofree char *path = debuginfod_fetch(file->build_id, *failure ? NULL : failure);
            has_more |= path != NULL;
        }
    }
    return has_more;
}

static void missing_file_clear(void *file) {
    g_bytes_unref(((MissingFile *)file)->build_id);
}

Profile *fetching_run(const Query *query, QueryRunner *run, GError **error) {
    if (!debuginfod_is_wanted())
        return run(query, error);
    Query own = *query;
    g_autoptr(GArray) missing = g_array_new(FALSE, FALSE, sizeof(MissingFile));
    own.names.missing = needs_every_image(query) ? NULL : missing;
    g_array_set_clear_func(missing, missing_file_clear);
    g_autoptr(GHashTable) asked =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    g_autoptr(GError) failure = NULL;
    Profile *profile;
    while ((profile = run(&own, error)) && fetch_shown(&own, profile, asked, &failure)) {
        profile_free(profile);
        g_array_set_size(missing, 0);
    }
    if (!failure)
        debuginfod_check_allowance(&failure);
    if (profile && failure)
        g_ptr_array_add(profile->notices, g_strdup(failure->message));
    return profile;
}
