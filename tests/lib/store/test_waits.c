/* What becomes of waits when a store is swept, saved or damaged. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <unistd.h>

#include "lib/base/files.h"
#include "lib/format/layout.h"
#include "lib/query/query.h"
#include "lib/retention/sweep.h"
#include "lib/store/saved.h"
#include "tests/support/scripted_store.h"

#define DECLARATIONS              \
    "event cpu-clock\n"           \
    "task t pid=7 app=/bin/app\n" \
    "image app path=/bin/app\n"   \
    "image lib path=/lib/lib\n"   \
    "image unused path=/unused\n" \
    "waits on\n"
#define PARKED(start) \
    "slice 2026-03-01T10:00:" start "Z stacks=1\nwait t app 0 10000 ran=0 from=lib:0\n"

static char *folder;

static int make_folder(G_GNUC_UNUSED void **state) {
    return !(folder = g_dir_make_tmp("everprof-XXXXXX", NULL));
}

static int remove_folder(G_GNUC_UNUSED void **state) {
    g_autofree char *path = g_steal_pointer(&folder);
    return !tree_remove(AT_FDCWD, path, NULL);
}

static Profile *read_waits(const char *saved) {
    Query query = {.selection = {.stores = (const char *[]){folder, NULL},
                                 .samples = SAMPLES_OF_WAITS,
                                 .range = {TIME_EARLIEST, TIME_LATEST},
                                 .saved = saved},
                   .keys = KEYS(KEY_STATE)};
    Profile *profile = query_run(&query, NULL);
    assert_non_null(profile);
    return profile;
}

static guint images_after_sweep(void) {
    g_autoptr(Store) store = store_open(folder, NULL);
    g_autoptr(GHashTable) kept = image_set_new();
    assert_true(sweep_images(store, kept, INT64_MAX, NULL));
    g_autoptr(GPtrArray) names = folder_list(store->fd, STORE_IMAGES, NULL);
    return names->len;
}

static void images_that_only_waits_have_are_kept(G_GNUC_UNUSED void **state) {
    assert_true(scripted_store_write(folder, DECLARATIONS PARKED("00") PARKED("10"), NULL));
    assert_int_equal(images_after_sweep(), 2);
    assert_true(scripted_store_write(folder, "seal", NULL));
    assert_int_equal(images_after_sweep(), 2);
    assert_true(scripted_store_write(folder, "thin", NULL));
    assert_int_equal(images_after_sweep(), 2);
}

static void a_saved_range_has_its_own_waits_and_their_images(G_GNUC_UNUSED void **state) {
    assert_true(scripted_store_write(
        folder, DECLARATIONS PARKED("00") PARKED("10") PARKED("20") "seal", NULL));
    g_autoptr(Store) store = store_open(folder, NULL);
    Part *epoch = store->parts->pdata[0];
    SavedRange range = {part_summary(epoch)->last_start_ns, part_summary(epoch)->end_ns};
    assert_true(saved_create(store, "last", range, NULL));
    assert_true(layout_remove(store->epochs_fd, part_epoch_name(epoch), NULL));
    g_autoptr(Profile) saved = read_waits("last"), history = read_waits(NULL);
    assert_int_equal(profile_event(saved, 0)->selected.count, 10 * NS_PER_SECOND);
    assert_int_equal(history->selected, 0);
    assert_int_equal(images_after_sweep(), 2);
}

static void damage_waits_of_record(guint number) {
    g_autoptr(Store) store = store_open(folder, NULL);
    const Part *record = store->parts->pdata[number];
    g_autoptr(GPtrArray) names = folder_list(store->fd, STORE_JOURNAL, NULL);
    g_autofree char *name = g_build_filename(STORE_JOURNAL, names->pdata[0], NULL);
    auto_fd int fd = openat(store->fd, name, O_WRONLY | O_CLOEXEC);
    off_t at = (off_t)(part_body(record).end - part_summary(record)->waits_size);
    assert_int_equal(pwrite(fd, "?", 1, at), 1);
}

/* The damaged record may have ended the wait, or begun others. */
static void slices_that_go_on_from_a_damaged_one_count_as_unsampled(G_GNUC_UNUSED void **state) {
    assert_true(
        scripted_store_write(folder, DECLARATIONS PARKED("00") PARKED("10") PARKED("20"), NULL));
    damage_waits_of_record(1);
    assert_true(scripted_store_write(folder, DECLARATIONS PARKED("30") PARKED("40"), NULL));
    for (int is_sealed = 0; is_sealed <= 1; is_sealed++) {
        g_autoptr(Profile) profile = read_waits(NULL);
        assert_int_equal(profile_event(profile, 0)->selected.count, 30 * NS_PER_SECOND);
        assert_true(coverage_seconds(&profile->coverage) == 30);
        assert_int_equal(profile->coverage.gaps->len, 1);
        assert_int_equal(profile->warnings->len, !is_sealed);
        assert_true(scripted_store_write(folder, "seal", NULL));
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_folder, remove_folder)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(images_that_only_waits_have_are_kept),
        TEST(a_saved_range_has_its_own_waits_and_their_images),
        TEST(slices_that_go_on_from_a_damaged_one_count_as_unsampled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
