/* A stable sort of an array by a 64-bit key, in linear time. To sort by several keys, sort by each
 * in turn, the least significant first.
 *
 * Bits that are the same in every key cost nothing, and neither does an array that is in order.
 * The sort is inlined so that each caller gets a copy for its own item size and key function. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define RADIX_MAX_BITS 10
#define RADIX_MIN_ITEMS 40 /* fewer are sorted by insertion */
#define RADIX_MAX_ITEM_BYTES 64

/* `n` is below 2^32, and `size` is at most RADIX_MAX_ITEM_BYTES. */
static inline __attribute__((always_inline)) void radix_sort(void *items, size_t n, size_t size,
                                                             uint64_t (*key_of)(const void *item)) {
    char *from = items;
    if (n < RADIX_MIN_ITEMS) {
        for (size_t i = 1, at; i < n; i++) {
            char item[RADIX_MAX_ITEM_BYTES];
            uint64_t key = key_of(from + i * size);
            memcpy(item, from + i * size, size);
            for (at = i; at > 0 && key_of(from + (at - 1) * size) > key; at--)
                memcpy(from + at * size, from + (at - 1) * size, size);
            memcpy(from + at * size, item, size);
        }
        return;
    }
    uint64_t varying = 0;
    bool in_order = true;
    for (size_t i = 1; i < n; i++) {
        uint64_t previous = key_of(from + (i - 1) * size), key = key_of(from + i * size);
        varying |= previous ^ key;
        in_order &= previous <= key;
    }
    if (in_order)
        return;

    char *spare = g_malloc_n(n, size), *to = spare;
    uint32_t mask = (1U << MIN(g_bit_storage(n), RADIX_MAX_BITS)) - 1;
    while (varying) {
        unsigned shift = (unsigned)__builtin_ctzll(varying);
        varying &= ~((uint64_t)mask << shift);
        uint32_t next[(1 << RADIX_MAX_BITS) + 1]; /* where each digit's next item goes */
        memset(next, 0, (mask + 2) * sizeof *next);
        for (size_t i = 0; i < n; i++)
            next[(key_of(from + i * size) >> shift & mask) + 1]++;
        for (uint32_t digit = 1; digit <= mask; digit++)
            next[digit] += next[digit - 1];
        for (size_t i = 0; i < n; i++)
            memcpy(to + next[key_of(from + i * size) >> shift & mask]++ * size, from + i * size,
                   size);
        char *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != items)
        memcpy(items, from, n * size);
    g_free(spare);
}
