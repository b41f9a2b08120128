#include "tools/export/one_image.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "tools/cli/cli.h"

#define MOST_LISTED 8

static const char *path_of(const Image *image) {
    return image->path ?: UNKNOWN_NAME;
}

static bool refuse_several(const GPtrArray *images, GError **error) {
    g_autoptr(GString) list = g_string_new(NULL);
    bool share_path = true;
    for (guint i = 0; i < images->len; i++) {
        const Image *image = images->pdata[i];
        share_path &= g_str_equal(path_of(image), path_of(images->pdata[0]));
        if (i >= MOST_LISTED)
            continue;
        g_autofree char *path = text_printable(path_of(image));
        g_autofree char *last = time_format_local(image->seen.to_ns, "%F %T");
        g_string_append_printf(list, "\n  %.12s  %s, %" PRIu64 " samples until %s",
                               image_id_text(&image->id).text, path, image->samples, last);
    }
    return FAIL(error, ERROR_USAGE, "this format holds one build of one file, and %u %s:%s",
                images->len,
                share_path ? "builds are selected; choose one with --image-id"
                           : "images are selected; name one, or choose it with --image-id",
                list->str);
}

bool one_image_open(OneImage *image, const Query *query, const Profile *profile, GError **error) {
    if (query_is_of_waits(query))
        return FAIL(error, ERROR_USAGE, "an optimiser needs to know where code ran; drop --waits");
    g_autoptr(GPtrArray) images = profile_sampled_images(profile);
    if (images->len == 0)
        return FAIL(error, ERROR_NOT_FOUND,
                    "no samples are selected, and this format cannot be empty; `everprof list` "
                    "shows the images that have some");
    if (images->len > 1)
        return refuse_several(images, error);
    const Image *only = images->pdata[0];
    image->path = path_of(only);
    if (only->kind == IMAGE_UNVERIFIED)
        return FAIL(error, ERROR_NOT_FOUND,
                    "%s could not be read while it ran, so its build is unknown; record it again "
                    "where it can be read",
                    image->path);
    if (only->kind != IMAGE_FILE)
        return FAIL(error, ERROR_UNSUPPORTED,
                    "%s is no program or shared library; name one that `everprof list` shows",
                    image->path);
    image->annotation = annotation_new(profile, &query->names);
    image->subject = annotation_subject(image->annotation, only);
    image->event = profile_event(profile, 0);
    if (profile->events->len > 1)
        cli_notice("this format holds one event, so it has %s; --event picks another",
                   image->event->name);
    return image->subject->names ||
           FAIL(error, ERROR_DAMAGED, "the symbols of %s cannot be read; run `everprof check`",
                image->path);
}

void one_image_clear(OneImage *image) {
    annotation_free(image->annotation);
}

double one_image_weight(const OneImage *image, const Row *row) {
    return (double)row->amounts[0].count / (double)MAX(event_mean_period(image->event), 1);
}

bool one_image_check_placed(const OneImage *image, const char *lack, GError **error) {
    uint64_t all = image->event->selected.samples;
    if (image->placed == 0)
        return FAIL(error, ERROR_NOT_FOUND, "%s: all its samples are in code that %s", image->path,
                    lack);
    if (image->placed < all)
        cli_notice("%s: %" PRIu64 " of %" PRIu64 " samples are left out, being in code that %s",
                   image->path, all - image->placed, all, lack);
    return true;
}

bool name_is_printable(const char *name) {
    g_autofree char *printable = name && *name ? text_printable(name) : NULL;
    return printable && g_str_equal(printable, name);
}
