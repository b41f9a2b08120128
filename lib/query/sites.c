#include "lib/query/sites.h"

#include "lib/base/hash.h"

#define FRAME_KEY_SIZE offsetof(NamedFrame, number)

static guint frame_hash(const void *frame) {
    return hash_bytes(frame, FRAME_KEY_SIZE);
}

static gboolean frame_equal(const void *a, const void *b) {
    return memcmp(a, b, FRAME_KEY_SIZE) == 0;
}

static void list_free(void *list) {
    if (list)
        g_ptr_array_unref(list);
}

Sites *sites_new(void) {
    Sites *sites = g_new(Sites, 1);
    *sites = (Sites){.all = g_ptr_array_new_with_free_func(g_free),
                     .frames = g_ptr_array_new_with_free_func(g_free),
                     .index = stack_tree_new(),
                     .by_image = g_ptr_array_new_with_free_func(list_free),
                     .frame_set = g_hash_table_new(frame_hash, frame_equal),
                     .runs = g_ptr_array_new()};
    return sites;
}

void sites_free(Sites *sites) {
    if (!sites)
        return;
    g_ptr_array_unref(sites->all);
    g_ptr_array_unref(sites->frames);
    stack_tree_free(sites->index);
    g_ptr_array_unref(sites->by_image);
    g_hash_table_unref(sites->frame_set);
    g_ptr_array_unref(sites->runs);
    g_free(sites);
}

Site *sites_add(Sites *sites, const Image *image, uint64_t offset) {
    uint32_t number = stack_tree_add(sites->index, &(Frame){offset, image->number, 0});
    if (number <= sites->all->len)
        return sites->all->pdata[number - 1];
    Site *site = g_memdup2(
        &(Site){.offset = offset, .number = number, .is_function = image->language}, sizeof *site);
    g_ptr_array_add(sites->all, site);
    void **list = image_slot(sites->by_image, image);
    *list = *list ?: g_ptr_array_new();
    g_ptr_array_add(*list, site);
    return site;
}

GPtrArray *sites_of_image(const Sites *sites, const Image *image) {
    return *image_slot(sites->by_image, image);
}

void sites_add_frame(Sites *sites, Site *site, const Place *place, bool inlined,
                     uint32_t start_line) {
    NamedFrame key = {*place, inlined, sites->frames->len, start_line};
    NamedFrame *frame = g_hash_table_lookup(sites->frame_set, &key);
    if (!frame) {
        frame = g_memdup2(&key, sizeof key);
        g_ptr_array_add(sites->frames, frame);
        g_hash_table_add(sites->frame_set, frame);
    }
    if (site->n_frames++ == 0)
        site->first_frame = sites->runs->len;
    g_ptr_array_add(sites->runs, frame);
}
