#include "lib/select/shown_paths.h"

#include <sys/stat.h>
#include <unistd.h>

#include "lib/format/path_links.h"

static bool selects_only_images(const Manifest *manifest, const HistoryPart *part,
                                Filter *const *filters) {
    bool only = !part || !part->limits || (!*part->limits->rows && !*part->limits->slices);
    for (Selector s = 0; s < N_SELECTORS; s++)
        only &= !filters[s] || s == SELECT_IMAGE || s == SELECT_IMAGE_ID ||
                s == SELECT_EXCLUDE_IMAGE || (s == SELECT_HOST && manifest->hosts->len == 1);
    for (uint32_t i = 0; part && i < part->manifest->slices->len; i++)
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

PartUse part_use_make(const Manifest *manifest, const HistoryPart *part, Filter *const *filters) {
    bool is_local = !part || !part->archive;
    return (PartUse){.manifest = manifest,
                     .tasks = g_new0(bool, manifest->tasks->len + 1),
                     .images = g_new0(bool, manifest->images->len + 1),
                     .is_all = selects_only_images(manifest, part, filters),
                     .is_local = is_local,
                     .is_own = is_local && part && is_own_recording(manifest, part->store)};
}

void part_use_clear(PartUse *use) {
    g_clear_pointer(&use->tasks, g_free);
    g_clear_pointer(&use->images, g_free);
    g_clear_pointer(&use->programs, g_hash_table_unref);
}

static bool is_program(PartUse *use, const char *path) {
    if (!use->programs) {
        use->programs = g_hash_table_new(NULL, NULL);
        for (uint32_t i = 0; i < use->manifest->tasks->len; i++)
            if (use->tasks[i])
                g_hash_table_add(use->programs, (char *)manifest_task(use->manifest, i)->app);
    }
    return g_hash_table_contains(use->programs, path);
}

/* A full list may lack the path that was really used. */
static const char *stand_in(const GPtrArray *paths) {
    const char *name = path_base(paths->pdata[0]);
    bool is_shared = *name && paths->len < IMAGE_PATHS_MAX;
    for (guint i = 1; is_shared && i < paths->len; i++)
        is_shared = g_str_equal(path_base(paths->pdata[i]), name);
    return is_shared ? name : UNKNOWN_PATH;
}

GPtrArray *part_use_paths(PartUse *use, uint32_t index, bool is_selected) {
    const ImageEntry *image = manifest_image(use->manifest, index);
    bool shows_all =
        image->kind != IMAGE_FILE || image->paths->len <= 1 || (use->is_all && is_selected);
    g_autofree bool *is_linked = g_new0(bool, image->paths->len + 1);
    for (guint i = 0; !shows_all && i < image->links->len; i++) {
        const PathLink *link = &g_array_index(image->links, PathLink, i);
        is_linked[link->path] |= use->tasks[link->task];
    }
    GPtrArray *shown = g_ptr_array_new();
    for (guint i = 0; i < image->paths->len; i++)
        if (shows_all || is_linked[i] || is_program(use, image->paths->pdata[i]))
            g_ptr_array_add(shown, image->paths->pdata[i]);
    if (shown->len == 0 && !shows_all)
        g_ptr_array_add(shown, (char *)stand_in(image->paths));
    return shown;
}

static void add_users(const PartUse *use, const ImageEntry *entry, Image *image) {
    if (use->is_own)
        user_set_add(&image->users, geteuid());
    for (guint i = 0; use->is_local && i < entry->links->len; i++) {
        uint32_t task = g_array_index(entry->links, PathLink, i).task;
        User user = use->tasks[task] ? manifest_task(use->manifest, task)->user : (User){0};
        if (user.scope != USER_UNKNOWN)
            user_set_add(&image->users, user.scope == USER_OF_HOST ? user.uid : USER_ANYONE);
    }
}

void part_use_show(PartUse *use, Catalog *catalog, Filter *const *filters) {
    for (uint32_t i = 0; i < use->manifest->images->len; i++) {
        const ImageEntry *entry = manifest_image(use->manifest, i);
        Image *image = use->images[i] ? g_hash_table_lookup(catalog->by_id, &entry->id) : NULL;
        if (!image)
            continue;
        g_autoptr(GPtrArray) paths = part_use_paths(use, i, image_is_selected(image, filters));
        for (guint p = 0; p < paths->len; p++)
            image_show_path(image, paths->pdata[p], filters[SELECT_IMAGE]);
        add_users(use, entry, image);
    }
}
