/* What a later everprof may write: sections, flags and kinds that this one does not know. */
#include "tests/lib/store/history.h"

#include "lib/format/bytes.h"
#include "lib/retention/retention.h"
#include "lib/store/archive_writer.h"
#include "lib/store/check.h"
#include "lib/store/images.h"

#define JOURNAL "journal/000000000001"
#define NEWER "was written by a newer everprof"
/* Sections of kind 60, with three bytes each. */
#define OPTIONAL "\x78\3new"
#define REQUIRED "\x79\3new"
#define PIECE "a further piece"
#define A_YEAR_ON_NS ((int64_t)(365 * NS_PER_DAY))

static GString *take_block(Extent *rest, BlockKind kind, const ImageId *owner) {
    GString *raw = block_read(rest, kind, owner, NULL);
    assert_non_null(raw);
    return raw;
}

/* Rewrites the summary and tables that start at byte `at` of a file, with further sections. */
static void add_to_part(const char *name, uint64_t at, const char *in_summary,
                        const char *in_tables, const char *piece) {
    g_autoptr(GString) old = file_get(name);
    auto_fd int fd = file_open_regular(store_fd, name);
    Extent rest = {fd, at, old->len};
    g_autoptr(GString) summary = take_block(&rest, BLOCK_SUMMARY, NULL);
    g_autoptr(GString) tables = g_string_append(take_block(&rest, BLOCK_TABLES, NULL), in_tables);
    g_autoptr(GString) block = g_string_new(NULL);
    block_append(block, BLOCK_TABLES, NULL, tables->str, tables->len);

    g_autoptr(GString) raw = g_string_new(NULL);
    Cursor in = cursor_over(summary->str, summary->len);
    for (int field = 0; field < 8; field++)
        put_varint(raw, cursor_varint(&in));
    cursor_varint(&in);
    uint64_t body_size = cursor_varint(&in);
    put_varint(raw, block->len);
    put_varint(raw, body_size + strlen(piece));
    put_bytes(raw, in.at, cursor_left(&in));
    g_string_append(raw, in_summary);

    g_autoptr(GString) new = g_string_new_len(old->str, (gssize)at);
    block_append(new, BLOCK_SUMMARY, NULL, raw->str, raw->len);
    put_bytes(new, block->str, block->len);
    gssize piece_at = (gssize)(new->len + body_size);
    put_bytes(new, old->str + rest.at, old->len - rest.at);
    if (*piece)
        g_string_insert(new, piece_at, piece);
    file_put(name, new->str, new->len);
}

/* An epoch for each slice. Returns the manifest of the second. */
static char *write_three_epochs(StoreWriter *writer) {
    for (uint32_t number = 1; number <= 3; number++)
        assert_true(append_slices(writer, number, number) && store_writer_seal(writer, NULL));
    g_autofree char *epoch = first_in("epochs", "T000020Z");
    return g_build_filename(epoch, "manifest", NULL);
}

/* Returns its warnings, one on a line. */
static char *apply_retention(StoreWriter *writer, uint64_t fold_age_ns, uint64_t max_age_ns) {
    Retention *retention = retention_new(store_fd, store_path, writer,
                                         &(RetentionLimits){fold_age_ns, max_age_ns, GIB}, NULL, 0);
    retention_apply(retention, A_YEAR_ON_NS);
    g_autoptr(GPtrArray) warnings = retention_take_warnings(retention);
    retention_free(retention);
    g_ptr_array_add(warnings, NULL);
    return g_strjoinv("\n", (char **)warnings->pdata);
}

static void assert_same_bytes(const char *name, const GString *expected) {
    g_autoptr(GString) found = file_get(name);
    assert_true(g_string_equal(found, expected));
}

static void assert_check_refuses(const char *path, const char *words) {
    g_auto(CheckResult) result = {0};
    g_autoptr(GError) error = NULL;
    assert_false(store_check(path, &result, &error));
    assert_true(error_is(error, ERROR_UNSUPPORTED));
    assert_contains(error->message, NEWER);
    assert_contains(error->message, words);
    assert_int_equal(result.damage->len, 0);
}

static void
a_record_with_an_unknown_section_is_read_and_is_sealed_as_it_is(G_GNUC_UNUSED void **state) {
    StoreWriter *writer = writer_open();
    assert_true(append_slices(writer, 1, 2));
    uint64_t third_at = store_writer_journal_bytes(writer);
    assert_true(append_slices(writer, 3, 5));
    store_writer_free(writer);
    add_to_part(JOURNAL, third_at, OPTIONAL, OPTIONAL, PIECE);
    assert_history("1 2 3 4 5", 0, NULL);

    g_autoptr(GString) journal = file_get(JOURNAL);
    g_autoptr(StoreWriter) next = writer_open();
    assert_true(store_writer_seal(next, NULL));
    assert_history("1 2 3 4 5", 3, NULL);
    g_autofree char *name = first_in("epochs", ".record");
    g_autoptr(GString) kept = file_get(name);
    assert_memory_equal(kept->str, journal->str + third_at, kept->len);
    assert_true(g_str_has_suffix(kept->str + kept->len - strlen(PIECE), PIECE));
}

static void
an_epoch_with_an_unknown_section_is_never_thinned_but_does_expire(G_GNUC_UNUSED void **state) {
    g_autoptr(StoreWriter) writer = writer_open();
    g_autofree char *manifest = write_three_epochs(writer);
    add_to_part(manifest, 0, OPTIONAL, OPTIONAL, "");
    assert_history("1 2 3", 3, NULL);
    g_autoptr(GString) before = file_get(manifest);

    g_autofree char *warnings = apply_retention(writer, NS_PER_DAY, 1000 * NS_PER_DAY);
    assert_string_equal(warnings, "");
    assert_same_bytes(manifest, before);
    g_autoptr(Store) store = store_open(store_path, NULL);
    assert_int_equal(store->parts->len, 3);
    for (guint i = 0; i < 3; i++)
        assert_int_equal(part_folding(store->parts->pdata[i]), i == 1 ? 0 : FOLDING_THINNED);

    g_free(apply_retention(writer, NS_PER_DAY, NS_PER_DAY));
    assert_history("", 0, NULL);
}

static void a_required_section_stops_readers_and_the_next_writer(G_GNUC_UNUSED void **state) {
    StoreWriter *writer = writer_open();
    assert_true(append_slices(writer, 1, 2));
    store_writer_free(writer);
    add_to_part(JOURNAL, 0, REQUIRED, REQUIRED, "");
    g_autoptr(GString) before = file_get(JOURNAL);
    assert_check_refuses(store_path, "section kind 60");

    g_autoptr(GError) error = NULL;
    assert_null(store_writer_open(store_fd, store_path, &error));
    assert_contains(error->message, NEWER);
    assert_same_bytes(JOURNAL, before);
}

/* The summary does not tell of these, as it should. */
static void unknown_flags_and_image_kinds_are_never_sealed_as_lost(G_GNUC_UNUSED void **state) {
    for (int is_flag = 0; is_flag < 2; is_flag++) {
        g_autoptr(StoreWriter) writer = writer_open();
        g_autoptr(JournalRecord) record = seeded_record(1, USUAL_COUNTS);
        if (is_flag)
            manifest_slice(record->manifest, 0)->flags |= 1U << 20;
        else
            manifest_image(record->manifest, 0)->kind = IMAGE_UNKNOWN + 20;
        assert_true(store_writer_append(writer, record, NULL));
        g_autoptr(GString) before = file_get(JOURNAL);
        assert_check_refuses(store_path, is_flag ? "slice flags" : "image kind");

        g_autoptr(GError) error = NULL;
        assert_false(store_writer_seal(writer, &error));
        assert_contains(error->message, NEWER);
        assert_same_bytes(JOURNAL, before);
        assert_int_equal(unlinkat(store_fd, JOURNAL, 0), 0);
    }
}

static void an_epoch_that_cannot_be_read_is_neither_folded_nor_removed(G_GNUC_UNUSED void **state) {
    g_autoptr(StoreWriter) writer = writer_open();
    g_autofree char *manifest = write_three_epochs(writer);
    add_to_part(manifest, 0, "", REQUIRED, "");
    g_autoptr(GString) before = file_get(manifest);
    const uint64_t max_ages_ns[] = {1000 * NS_PER_DAY, NS_PER_DAY};
    for (size_t i = 0; i < G_N_ELEMENTS(max_ages_ns); i++) {
        g_autofree char *warnings = apply_retention(writer, NS_PER_DAY, max_ages_ns[i]);
        assert_contains(warnings, NEWER);
        assert_same_bytes(manifest, before);
    }
}

static void sum_samples(CountGroup *group, void *data) {
    for (size_t i = 0; i < group->n_counts; i++)
        *(uint64_t *)data += group->counts[i].samples;
}

/* A file of one block, that has `tail` after `raw`. */
static Extent wrap(BlockKind kind, const char *raw, size_t size, const char *tail) {
    g_autoptr(GString) all = g_string_append(g_string_new_len(raw, (gssize)size), tail);
    g_autoptr(GString) block = g_string_new(NULL);
    block_append(block, kind, NULL, all->str, all->len);
    file_put("block", block->str, block->len);
    return (Extent){file_open_regular(store_fd, "block"), 0, block->len};
}

static void counts_and_stacks_can_gain_columns(G_GNUC_UNUSED void **state) {
    /* One count of 7 samples at offset 9, and one frame at offset 9. */
    static const char counts[] = "\5\0\0\0\0\1\1\x09\1\7\0\0", frames[] = "\1\0\2\0\x09";
    static const char *const tails[] = {"", OPTIONAL, REQUIRED, "\x78\4cut"};
    static const char *const messages[] = {NULL, NULL, NEWER, "malformed"};
    g_autoptr(JournalRecord) record = seeded_record(1, 0);
    record->manifest->n_frames = 1;
    CountLimits limits = {manifest_slice(record->manifest, 0), 1, 1, 0, NULL};
    for (size_t i = 0; i < G_N_ELEMENTS(tails); i++) {
        g_autoptr(GError) of_counts = NULL;
        g_autoptr(GError) of_stacks = NULL;
        uint64_t samples = 0;
        Extent file = wrap(BLOCK_COUNTS, counts, sizeof counts - 1, tails[i]);
        counts_read(file, &limits, NULL, sum_samples, &samples, &of_counts);
        close(file.fd);
        file = wrap(BLOCK_STACKS, frames, sizeof frames - 1, tails[i]);
        g_autoptr(StackTree) tree = stack_tree_read(file, record->manifest, &of_stacks);
        close(file.fd);
        assert_int_equal(samples, messages[i] ? 0 : 7);
        if (messages[i]) {
            assert_contains(of_counts->message, messages[i]);
            assert_contains(of_stacks->message, messages[i]);
        } else {
            assert_int_equal(stack_tree_frame(tree, 1)->offset, 9);
        }
    }
}

static void an_index_with_an_unknown_section_is_not_replaced(G_GNUC_UNUSED void **state) {
    store_writer_free(writer_open());
    for (uint8_t is_required = 0; is_required < 2; is_required++) {
        ImageId id = {{is_required}};
        g_autoptr(SymbolIndex) index = symbol_index_new();
        index->machine = 62;
        assert_true(store_index_save(store_fd, &id, index, NULL));
        g_autofree char *name = g_strdup_printf("images/%s/index", image_id_text(&id).text);
        auto_fd int fd = file_open_regular(store_fd, name);
        g_autoptr(GString) raw = take_block(&(Extent){fd, 0, KIB}, BLOCK_INDEX, &id);
        g_string_append(raw, is_required ? REQUIRED : OPTIONAL);
        g_autoptr(GString) file = g_string_new(NULL);
        block_append(file, BLOCK_INDEX, &id, raw->str, raw->len);
        g_string_append(file, PIECE);
        file_put(name, file->str, file->len);

        g_autoptr(SymbolIndex) loaded = store_index_load(store_fd, &id, NULL);
        if (is_required)
            assert_check_refuses(store_path, name);
        else
            assert_int_equal(loaded->machine, 62);
        assert_true(store_index_save(store_fd, &id, index, NULL));
        assert_same_bytes(name, file);
    }
}

/* An archive with no parts and no images. */
static char *write_archive(const char *piece, const char *sections) {
    g_autoptr(GString) file = g_string_new(NULL);
    block_append(file, BLOCK_ARCHIVE, NULL, &(uint8_t){ARCHIVE_FORMAT}, 1);
    size_t contents_at = g_string_append(file, piece)->len;
    g_autoptr(GString) contents = g_string_append(g_string_new_len("\0\0\0", 3), sections);
    block_append(file, BLOCK_CONTENTS, NULL, contents->str, contents->len);
    uint64_t size_le = GUINT64_TO_LE(file->len - contents_at);
    block_append(file, BLOCK_END, NULL, &size_le, sizeof size_le);
    file_put("archive", file->str, file->len);
    return g_build_filename(store_path, "archive", NULL);
}

static void an_archive_can_gain_pieces_that_a_section_accounts_for(G_GNUC_UNUSED void **state) {
    g_autofree char *path = write_archive(PIECE, OPTIONAL);
    g_autoptr(Store) store = store_open_any(path, NULL);
    assert_true(store->archive->has_unknown);

    g_free(write_archive(PIECE, REQUIRED));
    assert_check_refuses(path, "section kind 60");

    g_free(write_archive(PIECE, ""));
    g_autoptr(GError) error = NULL;
    assert_null(store_open_any(path, &error));
    assert_true(error_is(error, ERROR_DAMAGED));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        store_test(a_record_with_an_unknown_section_is_read_and_is_sealed_as_it_is),
        store_test(an_epoch_with_an_unknown_section_is_never_thinned_but_does_expire),
        store_test(a_required_section_stops_readers_and_the_next_writer),
        store_test(unknown_flags_and_image_kinds_are_never_sealed_as_lost),
        store_test(an_epoch_that_cannot_be_read_is_neither_folded_nor_removed),
        store_test(counts_and_stacks_can_gain_columns),
        store_test(an_index_with_an_unknown_section_is_not_replaced),
        store_test(an_archive_can_gain_pieces_that_a_section_accounts_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
