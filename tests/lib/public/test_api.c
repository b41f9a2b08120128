/* libeverprof's calls, through the shared library itself. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/archiving/archiving.h"
#include "lib/everprof.h"
#include "tests/support/scripted_store.h"
#include <stdio.h>

#define TEN_OCLOCK_NS UINT64_C(1772359200000000000)
#define SECOND_NS UINT64_C(1000000000)
#define N_THREADS 4

#define DECLARATIONS                            \
    "event cpu-clock period=1000\n"             \
    "task app pid=7 tid=8 app=/bin/app\n"       \
    "image app path=/bin/app\n"                 \
    "symbol app parse 0x401000 0x100\n"         \
    "symbol app _ZN2ns4scanEv 0x401100 0x100\n" \
    "image self elf=/proc/self/exe path=/self\n"

static char *folder, *store;

static int make_store(G_GNUC_UNUSED void **state) {
    folder = g_dir_make_tmp("everprof-XXXXXX", NULL);
    store = g_build_filename(folder, "store", NULL);
    return !scripted_store_write(store,
                                 DECLARATIONS "slice 2026-03-01T10:00:00Z lost=3\n"
                                              "count app app parse 50\n"
                                              "count app app _ZN2ns4scanEv 30\n"
                                              "seal\n"
                                              "slice 2026-03-01T10:01:00Z\n"
                                              "count app app 0x9000 15\n"
                                              "count app self main 5\n",
                                 NULL);
}

static int remove_store(G_GNUC_UNUSED void **state) {
    bool removed = g_spawn_sync(NULL, (char *[]){(char *)"rm", (char *)"-r", folder, NULL}, NULL,
                                G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL, NULL, NULL);
    g_free(store);
    g_free(folder);
    return !removed;
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(EverprofQuery, everprof_close)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EverprofRows, everprof_rows_free)

static EverprofRows *first_row(EverprofQuery *query) {
    EverprofRows *rows = everprof_run(query);
    assert_null(everprof_error(query));
    assert_int_equal(everprof_next(rows), 1);
    return rows;
}

static uint64_t selected(EverprofQuery *query) {
    g_autoptr(EverprofRows) rows = everprof_run(query);
    assert_non_null(rows);
    return everprof_summary(rows, "selected");
}

static void waits_are_read_on_request(G_GNUC_UNUSED void **state) {
    g_autofree char *path = g_build_filename(folder, "waits", NULL);
    assert_true(scripted_store_write(path,
                                     DECLARATIONS "waits on\n"
                                                  "slice 2026-03-01T10:00:00Z\n"
                                                  "count app app parse 50\n"
                                                  "wait app app parse 3000 state=disk\n",
                                     NULL));
    g_autoptr(EverprofQuery) query = everprof_open(path);
    assert_int_equal(selected(query), 50);
    assert_int_equal(everprof_option(query, "waits", "yes"), 0);
    g_autoptr(EverprofRows) rows = first_row(query);
    assert_string_equal(everprof_text(rows, "event"), "wait");
    assert_string_equal(everprof_text(rows, "command"), "app");
    assert_string_equal(everprof_text(rows, "state"), "disk");
    assert_int_equal(everprof_number(rows, "count"), 3 * SECOND_NS);
    assert_int_equal(everprof_option(query, "waits", "maybe"), -1);
}

static void rows_can_be_by_the_functions_of_runtimes(G_GNUC_UNUSED void **state) {
    g_autofree char *path = g_build_filename(folder, "python", NULL);
    assert_true(scripted_store_write(path,
                                     DECLARATIONS
                                     "function total name=Cart.total file=/cart.py line=10\n"
                                     "slice 2026-03-01T10:00:00Z stacks=1\n"
                                     "count app app parse 50\n"
                                     "count app app parse 30 from=total:12\n",
                                     NULL));
    g_autoptr(EverprofQuery) query = everprof_open(path);
    everprof_group(query, "function,line");
    everprof_select(query, "function", "Cart.*");
    g_autoptr(EverprofRows) rows = first_row(query);
    assert_string_equal(everprof_text(rows, "function"), "Cart.total");
    assert_string_equal(everprof_text(rows, "language"), "python");
    assert_int_equal(everprof_number(rows, "function_line"), 10);
    assert_int_equal(everprof_number(rows, "line"), 12);
    assert_int_equal(everprof_number(rows, "samples"), 30);
    assert_int_equal(everprof_next(rows), 0);
}

static void fields_come_as_text_and_as_numbers(G_GNUC_UNUSED void **state) {
    g_autoptr(EverprofQuery) query = everprof_open(store);
    assert_int_equal(everprof_group(query, "thread, address,time,unit"), 0);
    assert_int_equal(everprof_option(query, "step", "1m"), 0);
    g_autoptr(EverprofRows) rows = first_row(query);
    assert_int_equal(everprof_number(rows, "tid"), 8);
    assert_string_equal(everprof_text(rows, "tid"), "8");
    assert_int_equal(everprof_number(rows, "address"), 0x401000);
    assert_int_equal(everprof_number(rows, "time"), TEN_OCLOCK_NS);
    assert_int_equal(everprof_number(rows, "count"), 50000);
    assert_float_equal(everprof_percent(rows), 50, 1e-6);
    assert_int_equal(everprof_summary(rows, "step_ns"), 60 * SECOND_NS);

    assert_int_equal(everprof_number(rows, "comm"), EVERPROF_UNKNOWN);
    assert_null(everprof_text(rows, "unit"));
    assert_null(everprof_text(rows, "symbol"));
    assert_null(everprof_text(rows, NULL));
}

static void the_summary_is_of_the_whole_answer(G_GNUC_UNUSED void **state) {
    g_autoptr(EverprofQuery) query = everprof_open(store);
    everprof_select(query, "image", "app");
    g_autoptr(EverprofRows) rows = everprof_run(query);
    assert_int_equal(everprof_summary(rows, "samples"), 100);
    assert_int_equal(everprof_summary(rows, "selected"), 95);
    assert_int_equal(everprof_summary(rows, "unnamed"), 15);
    assert_int_equal(everprof_summary(rows, "lost"), 3);
    assert_int_equal(everprof_summary(rows, "from"), TEN_OCLOCK_NS);
    assert_int_equal(everprof_summary(rows, "to"), TEN_OCLOCK_NS + 70 * SECOND_NS);
    assert_int_equal(everprof_summary(rows, "step_ns"), EVERPROF_UNKNOWN);
    assert_int_equal(everprof_summary(rows, "nonsense"), EVERPROF_UNKNOWN);
}

static void there_are_no_fields_before_the_first_row_or_after_the_last(G_GNUC_UNUSED void **state) {
    g_autoptr(EverprofQuery) query = everprof_open(store);
    g_autoptr(EverprofRows) rows = everprof_run(query);
    assert_null(everprof_field(rows, 0));
    int n = 0;
    while (everprof_next(rows))
        n++;
    assert_int_equal(n, 4);
    assert_int_equal(everprof_next(rows), 0);
    assert_null(everprof_text(rows, "event"));
    assert_float_equal(everprof_percent(rows), 0, 0);
}

static void each_run_reads_the_stores_as_they_are_then(G_GNUC_UNUSED void **state) {
    g_autofree char *other = g_build_filename(folder, "other", NULL);
    g_autofree char *moved = g_build_filename(folder, "moved", NULL);
    assert_true(scripted_store_write(
        other, DECLARATIONS "slice 2026-03-02T10:00:00Z\ncount app app parse 1\n", NULL));
    g_autoptr(EverprofQuery) query = everprof_open(store);
    everprof_option(query, "store", other);
    assert_int_equal(selected(query), 101);

    assert_int_equal(rename(other, moved), 0);
    assert_null(everprof_run(query));
    assert_non_null(strstr(everprof_error(query), other));

    assert_int_equal(rename(moved, other), 0);
    assert_true(scripted_store_write(
        other, DECLARATIONS "slice 2026-03-03T10:00:00Z\ncount app app parse 2\n", NULL));
    assert_int_equal(selected(query), 103);
    assert_null(everprof_error(query));
}

static void selectors_add_up_and_a_time_replaces_the_one_before(G_GNUC_UNUSED void **state) {
    g_autoptr(EverprofQuery) query = everprof_open(store);
    everprof_select(query, "symbol", "parse");
    assert_int_equal(selected(query), 50);
    everprof_select(query, "symbol", "main");
    assert_int_equal(selected(query), 55);
    everprof_select(query, "since", "2026-03-01T10:00:30Z");
    assert_int_equal(selected(query), 5);
    everprof_select(query, "since", "2026-03-01T09:00:00Z");
    assert_int_equal(selected(query), 55);
}

static void a_mistake_is_named_and_no_later_call_hides_it(G_GNUC_UNUSED void **state) {
    static const struct {
        int (*call)(EverprofQuery *, const char *, const char *);
        const char *name, *value, *message;
    } mistakes[] = {
        {everprof_select, "imgae", "app", "no selector 'imgae'; choose from since, until, host"},
        {everprof_select, "\033[2J", "app", "no selector '\\x1b[2J'"},
        {everprof_select, "pid", "seven", "pid takes numbers"},
        {everprof_select, "image", "", "image needs a value"},
        {everprof_select, "image", NULL, "'image' needs a value"},
        {everprof_select, NULL, "app", "needs a name"},
        {everprof_select, "until", "teatime", "teatime"},
        {everprof_option, "top", "3", "no option 'top'"},
        {everprof_option, "step", "0", "1ms or more"},
        {everprof_option, "debug-dir", "/dev/null", "not a folder"},
        {everprof_option, "store", "/dev/null", "/dev/null"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(mistakes); i++) {
        g_autoptr(EverprofQuery) query = everprof_open(store);
        assert_int_equal(mistakes[i].call(query, mistakes[i].name, mistakes[i].value), -1);
        assert_int_equal(everprof_group(query, "app"), -1);
        assert_null(everprof_run(query));
        assert_null(strstr(everprof_error(query), "--"));
        if (!strstr(everprof_error(query), mistakes[i].message))
            fail_msg("no \"%s\" in \"%s\"", mistakes[i].message, everprof_error(query));
    }
}

static void loops_are_refused_with_the_command_that_has_them(G_GNUC_UNUSED void **state) {
    g_autoptr(EverprofQuery) query = everprof_open(store);
    assert_int_equal(everprof_group(query, "loop"), -1);
    assert_non_null(strstr(everprof_error(query), "everprof report"));
}

/* Lines bring in libdw, and the symbol the demangler. */
static char *describe_rows(void) {
    g_autoptr(EverprofQuery) query = everprof_open(store);
    everprof_group(query, "symbol,line,time");
    everprof_select(query, "since", "2026-02-01 10:00");
    g_autoptr(EverprofRows) rows = everprof_run(query);
    GString *text = g_string_new(everprof_error(query));
    while (rows && everprof_next(rows))
        for (size_t i = 0; everprof_field(rows, i); i++)
            g_string_append_printf(text, "%s ",
                                   everprof_text(rows, everprof_field(rows, i)) ?: "?");
    return g_string_free(text, FALSE);
}

static void *count_differences(void *expected) {
    size_t differences = 0;
    for (int i = 0; i < 25; i++) {
        g_autofree char *text = describe_rows();
        differences += !g_str_equal(text, expected);
    }
    return GSIZE_TO_POINTER(differences);
}

static void separate_handles_work_from_separate_threads(G_GNUC_UNUSED void **state) {
    g_autofree char *expected = describe_rows();
    assert_non_null(strstr(expected, "ns::scan()"));
    GThread *threads[N_THREADS];
    for (int i = 0; i < N_THREADS; i++)
        threads[i] = g_thread_new(NULL, count_differences, expected);
    for (int i = 0; i < N_THREADS; i++)
        assert_null(g_thread_join(threads[i]));
}

static guint count_descriptors(void) {
    g_autoptr(GDir) descriptors = g_dir_open("/proc/self/fd", 0, NULL);
    guint n = 0;
    while (g_dir_read_name(descriptors))
        n++;
    return n;
}

static void a_handle_holds_no_descriptor_between_calls(G_GNUC_UNUSED void **state) {
    guint before = count_descriptors();
    g_autoptr(EverprofQuery) query = everprof_open(store);
    everprof_group(query, "line");
    g_autoptr(EverprofRows) rows = first_row(query);
    assert_int_equal(count_descriptors(), before);
}

static void a_folder_of_archives_is_a_store(G_GNUC_UNUSED void **state) {
    const char *const stores[] = {store, NULL}, *const images[] = {"app", NULL};
    Query whole = {.selection = {.stores = stores,
                                 .range = {TIME_EARLIEST, TIME_LATEST},
                                 .patterns[SELECT_IMAGE] = images}};
    g_autoptr(Profile) profile = query_run(&whole, NULL);
    g_autofree char *path = g_build_filename(folder, "app.epa", NULL);
    FILE *out = fopen(path, "we");
    assert_true(
        archive_write(&whole, profile, &(ArchiveOptions){0}, out, &(ArchiveTotals){0}, NULL));
    fclose(out);
    g_autoptr(EverprofQuery) query = everprof_open(folder);
    assert_int_equal(selected(query), 95);
    everprof_option(query, "store", store);
    assert_int_equal(selected(query), 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_can_be_by_the_functions_of_runtimes),
        cmocka_unit_test(waits_are_read_on_request),
        cmocka_unit_test(fields_come_as_text_and_as_numbers),
        cmocka_unit_test(loops_are_refused_with_the_command_that_has_them),
        cmocka_unit_test(the_summary_is_of_the_whole_answer),
        cmocka_unit_test(there_are_no_fields_before_the_first_row_or_after_the_last),
        cmocka_unit_test(each_run_reads_the_stores_as_they_are_then),
        cmocka_unit_test(selectors_add_up_and_a_time_replaces_the_one_before),
        cmocka_unit_test(a_mistake_is_named_and_no_later_call_hides_it),
        cmocka_unit_test(separate_handles_work_from_separate_threads),
        cmocka_unit_test(a_handle_holds_no_descriptor_between_calls),
        cmocka_unit_test(a_folder_of_archives_is_a_store),
    };
    return cmocka_run_group_tests(tests, make_store, remove_store);
}
