#include "lib/exact/exact_counts.h"
#include "lib/format/manifest_codec.h"
#include "tests/lib/store/history.h"

#define MINUTE_US UINT64_C(60000000)

static GArray *counts_new(const ExactCount *counts, guint n) {
    return g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(ExactCount)), counts, n);
}

static Slice *add_slice(Manifest *manifest, const ExactCount *given, guint n) {
    Slice bare = {.sequence = manifest->slices->len + 1,
                  .host = manifest_add_host(manifest, &(Host){.name = "h"})};
    Slice *slice = manifest_slice(manifest, manifest_add_slice(manifest, &bare, NULL));
    g_autoptr(GArray) counts = counts_new(given, n);
    exact_counts_set(manifest, slice, counts);
    return slice;
}

static void assert_counts(const Slice *slice, const ExactCount *expected, guint n) {
    g_autoptr(GArray) counts = counts_new(NULL, 0);
    assert_true(exact_counts_get(slice, counts, NULL));
    assert_int_equal(counts->len, n);
    for (guint i = 0; i < n; i++) {
        const ExactCount *count = &g_array_index(counts, ExactCount, i);
        assert_string_equal(count->event, expected[i].event);
        assert_int_equal(count->cpu, expected[i].cpu);
        assert_memory_equal(&count->value, &expected[i].value, sizeof count->value);
    }
}

static const ExactCount first[] = {
    {"cycles", 0, {UINT64_MAX, 10, 10, 0}},
    {"cycles", 1, {0, 10, 0, 10}},
    {"cycles", 70, {5, 8, 2, 0}},
    {"faults", EXACT_ALL_CPUS, {0, 0, 0, 0}},
};
static const ExactCount second[] = {{"branches", 1, {3, 4, 4, 0}}, {"cycles", 1, {7, 10, 5, 0}}};

static void counts_come_back_from_a_copy_of_their_slice(G_GNUC_UNUSED void **state) {
    g_autoptr(Manifest) copy = manifest_new();
    Manifest *manifest = manifest_new();
    manifest_add_slice(copy, add_slice(manifest, first, 4), NULL);
    manifest_free(manifest);
    assert_counts(manifest_slice(copy, 0), first, 4);
}

static void a_bucket_has_the_sums_of_its_slices(G_GNUC_UNUSED void **state) {
    g_autoptr(Manifest) from = manifest_new(), buckets = manifest_new();
    Slice *bucket = add_slice(buckets, first + 1, 2);
    exact_counts_merge(buckets, bucket, add_slice(from, second, 2), EXACT_BY_CPU);
    assert_counts(bucket, (ExactCount[]){second[0], {"cycles", 1, {7, 20, 5, 10}}, first[2]}, 3);
    exact_counts_merge(buckets, bucket, add_slice(from, NULL, 0), EXACT_SUM_OF_CPUS);
    assert_counts(bucket,
                  (ExactCount[]){{"branches", EXACT_ALL_CPUS, {3, 4, 4, 0}},
                                 {"cycles", EXACT_ALL_CPUS, {12, 28, 7, 10}}},
                  2);
    assert_int_equal(buckets->packed->len, 1);
}

static void counts_that_are_cut_short_are_damaged(G_GNUC_UNUSED void **state) {
    g_autoptr(Manifest) manifest = manifest_new();
    Slice slice = *add_slice(manifest, first, 3);
    g_autoptr(GArray) counts = counts_new(NULL, 0);
    while (--slice.exact.size > 0) {
        g_autoptr(GError) error = NULL;
        assert_false(exact_counts_get(&slice, counts, &error));
        assert_true(error_is(error, ERROR_DAMAGED));
        assert_int_equal(counts->len, 0);
    }
}

/* The worst case: each count is anything up to what a CPU at 4 GHz can do. */
static void a_month_of_64_cpus_by_the_minute_is_under_2_percent_of_2g(G_GNUC_UNUSED void **state) {
    g_autoptr(Manifest) manifest = manifest_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int minute = 0; minute < 60; minute++) {
        ExactCount counts[128];
        for (int i = 0; i < 128; i++)
            counts[i] = (ExactCount){
                i < 64 ? "cycles" : "instructions",
                i % 64,
                {(uint64_t)g_rand_double_range(random, 0, 240e9), MINUTE_US, MINUTE_US, 0}};
        add_slice(manifest, counts, 128);
    }
    g_autoptr(GString) hour = g_string_new(NULL);
    manifest_encode(manifest, hour);
    print_message("a month takes %zu bytes\n", hour->len * 24 * 30);
    assert_true(hour->len * 24 * 30 < 2048 * MIB / 50);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_come_back_from_a_copy_of_their_slice),
        cmocka_unit_test(a_bucket_has_the_sums_of_its_slices),
        cmocka_unit_test(counts_that_are_cut_short_are_damaged),
        cmocka_unit_test(a_month_of_64_cpus_by_the_minute_is_under_2_percent_of_2g),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
