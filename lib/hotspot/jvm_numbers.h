/* The JVM's compressed numbers, which it calls UNSIGNED5. A number takes up to five bytes. Each
 * adds its value times a power of 64, and a low one is the last. */
#pragma once

#include "lib/symbols/dwarf_input.h"

/* From version 20 on, no byte is 0, and each is one more than its value. */
static inline uint32_t jvm_take_unsigned(Input *in, uint64_t version) {
    uint32_t excluded = version >= 20, number = 0;
    for (unsigned i = 0; i < 5; i++) {
        uint32_t byte = (uint32_t)take_fixed(in, 1);
        in->failed |= byte < excluded;
        number += (byte - excluded) << 6 * i;
        if (byte < 192)
            break;
    }
    return number;
}

/* In two's complement. The sign is stored in the lowest bit. */
static inline uint32_t jvm_take_signed(Input *in, uint64_t version) {
    uint32_t number = jvm_take_unsigned(in, version);
    return number >> 1 ^ -(number & 1);
}
