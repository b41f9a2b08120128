/* The two ways to read only some of the samples: a subset, and the overview of thinned history. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/base/files.h"
#include "lib/query/named_stacks.h"
#include "lib/query/query.h"
#include "lib/select/subset.h"
#include "tests/support/scripted_store.h"

#define MINUTES 120
#define PLACES 100 /* of each function */
#define PERIOD 1000
#define SAMPLES (MINUTES * PLACES * (1 + 3))

static char *folder, *store;

/* `light` has a quarter of the samples, and every minute is alike. */
static int make_store(G_GNUC_UNUSED void **state) {
    g_autoptr(GString) script = g_string_new("event cpu-clock\n"
                                             "task t pid=7 app=/app\n"
                                             "image app path=/app\n"
                                             "symbol app main 0x401000 0x100\n"
                                             "symbol app light 0x401100 0x100\n"
                                             "symbol app heavy 0x401200 0x100\n");
    for (int minute = 0; minute < MINUTES; minute++) {
        g_string_append_printf(script, "slice 2026-03-01T%02d:%02d:00Z seconds=60 stacks=1\n",
                               minute / 60, minute % 60);
        for (int place = 0; place < PLACES; place++)
            g_string_append_printf(script,
                                   "count t app light+%d 1 from=app:main\n"
                                   "count t app heavy+%d 3 from=app:main\n",
                                   place, place);
    }
    g_string_append(script, "thin seed=1\n");
    folder = g_dir_make_tmp(NULL, NULL);
    store = g_build_filename(folder, "store", NULL);
    return scripted_store_write(store, script->str, NULL) ? 0 : -1;
}

static int remove_store(G_GNUC_UNUSED void **state) {
    bool is_removed = tree_remove(AT_FDCWD, folder, NULL);
    g_free(store);
    g_free(folder);
    return is_removed ? 0 : -1;
}

static Profile *read_stacks(Selection selection) {
    selection.stores = (const char *[]){store, NULL};
    selection.range = (TimeRange){TIME_EARLIEST, TIME_LATEST};
    Profile *profile = query_run(
        &(Query){.selection = selection, .keys = KEYS(KEY_PROCESS), .stacks = FRAMES_REAL}, NULL);
    assert_non_null(profile);
    return profile;
}

/* Also checks that each sample has its process, its caller and its period. */
static uint64_t samples_of_light(const Profile *profile) {
    const Stacks *stacks = profile->stacks;
    uint64_t samples = 0;
    for (guint i = 0; i < stacks->counts->len; i++) {
        const StackCount *count = stacks_count(stacks, i);
        const StackNode *leaf = stacks_node(stacks, count->node);
        assert_int_equal(count->origin->pid, 7);
        assert_int_equal(count->amount.count, count->amount.samples * PERIOD);
        assert_string_equal(function_name(stacks_node(stacks, leaf->caller)->frame->place.function),
                            "main");
        if (g_str_equal(function_name(leaf->frame->place.function), "light"))
            samples += count->amount.samples;
    }
    return samples;
}

/* Five standard deviations of a share of a quarter among 360 samples are 11.4 points. */
static void assert_a_quarter_is_light(const Profile *profile) {
    assert_in_range(samples_of_light(profile), SAMPLES * 136 / 1000, SAMPLES * 364 / 1000);
}

static void the_overview_has_a_few_samples_that_stand_for_all(G_GNUC_UNUSED void **state) {
    g_autoptr(Profile) profile = read_stacks((Selection){.overview = true});
    assert_int_equal(profile->selected, SAMPLES);
    assert_int_equal(profile->kept, MINUTES * OVERVIEW_PER_MINUTE);
    assert_int_equal(profile->coverage.lost, 0);
    assert_a_quarter_is_light(profile);
}

/* A minute has four times the weight, so a draw at fixed intervals would meet the same places. */
static void a_subset_draws_one_sample_for_each_weight(G_GNUC_UNUSED void **state) {
    const SubsetWeight weights[] = {{"cpu-clock", 100}, {.weight = 0}};
    g_autoptr(Profile) profile = read_stacks((Selection){.subset = weights});
    assert_in_range(profile->selected, SAMPLES - 100, SAMPLES + 100);
    assert_in_range(profile->kept, SAMPLES / 100 - 10, SAMPLES / 100 + 1);
    assert_a_quarter_is_light(profile);
}

static void an_event_with_no_weight_is_read_whole(G_GNUC_UNUSED void **state) {
    const SubsetWeight weights[] = {{"cycles", 100}, {.weight = 0}};
    g_autoptr(Profile) profile = read_stacks((Selection){.subset = weights});
    assert_int_equal(profile->kept, SAMPLES);
    assert_int_equal(samples_of_light(profile), SAMPLES / 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_overview_has_a_few_samples_that_stand_for_all),
        cmocka_unit_test(a_subset_draws_one_sample_for_each_weight),
        cmocka_unit_test(an_event_with_no_weight_is_read_whole),
    };
    return cmocka_run_group_tests(tests, make_store, remove_store);
}
