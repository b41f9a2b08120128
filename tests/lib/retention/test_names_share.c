/* Whose indexes give way when their quarter of the store is full. */
#include <sys/stat.h>

#include "lib/store/check.h"
#include "lib/store/marks.h"
#include "lib/store/names_share.h"
#include "tests/lib/retention/busy_host.h"

#define CAP_BYTES (4 * MIB)
#define BUILDER 1000

static BusyHost *host_new(void) {
    return busy_host_new((RetentionLimits){NS_PER_DAY, NS_PER_DAY, CAP_BYTES}, NS_PER_MINUTE, 0);
}

static ImageId id_of(uint32_t image) {
    return busy_image_id(100 + image, 0);
}

/* Nine of them fit. */
static bool save(const BusyHost *host, uint32_t image, uid_t user) {
    g_autoptr(SymbolList) list = symbol_list_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (uint64_t f = 0; f < 1000; f++) {
        uint32_t noise[24];
        for (size_t i = 0; i < G_N_ELEMENTS(noise); i++)
            noise[i] = g_rand_int(random);
        g_autofree char *name = g_base64_encode((const guchar *)noise, sizeof noise);
        symbol_list_add(list, name, 16 * f, 16, UINT32_MAX, BINDING_GLOBAL);
    }
    g_autoptr(SymbolIndex) index = symbol_index_new();
    symbol_index_fill(index, list);
    ImageId id = id_of(image);
    mark_user(host->fd, &id, user);
    return store_index_save(host->fd, &id, index, NULL);
}

static void sample(BusyHost *host, uint32_t image, uint64_t samples) {
    g_autoptr(JournalRecord) record = busy_slice(host);
    RecordCount count = {
        .samples = samples, .image = busy_image(host, record, 100 + image), .cpu = CPU_ANY};
    g_array_append_val(record->counts, count);
    assert_true(retention_append(host->retention, record, host->now_ns, NULL));
}

static void run(BusyHost *host, uint32_t image, uid_t user, uint64_t samples) {
    assert_true(save(host, image, user));
    sample(host, image, samples);
}

static unsigned count_named(const BusyHost *host, uint32_t first, uint32_t last) {
    unsigned n = 0;
    for (uint32_t image = first; image <= last; image++) {
        ImageId id = id_of(image);
        n += store_index_count_symbols(host->fd, &id) > 0;
    }
    return n;
}

static void one_users_builds_displace_only_their_own(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) host = host_new();
    run(host, 0, 0, 1);
    run(host, 1, 0, 1);
    for (uint32_t image = 2; image < 22; image++)
        run(host, image, BUILDER, image == 3 ? 5000 : 100);
    run(host, 22, 0, 1);
    assert_int_equal(count_named(host, 0, 1) + count_named(host, 22, 22), 3);
    assert_int_equal(count_named(host, 3, 3), 1);
    assert_in_range(tree_allocated_bytes(host->fd, "images"), CAP_BYTES / 6, CAP_BYTES / 4);

    g_auto(CheckResult) result = {0};
    assert_true(store_check(host->path, &result, NULL));
    assert_int_equal(result.damage->len, 0);
    assert_int_equal(result.missing->len, N_IMAGES); /* those that every busy slice lists */
    assert_int_equal(result.unnamed->len, 23 - count_named(host, 0, 22));
}

static void two_busy_users_get_half_each(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) host = host_new();
    for (uint32_t image = 0; image < 24; image++)
        run(host, image, image < 12 ? 0 : BUILDER, image < 12 ? 1 : 1000);
    assert_in_range(count_named(host, 0, 11), 4, 5);
    assert_in_range(count_named(host, 12, 23), 4, 5);
}

static void a_dropped_image_returns_once_it_has_more_samples(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) host = host_new();
    for (uint32_t image = 0; image < 12; image++)
        run(host, image, 0, 10 + image);
    ImageId id = id_of(0);
    mark_set(host->fd, &id, MARK_DUE);
    assert_false(save(host, 0, 0));
    sample(host, 0, 100);
    mark_set(host->fd, &id, MARK_DUE);
    assert_true(save(host, 0, 0));
    assert_false(mark_exists(host->fd, &id, MARK_DROPPED));
}

static void the_number_of_images_is_shared_too(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) host = host_new();
    for (uint32_t image = 0; image < 3; image++)
        run(host, image, BUILDER, 10 - image);
    ImageQuota room = IMAGE_QUOTA_INIT;
    assert_true(image_quota_lock(&room, host->fd, false, NULL));
    room.left.images = 0;
    image_quota_unlock(&room);
    run(host, 3, 0, 1);
    assert_int_equal(count_named(host, 0, 1), 2);
    assert_int_equal(count_named(host, 2, 2), 0);
}

/* A small index with large unwind data, of which nine fit. Its lease has run out unless
 * `is_leased`. */
static void run_with_unwind_data(BusyHost *host, uint32_t image, uint64_t samples, bool is_leased) {
    ImageId id = id_of(image);
    g_autoptr(SymbolList) list = symbol_list_new();
    symbol_list_add(list, "main", 0, 16, UINT32_MAX, BINDING_GLOBAL);
    g_autoptr(SymbolIndex) index = symbol_index_new();
    symbol_index_fill(index, list);
    assert_true(store_index_save(host->fd, &id, index, NULL));
    g_autofree char *data = g_malloc0(92 * KIB);
    assert_true(names_share_save(host->fd, &id, IMAGE_UNWIND_FILE, data, 92 * KIB, NULL));
    sample(host, image, samples);
    g_autofree char *folder = g_build_filename("images", image_id_text(&id).text, NULL);
    if (!is_leased)
        assert_int_equal(utimensat(host->fd, folder, (struct timespec[2]){0}, 0), 0);
}

static bool has_unwind_data(const BusyHost *host, uint32_t image) {
    ImageId id = id_of(image);
    auto_fd int fd = store_image_file(host->fd, &id, IMAGE_UNWIND_FILE);
    return fd >= 0;
}

static void unused_unwind_data_goes_before_any_names(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) host = host_new();
    run_with_unwind_data(host, 0, 5000, false);
    run_with_unwind_data(host, 1, 1, true);
    for (uint32_t image = 2; image < 30; image++)
        run_with_unwind_data(host, image, image, false);
    assert_int_equal(count_named(host, 0, 29), 30);
    assert_true(has_unwind_data(host, 0) && has_unwind_data(host, 1) && has_unwind_data(host, 29));
    assert_false(has_unwind_data(host, 2));
    assert_in_range(tree_allocated_bytes(host->fd, "images"), CAP_BYTES / 6, CAP_BYTES / 4);
    assert_int_equal(retention_status(host->retention).refused_names, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_users_builds_displace_only_their_own),
        cmocka_unit_test(two_busy_users_get_half_each),
        cmocka_unit_test(a_dropped_image_returns_once_it_has_more_samples),
        cmocka_unit_test(the_number_of_images_is_shared_too),
        cmocka_unit_test(unused_unwind_data_goes_before_any_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
