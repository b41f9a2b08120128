#include "tests/lib/store/history.h"

#define JOURNAL "journal/000000000001"

/* Writes slices 1 to 3, and gives where each ends. */
static GString *write_journal(size_t ends[3]) {
    g_autoptr(StoreWriter) writer = writer_open();
    for (uint32_t i = 0; i < 3; i++) {
        assert_true(append_slices(writer, i + 1, i + 1));
        ends[i] = store_writer_journal_bytes(writer);
    }
    return file_get(JOURNAL);
}

/* Writes slices 1 and 2 into one epoch and 3 into another, and gives a file of the first. */
static char *write_epochs(const char *ending) {
    g_autoptr(StoreWriter) writer = writer_open();
    assert_true(append_slices(writer, 1, 2) && store_writer_seal(writer, NULL));
    assert_true(append_slices(writer, 3, 3) && store_writer_seal(writer, NULL));
    g_autofree char *epoch = first_in("epochs", "");
    return first_in(epoch, ending);
}

static void put_flipped(const char *name, GString *bytes, size_t at) {
    bytes->str[at] ^= (char)(1 << at % 8);
    file_put(name, bytes->str, bytes->len);
    bytes->str[at] ^= (char)(1 << at % 8);
}

/* Every byte of the headers at the start, and a spread of the rest. */
static size_t next_place(size_t at, size_t start) {
    return at + (at - start < 100 ? 1 : 53);
}

static bool has_whole(const History *history, uint32_t number) {
    for (guint i = 0; i < history->slices->len; i++)
        if (history_at(history, i)->number == number)
            return history_at(history, i)->digest == expected_in(number).digest;
    return false;
}

static uint64_t samples_in(const History *history) {
    uint64_t samples = 0;
    for (guint i = 0; i < history->slices->len; i++)
        samples += history_at(history, i)->samples;
    return samples;
}

static uint64_t all_samples(void) {
    return expected_in(1).samples + expected_in(2).samples + expected_in(3).samples;
}

static void a_torn_last_record_is_passed_over_in_silence(G_GNUC_UNUSED void **state) {
    size_t ends[3];
    g_autoptr(GString) journal = write_journal(ends);
    for (size_t size = ends[1]; size < ends[2]; size = next_place(size, ends[1])) {
        file_put(JOURNAL, journal->str, size);
        assert_history("1 2", 0, NULL);
    }
    g_autoptr(StoreWriter) writer = writer_open();
    assert_true(append_slices(writer, 4, 4));
    assert_history("1 2 4", 0, NULL);
    assert_true(store_writer_seal(writer, NULL));
    assert_history("1 2 4", 1, NULL);
}

static void a_flipped_bit_in_the_journal_is_named_and_costs_one_slice(G_GNUC_UNUSED void **state) {
    size_t ends[3];
    g_autoptr(GString) journal = write_journal(ends);
    for (size_t at = ends[0]; at < ends[1]; at = next_place(at, ends[0])) {
        put_flipped(JOURNAL, journal, at);
        g_auto(History) history = history_read();
        assert_contains(history.problems->str, JOURNAL);
        assert_true(has_whole(&history, 1) && has_whole(&history, 3));
        assert_true(samples_in(&history) <= all_samples());
    }
}

static void reading_resumes_behind_garbage_of_any_length(G_GNUC_UNUSED void **state) {
    size_t ends[3];
    g_autoptr(GString) journal = write_journal(ends);
    /* Some put the next record's first bytes astride the end of the search's buffer. */
    const size_t lengths[] = {1, 5, 4093, 4094, 4095, 4096, 4097, 4098, 20000};
    for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++) {
        g_autofree char *garbage = g_strnfill(lengths[i], 'E');
        for (size_t at = 8000; at + 4 < lengths[i]; at += 1000)
            memcpy(garbage + at, (char[]){'E', 'P', 'B', 'S'}, 4);
        g_autoptr(GString) spoiled = g_string_new_len(journal->str, (gssize)journal->len);
        g_string_insert(spoiled, (gssize)ends[0], garbage);
        file_put(JOURNAL, spoiled->str, spoiled->len);
        assert_history("1 2 3", 0, JOURNAL);
    }
}

static void sealing_counts_damaged_samples_as_lost(G_GNUC_UNUSED void **state) {
    size_t ends[3];
    g_autoptr(GString) journal = write_journal(ends);
    g_autoptr(Store) store = store_open(store_path, NULL);
    put_flipped(JOURNAL, journal, part_body(store->parts->pdata[1]).at + BLOCK_HEADER_SIZE);
    g_autoptr(StoreWriter) writer = writer_open();
    assert_true(store_writer_seal(writer, NULL));
    g_autoptr(GPtrArray) warnings = store_writer_take_warnings(writer);
    assert_int_equal(warnings->len, 1);
    assert_contains(warnings->pdata[0], "fails its checksum");

    g_auto(History) history = history_read();
    assert_string_equal(history.problems->str, "");
    assert_true(has_whole(&history, 1) && has_whole(&history, 3));
    const Found *hurt = history_at(&history, 1);
    assert_true(hurt->lost > 0 && hurt->samples > 0);
    assert_int_equal(hurt->samples + hurt->lost, expected_in(2).samples);
}

static void assert_spoiled(const char *name, uint64_t samples_left) {
    g_auto(History) history = history_read();
    assert_contains(history.problems->str, name);
    assert_true(has_whole(&history, 3));
    assert_int_equal(samples_in(&history), samples_left);
}

static void spoil_in_every_way(const char *name, uint64_t samples_left) {
    g_autoptr(GString) bytes = file_get(name);
    for (size_t at = 0; at < bytes->len; at = next_place(at, 0)) {
        put_flipped(name, bytes, at);
        assert_spoiled(name, samples_left);
        file_put(name, bytes->str, at);
        assert_spoiled(name, samples_left);
    }
    assert_int_equal(unlinkat(store_fd, name, 0), 0);
    assert_spoiled(name, samples_left);
}

static uint64_t samples_outside(const char *name) {
    g_autoptr(Store) store = store_open(store_path, NULL);
    g_autoptr(Manifest) manifest = part_read_manifest(store->parts->pdata[0], NULL);
    uint64_t samples = all_samples();
    for (uint32_t i = 0; i < manifest->images->len; i++)
        if (strstr(name, image_id_text(&manifest_image(manifest, i)->id).text))
            samples -= manifest_image(manifest, i)->samples;
    assert_true(samples < all_samples());
    return samples;
}

static void a_damaged_sample_file_is_named_and_costs_only_its_image(G_GNUC_UNUSED void **state) {
    g_autofree char *name = write_epochs(".samples");
    spoil_in_every_way(name, samples_outside(name));
}

static void a_damaged_stacks_file_is_named_and_costs_no_sample(G_GNUC_UNUSED void **state) {
    g_autofree char *name = write_epochs("stacks");
    spoil_in_every_way(name, all_samples());
}

static void a_damaged_manifest_is_named_and_costs_only_its_epoch(G_GNUC_UNUSED void **state) {
    g_autofree char *name = write_epochs("manifest");
    spoil_in_every_way(name, expected_in(3).samples);
}

static void a_block_under_another_image_s_name_is_refused(G_GNUC_UNUSED void **state) {
    g_autoptr(GString) bytes = g_string_new(NULL);
    block_append(bytes, BLOCK_COUNTS, &(ImageId){{1}}, "counts", 6);
    file_put("block", bytes->str, bytes->len);
    auto_fd int fd = file_open_regular(store_fd, "block");
    g_autoptr(GString) own =
        block_read(&(Extent){fd, 0, bytes->len}, BLOCK_COUNTS, &(ImageId){{1}}, NULL);
    assert_string_equal(own->str, "counts");
    g_autoptr(GError) error = NULL;
    assert_null(block_read(&(Extent){fd, 0, bytes->len}, BLOCK_COUNTS, &(ImageId){{2}}, &error));
    assert_true(error_is(error, ERROR_DAMAGED));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        store_test(a_torn_last_record_is_passed_over_in_silence),
        store_test(a_flipped_bit_in_the_journal_is_named_and_costs_one_slice),
        store_test(reading_resumes_behind_garbage_of_any_length),
        store_test(sealing_counts_damaged_samples_as_lost),
        store_test(a_damaged_sample_file_is_named_and_costs_only_its_image),
        store_test(a_damaged_stacks_file_is_named_and_costs_no_sample),
        store_test(a_damaged_manifest_is_named_and_costs_only_its_epoch),
        store_test(a_block_under_another_image_s_name_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
