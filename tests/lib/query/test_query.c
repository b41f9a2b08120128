#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/query/query.h"
#include "tests/support/scripted_store.h"

static const char three_epochs[] = "event cpu-clock\n"
                                   "task t pid=1\n"
                                   "image a path=/a\n"
                                   "slice 2026-03-01T10:00:00Z\n"
                                   "count t a 1 1\n"
                                   "seal\n"
                                   "slice 2026-03-01T12:00:00Z\n"
                                   "count t a 1 20\n"
                                   "seal\n"
                                   "slice 2026-03-01T11:00:00Z\n"
                                   "count t a 1 300\n"
                                   "seal\n";

static int make_store(void **state) {
    *state = g_dir_make_tmp("everprof-query-XXXXXX", NULL);
    return !*state || !scripted_store_write(*state, three_epochs, NULL);
}

static int remove_store(void **state) {
    g_autofree char *store = *state;
    return !tree_remove(AT_FDCWD, store, NULL);
}

static Profile *run(const char *store, QueryProgress *progress, void *data) {
    Query query = {.selection = {.stores = (const char *[]){store, NULL},
                                 .range = {TIME_EARLIEST, TIME_LATEST}},
                   .keys = {{KEY_IMAGE}, 1},
                   .progress = progress,
                   .progress_data = data};
    Profile *profile = query_run(&query, NULL);
    assert_non_null(profile);
    return profile;
}

/* As retention would, once the reader has the oldest epoch's manifest. */
static void remove_oldest_epoch(G_GNUC_UNUSED const char *stage, G_GNUC_UNUSED double done,
                                void *store) {
    g_autofree char *folder = g_build_filename(store, "epochs", NULL);
    g_autoptr(GPtrArray) names = folder_list(AT_FDCWD, folder, NULL);
    auto_fd int fd = folder_open(AT_FDCWD, folder);
    if (names->len == 3)
        assert_true(tree_remove(fd, names->pdata[0], NULL));
}

static void an_epoch_removed_meanwhile_starts_the_query_again(void **state) {
    g_autoptr(Profile) profile = run(*state, remove_oldest_epoch, *state);
    assert_int_equal(profile->coverage.samples, 320);
    assert_int_equal(profile->selected, 320);
    assert_int_equal(profile->warnings->len, 0);
}

static void a_clock_stepped_back_loses_no_slice_and_keeps_gaps_in_order(void **state) {
    g_autoptr(Profile) profile = run(*state, NULL, NULL);
    assert_int_equal(profile->selected, 321);
    assert_int_equal(span_ns(profile->coverage.span), 7210 * NS_PER_SECOND);
    assert_int_equal(profile->coverage.gaps->len, 2);
    for (guint i = 0; i < 2; i++)
        assert_int_equal(span_ns(g_array_index(profile->coverage.gaps, Gap, i).span),
                         3590 * NS_PER_SECOND);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(an_epoch_removed_meanwhile_starts_the_query_again,
                                        make_store, remove_store),
        cmocka_unit_test_setup_teardown(a_clock_stepped_back_loses_no_slice_and_keeps_gaps_in_order,
                                        make_store, remove_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
