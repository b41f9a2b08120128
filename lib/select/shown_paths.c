#include "lib/select/shown_paths.h"

#include <sys/stat.h>
#include <unistd.h>

#include "lib/format/path_links.h"

static bool selects_only_images(const PartSelection *selection) {
    const HistoryPart *part = selection->part;
    bool only = !part->limits || (!*part->limits->rows && !*part->limits->slices);
    for (Selector s = 0; s < N_SELECTORS; s++)
        only &= !selection->filters[s] || s == SELECT_IMAGE || s == SELECT_IMAGE_ID ||
                s == SELECT_EXCLUDE_IMAGE ||
                (s == SELECT_HOST && selection->manifest->hosts->len == 1);
    for (uint32_t i = 0; i < part->manifest->slices->len; i++)
        only &= part->wanted[i];
    return only;
}

/* Root's command may have become anyone, but another user's stays that user. */
static bool is_own_recording(const Manifest *manifest, const char *store) {
    bool is_own = geteuid() != 0;
    for (uint32_t i = 0; is_own && i < manifest->slices->len; i++)
        is_own = manifest_slice(manifest, i)->flags & SLICE_COMMAND;
    struct stat status;
    return is_own && stat(store, &status) == 0 && status.st_uid == geteuid();
}

static bool is_program(PartSelection *selection, const char *path) {
    if (!selection->used_programs) {
        selection->used_programs = g_hash_table_new(NULL, NULL);
        for (uint32_t i = 0; i < selection->manifest->tasks->len; i++)
            if (selection->used_tasks[i])
                g_hash_table_add(selection->used_programs,
                                 (char *)manifest_task(selection->manifest, i)->app);
    }
    return g_hash_table_contains(selection->used_programs, path);
}

/* A full list may lack the path that was really used. */
static const char *stand_in(const GPtrArray *paths) {
    const char *name = path_base(paths->pdata[0]);
    bool is_shared = *name && paths->len < IMAGE_PATHS_MAX;
    for (guint i = 1; is_shared && i < paths->len; i++)
        is_shared = g_str_equal(path_base(paths->pdata[i]), name);
    return is_shared ? name : UNKNOWN_PATH;
}

GPtrArray *shown_paths_list(PartSelection *selection, uint32_t index) {
    const ImageEntry *image = manifest_image(selection->manifest, index);
    bool shows_all = image->kind != IMAGE_FILE || image->paths->len <= 1 ||
                     (selects_only_images(selection) &&
                      image_is_selected(selection->images[index], selection->filters));
    g_autofree bool *is_linked = g_new0(bool, image->paths->len + 1);
    for (guint i = 0; !shows_all && i < image->links->len; i++) {
        const PathLink *link = &g_array_index(image->links, PathLink, i);
        is_linked[link->path] |= selection->used_tasks[link->task];
    }
    GPtrArray *shown = g_ptr_array_new();
    for (guint i = 0; i < image->paths->len; i++)
        if (shows_all || is_linked[i] || is_program(selection, image->paths->pdata[i]))
            g_ptr_array_add(shown, image->paths->pdata[i]);
    if (shown->len == 0 && !shows_all)
        g_ptr_array_add(shown, (char *)stand_in(image->paths));
    return shown;
}

static void add_users(const PartSelection *selection, const ImageEntry *entry, Image *image) {
    for (guint i = 0; i < entry->links->len; i++) {
        uint32_t task = g_array_index(entry->links, PathLink, i).task;
        User user = selection->used_tasks[task] ? manifest_task(selection->manifest, task)->user
                                                : (User){0};
        if (user.scope != USER_UNKNOWN)
            user_set_add(&image->users, user.scope == USER_OF_HOST ? user.uid : USER_ANYONE);
    }
}

void shown_paths_add(PartSelection *selection) {
    const Manifest *manifest = selection->manifest;
    bool is_local = !selection->part->archive; /* its uids are this machine's */
    bool is_own = is_local && is_own_recording(manifest, selection->part->store);
    for (uint32_t i = 0; i < manifest->images->len; i++) {
        Image *image = selection->images[i];
        if (!selection->used_images[i])
            continue;
        g_autoptr(GPtrArray) paths = shown_paths_list(selection, i);
        for (guint p = 0; p < paths->len; p++)
            image_show_path(image, paths->pdata[p], selection->filters[SELECT_IMAGE]);
        if (is_own)
            user_set_add(&image->users, geteuid());
        if (is_local)
            add_users(selection, manifest_image(manifest, i), image);
    }
}

static bool has_copies(const Image *image) {
    return image->kind == IMAGE_FILE && image->all_paths->len > 1;
}

void shown_paths_withdraw(Catalog *catalog) {
    for (guint i = 0; i < catalog->images->len; i++) {
        Image *image = catalog->images->pdata[i];
        if (!has_copies(image) || !image->path)
            continue;
        for (guint p = 0; p < image->all_paths->len; p++)
            g_hash_table_insert(image->path_set, image->all_paths->pdata[p], NULL);
        g_ptr_array_set_size(image->paths, 0);
        image->path = NULL;
        image_show_path(image, stand_in(image->all_paths), NULL);
    }
}

typedef struct {
    Catalog *catalog;
    Filter *const *filters;
    SymbolVerdicts *symbols, *functions;
    bool with_callers;
} Restoring;

/* Damage was reported when the counts were first read. */
static bool restore_layer(const Restoring *restoring, const HistoryPart *part,
                          const Manifest *manifest, GError **error) {
    g_autoptr(PartSelection) selection =
        part_selection_new(part, manifest, part->wanted, restoring->catalog, restoring->filters);
    selection->symbols = restoring->symbols;
    GError *failure = NULL;
    if (restoring->with_callers && !part_selection_read_stacks(selection, &failure) &&
        !history_tolerate(g_steal_pointer(&failure), NULL, error))
        return false;
    if (restoring->functions &&
        !part_selection_read_functions(selection, restoring->functions, &failure) &&
        !history_tolerate(g_steal_pointer(&failure), NULL, error))
        return false;
    for (uint32_t i = 0; i < manifest->images->len; i++)
        if (selection->images[i]->samples &&
            !part_selection_visit_batches(selection, i, counts_ignore, NULL, &failure) &&
            !history_tolerate(g_steal_pointer(&failure), NULL, error))
            return false;
    shown_paths_add(selection);
    return true;
}

static bool restore_part(const HistoryPart *part, void *data, GError **error) {
    const Restoring *restoring = data;
    if (!restore_layer(restoring, part, part->manifest, error))
        return false;
    if (!(restoring->with_callers || restoring->functions) ||
        !part_has_layer(part->part, LAYER_STACKS))
        return true;
    GError *failure = NULL;
    g_autoptr(Manifest) manifest = part_read_stacks_layer(part, &failure);
    return manifest ? restore_layer(restoring, part, manifest, error)
                    : history_tolerate(failure, NULL, error);
}

bool shown_paths_restore(Catalog *catalog, const Selection *selection, Filter *const *filters,
                         const NameOptions *options, GError **error) {
    g_autoptr(SymbolVerdicts) symbols = symbol_verdicts_new(filters[SELECT_SYMBOL], options);
    g_autoptr(SymbolVerdicts) functions = symbol_verdicts_new(filters[SELECT_FUNCTION], options);
    Restoring restoring = {catalog, filters, symbols, functions, .with_callers = false};
    bool is_needed = false;
    for (guint i = 0; i < catalog->images->len; i++) {
        const Image *image = catalog->images->pdata[i];
        is_needed |= has_copies(image) && (image->samples || image->in_stacks);
        restoring.with_callers |= has_copies(image) && image->in_stacks;
    }
    return !is_needed ||
           history_walk(selection, restore_part, &restoring, &SPAN_EMPTY, NULL, error);
}
