#include "tests/lib/store/history.h"

static void assert_called(const char *name, ErrorCode code, const char *words) {
    g_autofree char *path = g_build_filename(store_path, name, NULL);
    g_autoptr(GError) error = NULL;
    assert_null(store_open(path, &error));
    assert_contains(error->message, path);
    assert_contains(error->message, words);
    assert_true(error_is(error, code));
}

static void assert_not_written(ErrorCode code, const char *names) {
    g_autoptr(GError) error = NULL;
    assert_null(store_writer_open(store_fd, store_path, &error));
    assert_true(error_is(error, code));
    g_autoptr(GPtrArray) found = folder_list(store_fd, ".", NULL);
    g_ptr_array_add(found, NULL);
    g_autofree char *listing = g_strjoinv(" ", (char **)found->pdata);
    assert_string_equal(listing, names);
}

static void a_newer_format_is_refused_and_left_untouched(G_GNUC_UNUSED void **state) {
    static const char format[] = "everprof store 999\n";
    file_put("format", format, strlen(format));
    assert_called("", ERROR_UNSUPPORTED, "has format 999");
    assert_not_written(ERROR_UNSUPPORTED, "format");
    g_autoptr(GString) after = file_get("format");
    assert_string_equal(after->str, format);
}

static void a_folder_of_other_files_is_refused_and_left_untouched(G_GNUC_UNUSED void **state) {
    assert_called("", ERROR_FAILED, "is an empty folder, not a store");
    file_put("notes", "", 0);
    assert_called("", ERROR_FAILED, "is a folder of other files, not a store");
    assert_not_written(ERROR_FAILED, "notes");
}

static void a_fresh_file_system_becomes_a_store(G_GNUC_UNUSED void **state) {
    assert_int_equal(mkdirat(store_fd, "lost+found", 0700), 0);
    g_autoptr(StoreWriter) writer = writer_open();
    assert_true(append_slices(writer, 1, 1));
    assert_history("1", 0, NULL);
}

static void a_file_given_as_the_store_is_called_what_it_is(G_GNUC_UNUSED void **state) {
    static const char *const cases[][2] = {
        {"", "is an empty file, not a store"},
        {"int main(void);\n", "is a text file, not a store"},
        {"\177ELF\2\1\1", "is a program or library, not a store"},
        {"PERFILE2", "is a file of perf's, not a store"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        file_put("file", cases[i][0], strlen(cases[i][0]));
        assert_called("file", ERROR_FAILED, cases[i][1]);
    }
    assert_int_equal(mkfifoat(store_fd, "fifo", 0600), 0);
    assert_called("fifo", ERROR_FAILED, "not a store");
    assert_called("missing", ERROR_NOT_FOUND, "there is no store");
}

static void a_piece_of_a_store_is_called_what_it_is(G_GNUC_UNUSED void **state) {
    g_autoptr(StoreWriter) writer = writer_open();
    assert_true(append_slices(writer, 1, 1) && store_writer_seal(writer, NULL));
    g_autofree char *epoch = first_in("epochs", "");
    g_autofree char *samples = first_in(epoch, ".samples");
    assert_called(epoch, ERROR_FAILED, "is one epoch of a store");
    assert_called(samples, ERROR_FAILED, "is a sample file from inside a store");
    file_put("format", "everprof", 8);
    assert_called("", ERROR_FAILED, "no sound `format` file");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        store_test(a_newer_format_is_refused_and_left_untouched),
        store_test(a_folder_of_other_files_is_refused_and_left_untouched),
        store_test(a_fresh_file_system_becomes_a_store),
        store_test(a_file_given_as_the_store_is_called_what_it_is),
        store_test(a_piece_of_a_store_is_called_what_it_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
