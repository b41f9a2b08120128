/* everprof list: what a store holds. */
#include <inttypes.h>

#include "lib/format/layout.h"
#include "lib/store/saved.h"
#include "tools/cli/commands.h"
#include "tools/cli/reading.h"
#include "tools/formats/json.h"
#include "tools/formats/table.h"
#include "tools/report/report.h"

static const Usage usage = {
    .arguments = "[IMAGE...]",
    .summary = "Lists the epochs and saved ranges of a store, and the images that have samples, "
               "build by build.",
    .example = "everprof list\neverprof list --since 1d 'libssl*'",
};

static const char *symbols_name(const Image *image) {
    static const char *const names[] = {"none", "exported", "mini", "full"};
    if (!image_kind_has_index(image->kind))
        return NULL;
    return names[MIN(image_saved_symbols(image), SYMBOLS_FULL)];
}

static void write_epochs(const Reading *reading, FILE *out) {
    const GArray *epochs = reading->profile->epochs;
    bool several_stores = reading->query.selection.stores[1], has_selections = false;
    for (guint i = 0; i < epochs->len; i++) {
        const Epoch *epoch = &g_array_index(epochs, Epoch, i);
        several_stores |= !g_str_equal(epoch->store, reading->query.selection.stores[0]);
        has_selections |= epoch->selection && *epoch->selection;
    }
    g_autoptr(Table) table = table_new();
    table_add_columns(table, ALIGN_LEFT, "from", NULL);
    table_add_columns(table, ALIGN_RIGHT, "length", "samples", "lost", "size", NULL);
    table_add_columns(table, ALIGN_LEFT, "epoch", several_stores ? "store" : NULL, NULL);
    if (has_selections)
        table_add_columns(table, ALIGN_LEFT, "archived with", NULL);
    for (guint i = 0; i < epochs->len; i++) {
        const Epoch *epoch = &g_array_index(epochs, Epoch, i);
        table_take(table, time_format_local(epoch->span.from_ns, "%F %T"));
        table_take(table, duration_format(span_ns(epoch->span)));
        table_add(table, "%" PRIu64, epoch->samples);
        table_add(table, "%" PRIu64, epoch->lost);
        table_take(table, size_format(epoch->bytes));
        table_add(table, "%s", epoch->name ?: "(still open)");
        if (several_stores)
            table_add(table, "%s", epoch->store);
        if (has_selections)
            table_add(table, "%s", epoch->selection ?: "");
    }
    table_write(table, out);
}

/* The saved ranges of all the stores, each as if it were an epoch. */
static GArray *read_saved(const Reading *reading) {
    GArray *ranges = g_array_new(FALSE, FALSE, sizeof(Epoch));
    for (const char *const *path = reading->query.selection.stores; *path; path++) {
        auto_fd int fd = layout_open(*path, NULL);
        g_autoptr(GPtrArray) names = fd >= 0 ? saved_list(fd, NULL) : NULL;
        for (guint i = 0; names && i < names->len; i++) {
            g_autoptr(GError) error = NULL;
            SavedRange range;
            g_autoptr(Store) store = saved_open(fd, *path, names->pdata[i], &range, &error);
            if (!store) {
                cli_warning("%s", error->message);
                continue;
            }
            Epoch saved = {.store = *path,
                           .name = profile_intern(reading->profile, names->pdata[i]),
                           .span = {range.since_ns, range.until_ns}};
            for (guint p = 0; p < store->parts->len; p++)
                saved.bytes += part_disk_bytes(store->parts->pdata[p]);
            g_array_append_val(ranges, saved);
        }
    }
    return ranges;
}

static void write_saved(const Reading *reading, FILE *out) {
    g_autoptr(GArray) ranges = read_saved(reading);
    if (ranges->len == 0)
        return;
    bool several_stores = reading->query.selection.stores[1];
    g_autoptr(Table) table = table_new();
    table_add_columns(table, ALIGN_LEFT, "from", NULL);
    table_add_columns(table, ALIGN_RIGHT, "length", "size", NULL);
    table_add_columns(table, ALIGN_LEFT, "saved as", several_stores ? "store" : NULL, NULL);
    for (guint i = 0; i < ranges->len; i++) {
        const Epoch *saved = &g_array_index(ranges, Epoch, i);
        table_take(table, time_format_local(saved->span.from_ns, "%F %T"));
        table_take(table, duration_format(span_ns(saved->span)));
        table_take(table, size_format(saved->bytes));
        table_add(table, "%s", saved->name);
        if (several_stores)
            table_add(table, "%s", saved->store);
    }
    table_write(table, out);
    fputc('\n', out);
}

static void write_images(const GPtrArray *images, FILE *out) {
    g_autoptr(Table) table = table_new();
    table_add_columns(table, ALIGN_RIGHT, "samples", NULL);
    table_add_columns(table, ALIGN_LEFT, "image id", "symbols", "binary", "first seen", "last seen",
                      "path", NULL);
    for (guint i = 0; i < images->len; i++) {
        const Image *image = images->pdata[i];
        ImageIdText id = image_id_text(&image->id);
        table_add(table, "%" PRIu64, image->samples);
        table_add(table, "%.12s", image_kind_has_index(image->kind) ? id.text : "");
        table_add(table, "%s", symbols_name(image) ?: "");
        table_add(table, "%s", image_has_binary(image) ? "kept" : "");
        table_take(table, time_format_local(image->seen.from_ns, "%F %R"));
        table_take(table, time_format_local(image->seen.to_ns, "%F %R"));
        if (image->paths->len > 1)
            table_add(table, "%s (and %u more)", image->path, image->paths->len - 1);
        else
            table_add(table, "%s", image->path ?: UNKNOWN_NAME);
    }
    table_write(table, out);
}

static void write_text(const Reading *reading, const GPtrArray *images, FILE *out) {
    g_autofree char *stores = report_describe_stores(&reading->query.selection);
    table_write_fact(out, "Store", "%s", stores);
    fputc('\n', out);
    write_epochs(reading, out);
    fputc('\n', out);
    write_saved(reading, out);
    write_images(images, out);
}

static json_object *range_json(const Epoch *epoch) {
    json_object *object = json_object_new_object();
    json_add_text(object, "store", epoch->store);
    json_add_text(object, "name", epoch->name);
    json_add_span(object, epoch->span);
    json_add_count(object, "bytes", epoch->bytes);
    return object;
}

static json_object *epoch_json(const Epoch *epoch) {
    json_object *object = range_json(epoch);
    json_add_count(object, "slices", epoch->slices);
    json_add_count(object, "samples", epoch->samples);
    json_add_count(object, "lost", epoch->lost);
    json_add_text(object, "archived_with", epoch->selection);
    return object;
}

static json_object *image_json(const Image *image) {
    json_object *object = json_object_new_object();
    json_add_image(object, image);
    json_add_texts(object, "paths", (const char *const *)image->paths->pdata, image->paths->len);
    json_add_count(object, "samples", image->samples);
    json_add_span(object, image->seen);
    json_add_text(object, "symbols", symbols_name(image));
    json_object_object_add(object, "binary_kept", json_object_new_boolean(image_has_binary(image)));
    return object;
}

static void write_json(const Reading *reading, const GPtrArray *images, FILE *out) {
    const Profile *profile = reading->profile;
    g_autoptr(json_object) root = json_object_new_object();
    json_object *list = json_add_array(root, "epochs");
    for (guint i = 0; i < profile->epochs->len; i++)
        json_object_array_add(list, epoch_json(&g_array_index(profile->epochs, Epoch, i)));
    list = json_add_array(root, "saved");
    g_autoptr(GArray) ranges = read_saved(reading);
    for (guint i = 0; i < ranges->len; i++)
        json_object_array_add(list, range_json(&g_array_index(ranges, Epoch, i)));
    list = json_add_array(root, "images");
    for (guint i = 0; i < images->len; i++)
        json_object_array_add(list, image_json(images->pdata[i]));
    fprintf(out, "%s\n", json_text(root));
}

static int compare_epochs(const void *left, const void *right) {
    const Epoch *a = left, *b = right;
    return strcmp(a->store, b->store)
               ?: a->name && b->name ? strcmp(a->name, b->name)
                                     : ORDER(!a->name, !b->name);
}

bool command_list(int argc, char **argv, GError **error) {
    g_auto(Reading) reading = READING_INIT;
    g_autofree char *format_name = NULL;
    const GOptionEntry entries[] = {
        {"format", 0, 0, G_OPTION_ARG_STRING, &format_name, "text or json", "FORMAT"},
        G_OPTION_ENTRY_NULL};
    if (!reading_parse(&reading, &usage, entries, argc, argv, error))
        return false;
    int format =
        reading_choose_format(&reading, format_name, (const char *[]){"text", "json", NULL}, error);
    reading.query.images_only = true;
    reading.allow_empty |= !reading_selects(&reading);
    if (format < 0 || !reading_run(&reading, error) || !reading_open_output(&reading, error))
        return false;

    g_array_sort(reading.profile->epochs, compare_epochs);
    g_autoptr(GPtrArray) images = profile_sampled_images(reading.profile);
    if (format == 0)
        write_text(&reading, images, reading.output.stream);
    else
        write_json(&reading, images, reading.output.stream);
    return output_finish(&reading.output, error);
}
