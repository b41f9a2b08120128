#include "lib/store/seal.h"
#include "tests/lib/store/history.h"

#define DEPTH 64
#define FRAMES (SEAL_FRAMES_MAX / 5 * 2 / DEPTH * DEPTH)

/* Records of one `kind` have the same frames. */
static JournalRecord *record_of_stacks(uint32_t number, uint64_t kind) {
    JournalRecord *record = seeded_record(1, 0);
    manifest_slice(record->manifest, 0)->start_ns = (int64_t)(number * SLICE_NS);
    for (uint64_t stack = 0; stack < FRAMES / DEPTH; stack++) {
        RecordCount count = {.samples = number, .cpu = CPU_ANY};
        for (uint64_t depth = 0; depth < DEPTH; depth++)
            count.caller = stack_tree_add(record->stacks,
                                          &(Frame){kind << 24 | (stack + depth), 0, count.caller});
        g_array_append_val(record->counts, count);
    }
    return record;
}

static void stacks_are_whole_and_shared_on_both_sides_of_the_cap(G_GNUC_UNUSED void **state) {
    const uint64_t kinds[] = {0, 1, 0, 0};
    Found expected[G_N_ELEMENTS(kinds)];
    g_autoptr(StoreWriter) writer = writer_open();
    for (uint32_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        g_autoptr(JournalRecord) record = record_of_stacks(i + 1, kinds[i]);
        expected[i] = found_in_record(record);
        assert_true(store_writer_append(writer, record, NULL));
    }
    assert_true(store_writer_seal(writer, NULL));

    g_auto(History) history = history_read();
    assert_string_equal(history.problems->str, "");
    assert_string_equal(history.numbers->str, "1 2 3 4");
    for (guint i = 0; i < G_N_ELEMENTS(kinds); i++)
        assert_int_equal(history_at(&history, i)->digest, expected[i].digest);
    g_autoptr(Store) store = store_open(store_path, NULL);
    g_autoptr(Manifest) manifest = part_read_manifest(store->parts->pdata[0], NULL);
    assert_int_equal(manifest->n_frames, 3 * FRAMES);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        store_test(stacks_are_whole_and_shared_on_both_sides_of_the_cap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
