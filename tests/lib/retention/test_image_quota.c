/* What images may take. */
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/symbols/elf_image.h"
#include "tests/lib/retention/busy_host.h"

static BusyHost *host_with_cap(uint64_t max_bytes) {
    return busy_host_new((RetentionLimits){NS_PER_DAY, NS_PER_DAY, max_bytes}, NS_PER_MINUTE, 10);
}

static void *save_indexes(void *host) {
    g_autoptr(GError) error = NULL;
    for (bool saved = true; saved;) {
        ImageId id = busy_image_id(0, g_random_int());
        saved = busy_save_index(host, &id, &error);
    }
    return GINT_TO_POINTER(error_is(error, ERROR_OVER_QUOTA));
}

static void several_writers_together_stay_within_the_share_of_names(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) host = host_with_cap(2 * MIB);
    GThread *writers[4];
    for (size_t i = 0; i < G_N_ELEMENTS(writers); i++)
        writers[i] = g_thread_new(NULL, save_indexes, host);
    for (size_t i = 0; i < G_N_ELEMENTS(writers); i++)
        assert_non_null(g_thread_join(writers[i]));
    assert_in_range(tree_allocated_bytes(host->fd, "images"), 64 * KIB, 512 * KIB);
    assert_int_equal(retention_status(host->retention).refused_names, G_N_ELEMENTS(writers));
}

static void an_index_that_is_replaced_takes_its_room_once(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) host = host_with_cap(MIB);
    ImageId id = busy_image_id(1, 0);
    for (int i = 0; i < 100; i++)
        assert_true(busy_save_index(host, &id, NULL));
}

static void a_file_that_is_given_up_returns_its_room(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) host = host_with_cap(MIB);
    ImageId id = busy_image_id(1, 0);
    for (int i = 0; i < 10; i++) {
        g_auto(ImageFile) file = IMAGE_FILE_INIT;
        g_auto(ImageQuota) room = IMAGE_QUOTA_INIT;
        assert_true(image_quota_lock(&room, host->fd, false, NULL));
        assert_true(image_file_create(&file, &room, &id, 128 * KIB, false, NULL));
    }
}

static void one_image_too_many_is_refused_and_known_ones_are_not(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) host = host_with_cap(GIB);
    ImageQuota room = IMAGE_QUOTA_INIT;
    assert_true(image_quota_lock(&room, host->fd, false, NULL));
    assert_int_equal(room.left.images, STORE_IMAGES_MAX);
    room.left.images = 1;
    image_quota_unlock(&room);
    ImageId first = busy_image_id(1, 0), second = busy_image_id(2, 0);
    g_autoptr(GError) error = NULL;
    assert_true(busy_save_index(host, &first, NULL));
    assert_false(busy_save_index(host, &second, &error));
    assert_true(error_is(error, ERROR_TOO_MANY));
    assert_true(busy_save_index(host, &first, NULL));
}

static void the_least_sampled_of_a_slices_images_go_to_overflow(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) host = host_with_cap(MIB);
    g_autoptr(JournalRecord) record = busy_slice(host);
    g_array_set_size(record->counts, 0);
    for (uint32_t i = 1; i <= 100; i++) {
        RecordCount count = {.samples = i, .image = busy_image(host, record, i), .cpu = CPU_ANY};
        g_array_append_val(record->counts, count);
    }
    assert_true(retention_append(host->retention, record, host->now_ns, NULL));
    g_autoptr(Profile) profile = busy_query(host, (Query){.images_only = true}, NULL);
    g_autoptr(GPtrArray) images = profile_sampled_images(profile);
    assert_int_equal(profile->selected, 5050);
    assert_in_range(images->len, 2, 16);
    assert_string_equal(((Image *)images->pdata[0])->path, LABEL_OVERFLOW);
    assert_string_equal(((Image *)images->pdata[1])->path, "/lib/100.so");
}

/* Keeps a small program, which `build` makes another by overwriting some of its code. */
static bool keep_build(const BusyHost *host, uint32_t build, uid_t user, ImageId *id) {
    g_autofree char *bytes = NULL;
    size_t size;
    assert_true(g_file_get_contents("/usr/bin/true", &bytes, &size, NULL));
    auto_fd int fd = memfd_create("build", MFD_CLOEXEC);
    assert_true(fd_write_all(fd, bytes, size));
    g_autoptr(ElfImage) original = elf_image_open(fd, NULL);
    g_autoptr(SymbolIndex) index = elf_image_read_index(original, NULL);
    const ImageSegment *code = &g_array_index(index->segments, ImageSegment, 0);
    assert_int_equal(pwrite(fd, &build, 4, (off_t)(code->offset + code->size / 2)), 4);
    g_autoptr(ElfImage) image = elf_image_open(fd, NULL);
    assert_true(elf_image_identify(image, id, NULL));
    uint64_t bytes_each = (size + 4095) / 4096 * 4096;
    return store_binary_keep(host->fd, id, &fd, user, 4 * bytes_each, NULL);
}

static void kept_binaries_are_shared_fairly_among_users(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) host = host_with_cap(GIB);
    ImageId ids[8];
    static const uid_t users[] = {1, 1, 1, 1, 1, 2, 2, 2};
    static const bool taken[] = {true, true, true, true, false, true, true, false};
    for (uint32_t i = 0; i < G_N_ELEMENTS(ids); i++)
        assert_int_equal(keep_build(host, i, users[i], &ids[i]), taken[i]);
    unsigned copies[3] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(ids); i++) {
        uid_t user;
        if (store_binary_charge(host->fd, &ids[i], &user, &(uint64_t){0}))
            copies[user]++;
    }
    assert_int_equal(copies[1], 2);
    assert_int_equal(copies[2], 2);
    assert_int_equal(retention_status(host->retention).refused_binaries, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(several_writers_together_stay_within_the_share_of_names),
        cmocka_unit_test(an_index_that_is_replaced_takes_its_room_once),
        cmocka_unit_test(a_file_that_is_given_up_returns_its_room),
        cmocka_unit_test(one_image_too_many_is_refused_and_known_ones_are_not),
        cmocka_unit_test(the_least_sampled_of_a_slices_images_go_to_overflow),
        cmocka_unit_test(kept_binaries_are_shared_fairly_among_users),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
