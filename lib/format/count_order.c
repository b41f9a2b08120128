/* A radix sort, a byte at a time. Most bytes are the same in every count, and cost no pass. */
#include "lib/format/count_order.h"

#include <string.h>

/* The key, least significant word first. */
typedef enum {
    WORD_CALLER,
    WORD_OFFSET,
    WORD_TASK_METER_CPU,
    WORD_IMAGE,
    N_WORDS,
} Word;

static inline uint64_t word_of(const RecordCount *count, Word word) {
    switch (word) {
    case WORD_CALLER:
        return count->caller;
    case WORD_OFFSET:
        return count->offset;
    case WORD_TASK_METER_CPU:
        return (uint64_t)count->task << 32 | (uint64_t)count->meter << 16 |
               (uint16_t)(count->cpu - INT16_MIN);
    default:
        return count->image;
    }
}

static uint64_t varying_bits(const RecordCount *counts, size_t n, Word word) {
    uint64_t bits = 0;
    for (size_t i = 1; i < n; i++)
        bits |= word_of(&counts[i], word) ^ word_of(&counts[0], word);
    return bits;
}

static void sort_by_byte(const RecordCount *from, RecordCount *to, size_t n, Word word,
                         unsigned shift) {
    size_t next[UINT8_MAX + 2] = {0};
    for (size_t i = 0; i < n; i++)
        next[(uint8_t)(word_of(&from[i], word) >> shift) + 1]++;
    for (size_t byte = 1; byte <= UINT8_MAX; byte++)
        next[byte] += next[byte - 1];
    for (size_t i = 0; i < n; i++)
        to[next[(uint8_t)(word_of(&from[i], word) >> shift)]++] = from[i];
}

void record_counts_sort(GArray *counts) {
    size_t n = counts->len;
    g_autofree RecordCount *spare = g_new(RecordCount, n);
    RecordCount *buffers[] = {(void *)counts->data, spare};
    unsigned current = 0;
    for (Word word = 0; word < N_WORDS; word++) {
        uint64_t bits = varying_bits(buffers[current], n, word);
        for (unsigned shift = 0; shift < 64; shift += 8) {
            if ((uint8_t)(bits >> shift)) {
                sort_by_byte(buffers[current], buffers[!current], n, word, shift);
                current = !current;
            }
        }
    }
    if (current)
        memcpy(counts->data, spare, n * sizeof *spare);
}
