#include "daemon/slice/count_log.h"
#include "tests/lib/store/history.h"

/* Odd images are named a count at a time, as generated code is, and lose an offset's top bits. */
static bool name_group(RecordCount *group, G_GNUC_UNUSED void *data) {
    if (group->image % 2)
        return false;
    group->image = 0;
    return true;
}

static void name_count(RecordCount *count, G_GNUC_UNUSED void *data) {
    count->offset %= 100000;
}

static RecordCount named(RecordCount count) {
    if (!name_group(&count, NULL))
        name_count(&count, NULL);
    return count;
}

/* Logs samples at random among a seeded record's counts, and gives those counts their sums. */
static CountLog *log_samples(JournalRecord *record, uint32_t n) {
    g_autoptr(GRand) random = g_rand_new_with_seed(n);
    RecordCount *counts = (void *)record->counts->data;
    for (guint i = 0; i < record->counts->len; i++)
        counts[i].samples = 0;
    CountLog *log = count_log_new();
    for (uint32_t i = 0; i < n; i++) {
        RecordCount *count = &counts[g_rand_int_range(random, 0, (int)record->counts->len)];
        RecordCount added = *count;
        added.samples = i % 1000 == 7 ? UINT64_C(5) << 31 : 1 + i % 3;
        count_log_add(log, &added);
        count->samples += added.samples;
    }
    for (guint i = 0; i < record->counts->len; i++)
        counts[i] = named(counts[i]);
    return log;
}

static void pack(CountLog *log, JournalRecord *record) {
    g_array_set_size(record->counts, 0);
    count_log_pack(log, &(CountRenaming){name_group, name_count, NULL, NULL}, record);
    count_log_free(log);
}

static void assert_stored(JournalRecord *record, Found expected) {
    assert_int_equal(journal_record_samples(record), expected.samples);
    g_autoptr(StoreWriter) writer = writer_open();
    assert_true(store_writer_append(writer, record, NULL));
    g_auto(History) history = history_read();
    assert_string_equal(history.problems->str, "");
    const Found *found = history_at(&history, history.slices->len - 1);
    assert_int_equal(found->samples, expected.samples);
    assert_int_equal(found->digest, expected.digest);
}

static void samples_are_stored_as_they_were_named(G_GNUC_UNUSED void **state) {
    const uint32_t sizes[][2] = {{1, 0}, {1, 1}, {30, 500}, {3000, 200000}, {90000, 140000}};
    for (uint32_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        g_autoptr(JournalRecord) record = seeded_record(i + 1, sizes[i][0]);
        CountLog *log = log_samples(record, sizes[i][1]);
        Found expected = found_in_record(record);
        pack(log, record);
        assert_stored(record, expected);
    }
}

static void a_log_of_repeats_stays_small(G_GNUC_UNUSED void **state) {
    CountLog *log = count_log_new();
    for (uint32_t i = 0; i < 1000000; i++)
        count_log_add(log, &(RecordCount){.offset = i % 1000, .samples = 1, .task = i / 1000 % 10});
    assert_in_range(count_log_size(log), 10000, 100000);
    g_autoptr(GArray) offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    count_log_list_offsets(log, 0, offsets);
    assert_int_equal(offsets->len, count_log_size(log));
    count_log_free(log);
}

static void a_packed_record_keeps_to_the_cap_on_images(G_GNUC_UNUSED void **state) {
    g_autoptr(JournalRecord) rows = seeded_record(1, 2000);
    count_log_free(log_samples(rows, 5000));
    guint n_images = rows->manifest->images->len;
    journal_record_limit_images(rows, 1);
    assert_int_equal(rows->manifest->images->len, n_images + 1);

    g_autoptr(JournalRecord) packed = seeded_record(1, 2000);
    pack(log_samples(packed, 5000), packed);
    journal_record_limit_images(packed, 1);
    assert_stored(packed, found_in_record(rows));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        store_test(samples_are_stored_as_they_were_named),
        cmocka_unit_test(a_log_of_repeats_stays_small),
        store_test(a_packed_record_keeps_to_the_cap_on_images),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
