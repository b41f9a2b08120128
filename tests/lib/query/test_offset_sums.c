#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include <glib.h>

#include "lib/query/offset_sums.h"

#define N_OFFSETS 5000

static void equal_keys_are_summed_and_come_out_by_offset(G_GNUC_UNUSED void **state) {
    OffsetSums offset_sums = {0};
    /* An odd factor spreads distinct offsets over all 64 bits. */
    for (uint32_t round = 0; round < 6; round++)
        for (uint64_t i = 0; i < N_OFFSETS; i++)
            offset_sums_add(&offset_sums, &(Cell){i * UINT64_C(0xd1342543de82ef95),
                                                  round % 2,
                                                  0,
                                                  {.samples = 1, .count = i}});
    offset_sums_sort(&offset_sums);

    assert_int_equal(offset_sums.n_cells, 2 * N_OFFSETS);
    for (size_t i = 0; i < offset_sums.n_cells; i++) {
        const Cell *cell = &offset_sums.cells[i];
        assert_int_equal(cell->amount.samples, 3);
        assert_int_equal(cell->amount.count / 3 * UINT64_C(0xd1342543de82ef95), cell->offset);
        assert_true(i == 0 || cell[-1].offset <= cell->offset);
    }
    offset_sums_clear(&offset_sums);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_keys_are_summed_and_come_out_by_offset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
