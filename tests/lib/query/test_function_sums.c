#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "lib/query/function_sums.h"
#include <glib.h>

#define N_COUNTS 20000
#define WEIGHT 1000

/* Tiny functions in clumps, huge ones, and gaps, from about 0x1000 on. */
static SymbolIndex *uneven_index(GRand *random) {
    SymbolIndex *index = symbol_index_new();
    uint64_t address = 0x1000;
    for (int i = 0; i < 1000; i++) {
        address += g_rand_boolean(random) ? g_rand_int_range(random, 0, 8) : 0;
        Symbol symbol = {address, g_rand_int_range(random, 0, i % 100 ? 4 : 10000), 0};
        g_array_append_val(index->symbols, symbol);
        address += symbol.size;
    }
    return index;
}

/* As naming would: the amounts of each symbol and origin, and last those of no symbol. */
static Amount *name_cells(const SymbolIndex *index, OffsetSums *offset_sums) {
    size_t n = index->symbols->len;
    Amount *amounts = g_new0(Amount, 2 * (n + 1));
    offset_sums_sort(offset_sums);
    for (const Cell *cell = offset_sums->cells; cell < offset_sums->cells + offset_sums->n_cells;
         cell++) {
        uint64_t address;
        const Symbol *symbol = symbol_index_address(index, cell->offset, &address)
                                   ? symbol_index_find(index, address)
                                   : NULL;
        size_t number = symbol ? (size_t)(symbol - (const Symbol *)index->symbols->data) : n;
        amount_add(&amounts[2 * number + cell->origin], cell->amount);
    }
    return amounts;
}

/* Returns how many cells the sums leave, for each hundred that there are without them. */
static size_t compare_with_plain_tally(const ImageSegment *segments, guint n_segments) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(SymbolIndex) index = uneven_index(random);
    g_array_append_vals(index->segments, segments, n_segments);
    OffsetSums plain = {0}, summed = {0};
    FunctionSums *sums = function_sums_new(index, &summed);
    g_autofree Count *counts = g_new(Count, N_COUNTS);
    for (uint32_t round = 0; round < 4; round++) {
        for (size_t i = 0; i < N_COUNTS; i++) {
            counts[i] =
                (Count){g_rand_int_range(random, 0, 0x10000), 1 + i % 3, .excess = i % 5 - 2};
            offset_sums_add(
                &plain, &(Cell){counts[i].offset, round / 2, 0, count_amount(&counts[i], WEIGHT)});
        }
        function_sums_add(sums, (Cell){.origin = round / 2}, counts, N_COUNTS, WEIGHT);
    }
    function_sums_flush(sums);
    function_sums_free(sums);

    g_autofree Amount *expected = name_cells(index, &plain), *found = name_cells(index, &summed);
    assert_memory_equal(found, expected, sizeof(Amount) * 2 * (index->symbols->len + 1));
    size_t percent = 100 * summed.n_cells / plain.n_cells;
    offset_sums_clear(&plain);
    offset_sums_clear(&summed);
    return percent;
}

static void fewer_cells_give_each_function_the_same_amounts(G_GNUC_UNUSED void **state) {
    assert_in_range(compare_with_plain_tally(NULL, 0), 1, 50);
}

static void
functions_that_cross_the_ends_of_a_segment_keep_their_amounts(G_GNUC_UNUSED void **state) {
    const ImageSegment segments[] = {{0x100, 0x1000, 0x8000}, {0x1100, 0x6000, 0x1800}};
    assert_in_range(compare_with_plain_tally(segments, 2), 1, 99);
}

static void of_two_segments_that_overlap_the_first_counts(G_GNUC_UNUSED void **state) {
    const ImageSegment segments[] = {{0x4000, 0x4000, 0x1000}, {0, 0x10000, 0}};
    compare_with_plain_tally(segments, 2);
}

static void counts_of_no_samples_take_no_room(G_GNUC_UNUSED void **state) {
    g_autoptr(SymbolIndex) index = symbol_index_new();
    g_array_append_vals(index->symbols, &(Symbol){0, 16, 0}, 1);
    OffsetSums offset_sums = {0};
    FunctionSums *sums = function_sums_new(index, &offset_sums);
    g_autofree Count *counts = g_new0(Count, N_COUNTS);
    counts[N_COUNTS - 1] = (Count){.offset = 9, .samples = 5};
    function_sums_add(sums, (Cell){0}, counts, N_COUNTS, 1);
    function_sums_flush(sums);
    function_sums_free(sums);
    offset_sums_sort(&offset_sums);
    assert_int_equal(offset_sums.n_cells, 1);
    assert_int_equal(offset_sums.cells[0].offset, 0);
    assert_int_equal(offset_sums.cells[0].amount.samples, 5);
    offset_sums_clear(&offset_sums);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fewer_cells_give_each_function_the_same_amounts),
        cmocka_unit_test(functions_that_cross_the_ends_of_a_segment_keep_their_amounts),
        cmocka_unit_test(of_two_segments_that_overlap_the_first_counts),
        cmocka_unit_test(counts_of_no_samples_take_no_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
