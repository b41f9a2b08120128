/* How a fold makes stacks smaller. */
#include "lib/retention/function_starts.h"
#include "lib/retention/pruning.h"
#include "tests/lib/retention/busy_host.h"

/* A frame's offset is its letter. */
static char *describe(const StackTree *tree, const CountGroup *group) {
    GString *text = g_string_new(NULL);
    for (const Count *count = group->counts; count < group->counts + group->n_counts; count++) {
        g_string_append_printf(text, "%c<", (char)count->offset);
        for (uint32_t i = count->caller; i; i = stack_tree_frame(tree, i)->caller)
            g_string_append_c(text, (char)(stack_tree_frame(tree, i)->offset ?: '?'));
        g_string_append_printf(text, " %u,%u|", (unsigned)count->samples, (unsigned)count->excess);
    }
    return g_string_free(text, FALSE);
}

static void rare_counts_merge_with_their_nearest_relatives(G_GNUC_UNUSED void **state) {
    g_autoptr(Manifest) manifest = manifest_new();
    manifest_add_label(manifest, "[code]");
    /* m calls a and b; a calls c, d and r; b calls e; r calls s. */
    const Frame frames[] = {{0},         {'m', 0, 0}, {'a', 0, 1}, {'b', 0, 1}, {'c', 0, 2},
                            {'e', 0, 3}, {'d', 0, 2}, {'r', 0, 2}, {'s', 0, 7}};
    const uint64_t samples[] = {99, 99, 60, 39, 20, 20, 20, 9, 9};
    g_autoptr(StackTree) all = stack_tree_new();
    for (size_t i = 1; i < G_N_ELEMENTS(frames); i++)
        stack_tree_add(all, &frames[i]);
    g_autoptr(Pruning) pruning = pruning_new(manifest, all, samples, 6);
    Count counts[] = {{'x', 6, 4, 1}, {'x', 6, 6, 2}, {'x', 10, 3, 0}, {'x', 6, 5, 0},
                      {'y', 1, 4, 0}, {'y', 1, 5, 0}, {'z', 9, 8, 0}};
    CountGroup group = {.n_counts = G_N_ELEMENTS(counts), .counts = counts};
    pruning_renumber(pruning, &group);
    pruning_gather(pruning, &group);
    g_autofree char *text = describe(pruning_frames(pruning), &group);
    assert_string_equal(text, "x<bm 10,0|x<?am 12,3|x<ebm 6,0|y<?m 2,0|z<?am 9,0|");
}

static void every_offset_rounds_to_the_symbol_that_names_it(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) host =
        busy_host_new((RetentionLimits){NS_PER_DAY, NS_PER_DAY, GIB}, NS_PER_HOUR, 0);
    for (uint32_t n = 0; n < 400; n = 3 * n + 1) {
        g_autoptr(SymbolIndex) index = symbol_index_new();
        uint64_t end = 7;
        for (uint32_t i = 0; i < n; i++) {
            Symbol symbol = {end + long_tailed(host, 5000), 1 + long_tailed(host, 500), i * 2};
            g_array_append_val(index->symbols, symbol);
            g_string_append_len(index->names, "f", 2);
            end = symbol.address + symbol.size;
        }
        ImageEntry image = {.id = busy_image_id(n, 0), .kind = IMAGE_FILE};
        assert_true(store_index_save(host->fd, &image.id, index, NULL));
        Starts *starts = starts_new(host->fd);
        starts_choose_image(starts, &image);
        for (uint64_t offset = 0; offset < end + 5000; offset++) {
            const Symbol *symbol = symbol_index_find(index, offset);
            assert_int_equal(starts_distance(starts, offset),
                             symbol ? offset - symbol->address : 0);
        }
        starts_free(starts);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rare_counts_merge_with_their_nearest_relatives),
        cmocka_unit_test(every_offset_rounds_to_the_symbol_that_names_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
