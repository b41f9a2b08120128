/* The files of two stores, or of a store and its copy, in one folder. */
#include "lib/store/check.h"
#include "tests/lib/retention/busy_host.h"

static BusyHost *host_new(void) {
    return busy_host_new((RetentionLimits){NS_PER_DAY, 30 * NS_PER_DAY, GIB}, 10 * NS_PER_MINUTE,
                         20);
}

static void run_for(BusyHost *host, unsigned n_slices) {
    for (unsigned i = 0; i < n_slices; i++)
        busy_step(host);
}

static void merge_all(BusyHost *host) {
    assert_true(retention_seal(host->retention, host->now_ns + 2 * (int64_t)NS_PER_DAY, NULL));
    g_autoptr(GPtrArray) warnings = retention_take_warnings(host->retention);
    assert_int_equal(warnings->len, 0);
}

/* Files that are there already are kept beside the new ones. */
static void copy_folder(const BusyHost *from, const BusyHost *to, const char *folder) {
    g_autofree char *script = g_strdup_printf(
        "cd %s/%s && for name in *; do [ -e $name ] || continue; to=%s/%s/$name;"
        "[ ! -e $to ] || to=$(echo $to | sed -E 's/(\\.thinned)?$/-copy&/'); cp -r $name $to; done",
        from->path, folder, to->path, folder);
    int status;
    assert_true(g_spawn_sync(NULL, (char *[]){(char *)"/bin/sh", (char *)"-ec", script, NULL}, NULL,
                             0, NULL, NULL, NULL, NULL, &status, NULL));
    assert_int_equal(status, 0);
}

static void copy_all(const BusyHost *from, const BusyHost *to) {
    copy_folder(from, to, "epochs");
    copy_folder(from, to, "journal");
    copy_folder(from, to, "images");
}

static void assert_reads(const BusyHost *host, uint64_t samples) {
    g_autoptr(GError) error = NULL;
    g_autoptr(Profile) profile = busy_query(host, (Query){.keys = KEYS(KEY_ADDRESS)}, &error);
    if (!profile)
        fail_msg("%s", error->message);
    else
        assert_int_equal(profile->selected, samples);
}

static char *damage_of(const BusyHost *host) {
    g_auto(CheckResult) result = {0};
    assert_true(store_check(host->path, &result, NULL));
    g_ptr_array_extend_and_steal(result.damage, g_steal_pointer(&result.missing));
    g_ptr_array_add(result.damage, NULL);
    return g_strjoinv("\n", (char **)result.damage->pdata);
}

static void assert_sound(const BusyHost *host) {
    g_autofree char *damage = damage_of(host);
    assert_string_equal(damage, "");
}

static void another_stores_slices_are_read_sealed_and_merged(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) ours = host_new();
    g_autoptr(BusyHost) theirs = host_new();
    run_for(ours, 18);
    merge_all(ours);
    run_for(ours, 3);
    run_for(theirs, 22);
    copy_folder(theirs, ours, "epochs");
    copy_folder(theirs, ours, "journal");
    assert_reads(ours, ours->given[0].samples + theirs->given[0].samples);
    run_for(ours, 9);
    merge_all(ours);
    assert_reads(ours, ours->given[0].samples + theirs->given[0].samples);
    assert_sound(ours);
}

static void a_copy_that_is_topped_up_has_each_slice_once(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) host = host_new();
    g_autoptr(BusyHost) copy = host_new();
    run_for(host, 8);
    copy_all(host, copy);
    run_for(host, 1);
    copy_folder(host, copy, "journal");
    assert_reads(copy, host->given[0].samples);
    run_for(host, 9);
    merge_all(host);
    copy_folder(host, copy, "epochs");
    assert_reads(copy, host->given[0].samples);
    assert_sound(copy);
    merge_all(copy);
    assert_reads(copy, host->given[0].samples);
}

static void clones_that_merged_a_common_past_count_it_once(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) host = host_new();
    g_autoptr(BusyHost) clone = host_new();
    run_for(host, 12);
    copy_all(host, clone);
    clone->now_ns = host->now_ns;
    assert_true(retention_seal(clone->retention, clone->now_ns, NULL));
    run_for(host, 6);
    run_for(clone, 6);
    merge_all(host);
    merge_all(clone);
    copy_folder(clone, host, "epochs");
    merge_all(host);
    assert_reads(host, host->given[0].samples + clone->given[0].samples);
    g_autofree char *damage = damage_of(host);
    assert_non_null(strstr(damage, "some of the same slices"));
}

static void an_index_that_is_missing_is_damage(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) host = host_new();
    run_for(host, 2);
    assert_sound(host);
    ImageId id = busy_image_id(0, 0);
    g_autofree char *folder = g_build_filename("images", image_id_text(&id).text, NULL);
    assert_true(tree_remove(host->fd, folder, NULL));
    g_autofree char *damage = damage_of(host);
    assert_non_null(strstr(damage, "/lib/0.so has no names"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(another_stores_slices_are_read_sealed_and_merged),
        cmocka_unit_test(a_copy_that_is_topped_up_has_each_slice_once),
        cmocka_unit_test(clones_that_merged_a_common_past_count_it_once),
        cmocka_unit_test(an_index_that_is_missing_is_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
