#include "daemon/slice/open_slice.h"
#include "tests/lib/store/history.h"

/* Counts samples at random among a seeded record's counts, and gives it the slice's instead.
 * Returns what should be stored. */
static Found count_samples(JournalRecord *record, uint32_t n) {
    g_autoptr(GRand) random = g_rand_new_with_seed(n);
    RecordCount *counts = (void *)record->counts->data;
    for (guint i = 0; i < record->counts->len; i++)
        counts[i].samples = 0;
    OpenSlice *slice = open_slice_new(1, 0, 1);
    for (uint32_t i = 0; i < n; i++) {
        RecordCount *count = &counts[g_rand_int_range(random, 0, (int)record->counts->len)];
        RecordCount added = *count;
        added.samples = i % 1000 == 7 ? UINT64_C(5) << 31 : 1 + i % 3;
        open_slice_count(slice, &added);
        count->samples += added.samples;
    }
    Found expected = found_in_record(record);
    g_array_unref(record->counts);
    record->counts = g_array_ref(slice->record->counts);
    open_slice_free(slice);
    return expected;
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

static void samples_are_stored_as_they_were_counted(G_GNUC_UNUSED void **state) {
    const uint32_t sizes[][2] = {{1, 0}, {1, 1}, {30, 500}, {3000, 200000}, {90000, 140000}};
    for (uint32_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        g_autoptr(JournalRecord) record = seeded_record(i + 1, sizes[i][0]);
        Found expected = count_samples(record, sizes[i][1]);
        journal_record_pack(record);
        assert_stored(record, expected);
    }
}

static void a_slice_of_repeats_stays_small(G_GNUC_UNUSED void **state) {
    OpenSlice *slice = open_slice_new(1, 0, 1);
    for (uint32_t i = 0; i < 1000000; i++)
        open_slice_count(slice,
                         &(RecordCount){.offset = i % 1000, .samples = 1, .task = i / 1000 % 10});
    assert_in_range(open_slice_size(slice), 10000, 100000);
    assert_int_equal(journal_record_samples(slice->record), 1000000);
    open_slice_free(slice);
}

static void a_packed_record_keeps_to_the_cap_on_images(G_GNUC_UNUSED void **state) {
    g_autoptr(JournalRecord) rows = seeded_record(1, 2000);
    count_samples(rows, 5000);
    guint n_images = rows->manifest->images->len;
    journal_record_limit_images(rows, 1);
    assert_int_equal(rows->manifest->images->len, n_images + 1);

    g_autoptr(JournalRecord) packed = seeded_record(1, 2000);
    count_samples(packed, 5000);
    journal_record_pack(packed);
    journal_record_limit_images(packed, 1);
    assert_stored(packed, found_in_record(rows));
}

/* A sample whose stack had to wait is counted after later ones. */
static void tasks_are_listed_in_the_order_of_their_first_samples(G_GNUC_UNUSED void **state) {
    OpenSlice *slice = open_slice_new(1, 0, 1);
    manifest_add_slice(slice->record->manifest, &(Slice){.n_meters = 1},
                       &(Meter){.event = "cpu-clock", .period = 1});
    MappedCode *code = mapped_code_new(IMAGE_LABEL, LABEL_ANONYMOUS);
    uint32_t image = open_slice_code_number(slice, code), tasks[3];
    const char *const names[] = {"before", "unused", "after"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        tasks[i] =
            open_slice_add_task(slice, &(Task){.pid = 5, .tid = 6, .thread_comm = names[i]}, NULL);
    open_slice_count(slice, &(RecordCount){.samples = 1, .image = image, .task = tasks[2]});
    open_slice_count(slice, &(RecordCount){.samples = 1, .image = image, .task = tasks[0]});
    g_autoptr(JournalRecord) record = open_slice_finish(slice, &(OpenSliceNaming){.config = NULL});
    assert_int_equal(record->manifest->tasks->len, 2);
    assert_string_equal(manifest_task(record->manifest, 0)->thread_comm, "before");
    assert_string_equal(manifest_task(record->manifest, 1)->thread_comm, "after");
    open_slice_free(slice);
    mapped_code_unref(code);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        store_test(samples_are_stored_as_they_were_counted),
        cmocka_unit_test(a_slice_of_repeats_stays_small),
        cmocka_unit_test(tasks_are_listed_in_the_order_of_their_first_samples),
        store_test(a_packed_record_keeps_to_the_cap_on_images),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
