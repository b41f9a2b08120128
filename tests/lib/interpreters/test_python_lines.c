/* Decodes real line tables, beside co_lines(). EVERPROF_TEST_PYTHON names another Python. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

#include "lib/interpreters/python_lines.h"

static uint32_t number(const char *text) {
    return (uint32_t)g_ascii_strtoull(text, NULL, 10);
}

/* A table that is cut anywhere gives the right line, or none. */
static unsigned check_table(char **words) {
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    for (const char *digits = words[2] + 1; *digits; digits += 2) {
        uint8_t byte =
            (uint8_t)(g_ascii_xdigit_value(digits[0]) << 4 | g_ascii_xdigit_value(digits[1]));
        g_byte_array_append(bytes, &byte, 1);
    }
    PythonLineTable table = {number(words[0]), number(words[1]), bytes->data, bytes->len, false};
    assert_int_equal(python_line_at(&table, -2), table.first_line);
    unsigned n = 0;
    for (char **pair = words + 3; pair[0] && pair[1]; pair += 2, n++) {
        int32_t position = (int32_t)number(pair[0]);
        assert_int_equal(python_line_at(&table, position), number(pair[1]));
        PythonLineTable cut = table;
        cut.size = n * 7 % MAX(table.size, 1);
        cut.is_cut = true;
        uint32_t line = python_line_at(&cut, position);
        assert_true(line == 0 || line == number(pair[1]));
    }
    return n;
}

static void lines_are_pythons_own(G_GNUC_UNUSED void **state) {
    const char *command[] = {g_getenv("EVERPROF_TEST_PYTHON") ?: "/usr/bin/python3", "-I",
                             "tests/lib/interpreters/print_line_tables.py", NULL};
    g_autofree char *output = NULL;
    int status = -1;
    assert_true(
        g_spawn_sync(NULL, (char **)command, NULL, 0, NULL, NULL, &output, NULL, &status, NULL));
    assert_int_equal(status, 0);
    unsigned n = 0;
    char *rest = NULL;
    for (char *line = strtok_r(output, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        g_auto(GStrv) words = g_strsplit(line, " ", 0);
        n += check_table(words);
    }
    assert_true(n > 5000);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(lines_are_pythons_own)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
