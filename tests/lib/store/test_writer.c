#include <signal.h>
#include <sys/wait.h>

#include "tests/lib/store/history.h"

static void slices_come_back_from_the_journal_and_from_epochs(G_GNUC_UNUSED void **state) {
    g_autoptr(StoreWriter) writer = writer_open();
    assert_history("", 0, NULL);
    assert_true(append_slices(writer, 1, 5));
    assert_history("1 2 3 4 5", 0, NULL);
    assert_true(store_writer_seal(writer, NULL));
    assert_history("1 2 3 4 5", 1, NULL);
    assert_true(append_slices(writer, 6, 8));
    assert_history("1 2 3 4 5 6 7 8", 1, NULL);
    assert_true(store_writer_seal(writer, NULL) && store_writer_seal(writer, NULL));
    assert_history("1 2 3 4 5 6 7 8", 2, NULL);
}

static void assert_found(const Found *expected, guint n) {
    g_auto(History) history = history_read();
    assert_string_equal(history.problems->str, "");
    assert_int_equal(history.slices->len, n);
    for (guint i = 0; i < n; i++) {
        assert_int_equal(history_at(&history, i)->samples, expected[i].samples);
        assert_int_equal(history_at(&history, i)->digest, expected[i].digest);
    }
}

/* The largest has several blocks of counts for an image, and several of frames. */
static void slices_of_any_size_come_back(G_GNUC_UNUSED void **state) {
    const uint32_t sizes[] = {0, 1, 2, 150000, 0, 17, 5000};
    Found expected[G_N_ELEMENTS(sizes)];
    g_autoptr(StoreWriter) writer = writer_open();
    for (uint32_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        g_autoptr(JournalRecord) record = seeded_record(i + 1, sizes[i]);
        expected[i] = found_in_record(record);
        assert_true(store_writer_append(writer, record, NULL));
    }
    assert_found(expected, G_N_ELEMENTS(sizes));
    assert_true(store_writer_seal(writer, NULL));
    assert_found(expected, G_N_ELEMENTS(sizes));
}

static void counts_past_32_bits_at_one_address_are_exact(G_GNUC_UNUSED void **state) {
    g_autoptr(StoreWriter) writer = writer_open();
    g_autoptr(JournalRecord) record = seeded_record(1, 0);
    RecordCount count = {.offset = 0x1234, .samples = UINT32_MAX, .cpu = CPU_ANY};
    for (int i = 0; i < 5; i++)
        g_array_append_val(record->counts, count);
    Found expected = found_in_record(record);
    assert_true(store_writer_append(writer, record, NULL));
    assert_found(&expected, 1);
    assert_true(store_writer_seal(writer, NULL));
    assert_found(&expected, 1);

    g_autoptr(Store) store = store_open(store_path, NULL);
    assert_int_equal(part_summary(store->parts->pdata[0])->samples, 5 * (uint64_t)UINT32_MAX);
}

static void slices_stay_in_the_order_written_whatever_their_times(G_GNUC_UNUSED void **state) {
    g_autoptr(StoreWriter) writer = writer_open();
    for (int round = 0; round < 2; round++)
        assert_true(append_slices(writer, 9, 9) && append_slices(writer, 2, 3) &&
                    store_writer_seal(writer, NULL));
    assert_history("9 2 3 9 2 3", 2, NULL);
}

static void a_killed_writer_s_journal_is_sealed_by_the_next(G_GNUC_UNUSED void **state) {
    pid_t child = fork();
    if (child == 0) {
        StoreWriter *doomed = store_writer_open(store_fd, store_path, NULL);
        if (doomed && append_slices(doomed, 1, 3))
            raise(SIGKILL);
        _exit(1);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status));
    assert_history("1 2 3", 0, NULL);

    g_autoptr(StoreWriter) writer = writer_open();
    assert_true(append_slices(writer, 4, 4) && store_writer_seal(writer, NULL));
    assert_history("1 2 3 4", 1, NULL);
}

static void a_journal_that_outlives_its_epoch_counts_nothing_twice(G_GNUC_UNUSED void **state) {
    g_autoptr(StoreWriter) writer = writer_open();
    assert_true(append_slices(writer, 1, 3));
    g_autofree char *name = first_in("journal", "");
    g_autoptr(GString) journal = file_get(name);
    assert_true(store_writer_seal(writer, NULL));
    store_writer_free(writer);
    file_put(name, journal->str, journal->len);
    assert_history("1 2 3", 1, NULL);

    writer = writer_open();
    assert_true(append_slices(writer, 4, 5));
    assert_history("1 2 3 4 5", 1, NULL);
    assert_true(store_writer_seal(writer, NULL));
    assert_history("1 2 3 4 5", 2, NULL);
    g_autoptr(GPtrArray) left = folder_list(store_fd, "journal", NULL);
    assert_int_equal(left->len, 0);
}

static void a_half_written_epoch_is_unseen_and_then_replaced(G_GNUC_UNUSED void **state) {
    g_autoptr(StoreWriter) writer = writer_open();
    assert_true(append_slices(writer, 1, 2));
    assert_int_equal(mkdirat(store_fd, "epochs/" TEMPORARY_PREFIX "epoch", 0700), 0);
    file_put("epochs/" TEMPORARY_PREFIX "epoch/manifest", "EPBS", 4);
    assert_history("1 2", 0, NULL);
    assert_true(store_writer_seal(writer, NULL));
    assert_history("1 2", 1, NULL);
}

#define RACED_SLICES 90

static gint n_appended;

static void *write_and_rotate(void *writer) {
    bool written = true;
    for (uint32_t number = 1; number <= RACED_SLICES; number++) {
        written = written && append_slices(writer, number, number);
        g_atomic_int_inc(&n_appended);
        written = written && (number % 3 != 0 || store_writer_seal(writer, NULL));
    }
    return written ? writer : NULL;
}

static bool has_each_slice_once(const Found *expected, guint at_least) {
    g_auto(History) history = history_read();
    bool right = history.problems->len == 0 && history.slices->len >= at_least &&
                 history.slices->len <= RACED_SLICES;
    for (guint i = 0; right && i < history.slices->len; i++)
        right = history_at(&history, i)->digest == expected[i].digest;
    if (!right)
        print_error("after %u: %s\n%s", at_least, history.numbers->str, history.problems->str);
    return right;
}

static void a_reader_that_races_rotation_sees_each_slice_once(G_GNUC_UNUSED void **state) {
    Found expected[RACED_SLICES];
    for (uint32_t i = 0; i < RACED_SLICES; i++)
        expected[i] = expected_in(i + 1);
    g_autoptr(StoreWriter) writer = writer_open();
    GThread *thread = g_thread_new("writer", write_and_rotate, writer);
    bool right = true;
    for (guint before = 0; right && before < RACED_SLICES;) {
        before = g_atomic_int_get(&n_appended);
        right = has_each_slice_once(expected, before);
    }
    assert_non_null(g_thread_join(thread));
    assert_true(right);
}

static void a_second_writer_is_refused_until_the_first_has_gone(G_GNUC_UNUSED void **state) {
    g_autoptr(StoreWriter) writer = writer_open();
    assert_true(append_slices(writer, 1, 1));
    g_autoptr(GError) error = NULL;
    assert_null(store_writer_open(store_fd, store_path, &error));
    assert_true(error_is(error, ERROR_BUSY));
    assert_contains(error->message, "another everprofd is writing");
    assert_true(append_slices(writer, 2, 2));
    store_writer_free(writer);
    writer = writer_open();
    assert_history("1 2", 0, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        store_test(slices_come_back_from_the_journal_and_from_epochs),
        store_test(slices_of_any_size_come_back),
        store_test(counts_past_32_bits_at_one_address_are_exact),
        store_test(slices_stay_in_the_order_written_whatever_their_times),
        store_test(a_killed_writer_s_journal_is_sealed_by_the_next),
        store_test(a_journal_that_outlives_its_epoch_counts_nothing_twice),
        store_test(a_half_written_epoch_is_unseen_and_then_replaced),
        store_test(a_reader_that_races_rotation_sees_each_slice_once),
        store_test(a_second_writer_is_refused_until_the_first_has_gone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
