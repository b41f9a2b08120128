#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "lib/format/block.h"
#include "lib/format/bytes.h"

#define COLUMN_BYTES 2000

/* Three columns, of bytes that are drawn from that many values. */
static GString *block_of_counts(int n_values) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GString) columns = g_string_new(NULL);
    for (int column = 0; column < 3; column++) {
        uint8_t bytes[COLUMN_BYTES];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (uint8_t)g_rand_int_range(random, 0, n_values);
        put_span(columns, bytes, sizeof bytes);
    }
    GString *block = g_string_new(NULL);
    block_append_with(block, BLOCK_COUNTS, NULL, columns->str, columns->len, EFFORT_LESS);
    return block;
}

static void counts_compress_alike_after_some_that_did_not_shrink(G_GNUC_UNUSED void **state) {
    g_autoptr(GString) before = block_of_counts(4);
    g_autoptr(GString) noise = block_of_counts(256);
    g_autoptr(GString) after = block_of_counts(4);
    assert_true(noise->len > 3 * COLUMN_BYTES);
    assert_true(before->len < 2 * COLUMN_BYTES);
    assert_true(g_string_equal(before, after));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_compress_alike_after_some_that_did_not_shrink),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
