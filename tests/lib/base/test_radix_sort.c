#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "lib/base/radix_sort.h"

typedef struct {
    uint64_t key, position;
} Item;

static uint64_t key_of(const void *item) {
    return ((const Item *)item)->key;
}

static void any_keys_are_sorted_and_equal_ones_keep_their_order(void **state) {
    (void)state;
    const size_t sizes[] = {0, 1, 2, RADIX_MIN_ITEMS - 1, RADIX_MIN_ITEMS, 300, 5000};
    const uint64_t masks[] = {0, 7, 0xfffff0, UINT64_C(0xc000000100000001), UINT64_MAX};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (size_t s = 0; s < G_N_ELEMENTS(sizes); s++)
        for (size_t m = 0; m < G_N_ELEMENTS(masks); m++) {
            size_t n = sizes[s];
            g_autofree Item *items = g_new(Item, n);
            g_autofree uint64_t *keys = g_new(uint64_t, n);
            for (size_t i = 0; i < n; i++) {
                keys[i] = (uint64_t)g_rand_int(random) << 32;
                keys[i] = (keys[i] | g_rand_int(random)) & masks[m];
                items[i] = (Item){keys[i], i};
            }
            radix_sort(items, n, sizeof(Item), key_of);
            for (size_t i = 0; i < n; i++)
                assert_int_equal(items[i].key, keys[items[i].position]);
            for (size_t i = 1; i < n; i++)
                assert_true(items[i - 1].key == items[i].key
                                ? items[i - 1].position < items[i].position
                                : items[i - 1].key < items[i].key);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_keys_are_sorted_and_equal_ones_keep_their_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
