/* Forged archives that would take far more memory than their size, and honest large ones. */
#include <sys/mman.h>

#include "lib/format/bytes.h"
#include "lib/query/query.h"
#include "lib/store/archive_writer.h"
#include "tests/lib/store/history.h"

#define GROUP_COUNTS 8192

static const ImageId image = {{1}};

static ArchiveLayer *layer_new(uint32_t n_events) {
    ArchiveLayer *layer = archive_layer_new();
    manifest_add_host(layer->manifest, &(Host){0});
    manifest_add_task(layer->manifest, &(Task){0});
    g_autofree Meter *meters = g_new0(Meter, n_events);
    for (uint32_t i = 0; i < n_events; i++) {
        g_autofree char *name = g_strdup_printf("e%u", i);
        meters[i] = (Meter){.event = manifest_intern(layer->manifest, name), .period = 1};
    }
    manifest_add_slice(layer->manifest, &(Slice){.sequence = 1, .n_meters = n_events}, meters);
    manifest_add_image(layer->manifest, &image, IMAGE_UNVERIFIED, "/app");
    return layer;
}

/* Each at an offset of its own. Without `random`, they compress as far as they may. */
static void add_counts(ArchiveLayer *layer, uint32_t n_groups, GRand *random) {
    g_autofree Count *counts = g_new0(Count, GROUP_COUNTS);
    uint64_t offset = 0;
    for (uint32_t group = 0; group < n_groups; group++) {
        for (Count *count = counts; count < counts + GROUP_COUNTS; count++) {
            offset += random ? (uint64_t)g_rand_int_range(random, 1, 300) : 1;
            *count = (Count){.offset = offset, .samples = 1};
        }
        archive_layer_add(layer, 0, &(CountGroup){0, 0, 0, CPU_ANY, GROUP_COUNTS, counts});
    }
}

/* Takes the layer. */
static Profile *query_archive_of(ArchiveLayer *layer, GError **error) {
    g_autofree char *path = g_build_filename(store_path, "archive", NULL);
    g_autoptr(FILE) out = fopen(path, "we");
    g_autoptr(ArchiveWriter) writer = archive_writer_new(out);
    archive_writer_add_part(writer, &(ArchiveSelection){"", "", ""}, false, FOLDING_NONE,
                            (ArchiveLayer *[N_LAYERS]){[LAYER_ADDRESSES] = layer});
    archive_layer_free(layer);
    archive_writer_finish(writer);
    fflush(out);
    Query query = {.selection = {.stores = (const char *[]){path, NULL},
                                 .range = {TIME_EARLIEST, TIME_LATEST}},
                   .keys = KEYS(KEY_ADDRESS)};
    return query_run(&query, error);
}

static void assert_refusal(const GError *error) {
    assert_true(error_is(error, ERROR_TOO_MANY));
    assert_contains(error->message, "out of proportion to its size");
}

static void tables_of_too_many_tasks_are_refused(G_GNUC_UNUSED void **state) {
    const size_t n_tasks = 4000000, task_bytes = 9;
    g_autoptr(GString) raw = g_string_new_len("\0\0\0", 3); /* no strings, hosts or slices */
    put_varint(raw, n_tasks);
    size_t start = raw->len;
    memset(g_string_set_size(raw, start + n_tasks * task_bytes)->str + start, 0,
           n_tasks * task_bytes);
    g_autoptr(GString) block = g_string_new(NULL);
    block_append(block, BLOCK_TABLES, NULL, raw->str, raw->len);
    auto_fd int fd = memfd_create("tables", MFD_CLOEXEC);
    assert_true(fd_write_all(fd, block->str, block->len));
    g_autoptr(GError) error = NULL;
    assert_null(manifest_read(&(Extent){fd, 0, block->len}, &(PartSummary){0}, EACH_TASK, &error));
    assert_refusal(error);
}

static ArchiveLayer *layer_of_repeated_paths(void) {
    ArchiveLayer *layer = layer_new(1);
    add_counts(layer, 1, NULL);
    g_autofree char *text = g_strnfill(8000, '/');
    const char *path = manifest_intern(layer->manifest, text);
    for (uint8_t i = 0; i < 5; i++) {
        uint32_t index = manifest_add_image(layer->manifest, &(ImageId){{2, i}}, IMAGE_LABEL, NULL);
        for (int p = 0; p < IMAGE_PATHS_MAX; p++)
            g_ptr_array_add(manifest_image(layer->manifest, index)->paths, (char *)path);
    }
    return layer;
}

static void a_long_path_counts_each_time_and_the_cap_can_be_raised(G_GNUC_UNUSED void **state) {
    g_autoptr(GError) error = NULL;
    assert_null(query_archive_of(layer_of_repeated_paths(), &error));
    assert_refusal(error);
    g_setenv("EVERPROF_READ_MEMORY", "1G", TRUE);
    g_autoptr(Profile) profile = query_archive_of(layer_of_repeated_paths(), NULL);
    g_unsetenv("EVERPROF_READ_MEMORY");
    assert_int_equal(profile->selected, GROUP_COUNTS);
}

static void too_many_rows_of_many_events_are_refused(G_GNUC_UNUSED void **state) {
    ArchiveLayer *layer = layer_new(250);
    add_counts(layer, 64, NULL);
    g_autoptr(GError) error = NULL;
    assert_null(query_archive_of(layer, &error));
    assert_refusal(error);
}

static void a_million_addresses_of_a_real_density_are_read(G_GNUC_UNUSED void **state) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    ArchiveLayer *layer = layer_new(1);
    add_counts(layer, 128, random);
    g_autoptr(Profile) profile = query_archive_of(layer, NULL);
    assert_int_equal(profile->rows->len, 128 * GROUP_COUNTS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        store_test(tables_of_too_many_tasks_are_refused),
        store_test(a_long_path_counts_each_time_and_the_cap_can_be_raised),
        store_test(too_many_rows_of_many_events_are_refused),
        store_test(a_million_addresses_of_a_real_density_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
