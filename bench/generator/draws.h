/* Random numbers that are functions of their seeds, so that any slice can be made on its own. */
#pragma once

#include <glib.h>
#include <math.h>
#include <stdint.h>

static inline uint64_t mix(uint64_t bits) {
    bits = (bits + 1) * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return bits ^ bits >> 32;
}

/* In (0, 1), from the low 20 bits. */
static inline float fraction(uint64_t bits) {
    return ((float)(bits & 0xfffff) + 0.5F) / 0x100000;
}

/* Below `n`, by Zipf's law. */
static inline uint32_t zipf(uint64_t bits, uint32_t n) {
    return MIN((uint32_t)powf((float)n + 1, fraction(bits)), n) - 1;
}

/* Likewise, with a heavier head and a lighter tail. */
static inline uint32_t steep(uint64_t bits, uint32_t n) {
    return MIN((uint32_t)powf((float)n + 1, 1 - sqrtf(fraction(bits))), n) - 1;
}
