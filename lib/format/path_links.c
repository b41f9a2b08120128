#include "lib/format/path_links.h"

#define LEAST_SORTED 256

static int compare_links(const void *left, const void *right) {
    const PathLink *a = left, *b = right;
    if (a->path != b->path)
        return a->path < b->path ? -1 : 1;
    return (a->task > b->task) - (a->task < b->task);
}

static void drop_repeats(ImageEntry *image) {
    g_array_sort(image->links, compare_links);
    PathLink *links = (void *)image->links->data;
    guint n = 0;
    for (guint i = 0; i < image->links->len; i++)
        if (n == 0 || compare_links(&links[i], &links[n - 1]) != 0)
            links[n++] = links[i];
    image->n_sorted_links = g_array_set_size(image->links, n)->len;
}

/* Every slice of an epoch repeats most links, so repeats are dropped whenever they may be half. */
static void add_link(ImageEntry *image, PathLink link) {
    g_array_append_val(image->links, link);
    if (image->links->len >= 2 * MAX(image->n_sorted_links, LEAST_SORTED))
        drop_repeats(image);
}

static bool find_path(Manifest *manifest, const ImageEntry *image, const char *path, guint *index) {
    return g_ptr_array_find(image->paths, g_hash_table_lookup(manifest->strings, path), index);
}

void manifest_link_path(Manifest *manifest, uint32_t image, const char *path, uint32_t task) {
    ImageEntry *entry = manifest_image(manifest, image);
    guint index;
    if (find_path(manifest, entry, path, &index))
        add_link(entry, (PathLink){index, task});
}

void manifest_copy_links(Manifest *manifest, uint32_t image, const ImageEntry *from,
                         const uint32_t *tasks) {
    ImageEntry *entry = manifest_image(manifest, image);
    bool has_path = false;
    guint index = 0;
    for (guint i = 0; i < from->links->len; i++) {
        const PathLink *link = &g_array_index(from->links, PathLink, i);
        if (i == 0 || link->path != link[-1].path)
            has_path = find_path(manifest, entry, from->paths->pdata[link->path], &index);
        if (has_path && tasks[link->task] != TASK_LEFT_OUT)
            add_link(entry, (PathLink){index, tasks[link->task]});
    }
}

bool path_links_encode(const Manifest *manifest, GString *out) {
    bool any = false;
    for (uint32_t i = 0; i < manifest->images->len; i++) {
        ImageEntry *image = manifest_image(manifest, i);
        drop_repeats(image);
        const PathLink *links = (const void *)image->links->data;
        guint next = 0, n = image->links->len;
        for (guint path = 0; image->kind == IMAGE_FILE && path < image->paths->len; path++) {
            for (uint32_t end = 0; next < n && links[next].path == path; next++) {
                put_varint(out, links[next].task + 1 - end);
                end = links[next].task + 1;
            }
            put_varint(out, 0);
        }
        any |= next > 0;
    }
    return any;
}

bool path_links_decode(Manifest *manifest, Cursor in) {
    const GArray *kinds = manifest->task_kinds;
    uint64_t n_tasks = manifest_stored_tasks(manifest);
    /* For each task, the latest path that it was linked to, counted from 1 through all images. */
    g_autofree uint32_t *latest = g_new0(uint32_t, in.at ? manifest->tasks->len + 1 : 1);
    for (uint32_t i = 0, n_paths = 0; in.at && i < manifest->images->len; i++) {
        ImageEntry *image = manifest_image(manifest, i);
        for (guint path = 0; image->kind == IMAGE_FILE && path < image->paths->len; path++) {
            n_paths++;
            for (uint64_t end = 0, step; (step = cursor_below(&in, n_tasks - end + 1));) {
                end += step;
                uint32_t task = kinds ? g_array_index(kinds, uint32_t, end - 1) : (uint32_t)end - 1;
                if (latest[task] != n_paths)
                    g_array_append_vals(image->links, &(PathLink){path, task}, 1);
                latest[task] = n_paths;
            }
        }
    }
    return !in.failed;
}
