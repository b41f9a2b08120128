/* The numbers and strings that DWARF data is made of, taken from bytes that may be damaged. */
#pragma once

#include <dwarf.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Reads past the end give zeros, and set `failed`. */
typedef struct {
    const uint8_t *at, *end;
    bool failed;
} Input;

static inline const uint8_t *take(Input *in, uint64_t size) {
    const uint8_t *taken = size <= (uint64_t)(in->end - in->at) ? in->at : NULL;
    in->at = taken ? in->at + size : in->end;
    in->failed |= !taken;
    return taken;
}

static inline uint64_t take_fixed(Input *in, size_t size) {
    const uint8_t *bytes = take(in, size);
    uint64_t value = 0;
    for (size_t i = bytes ? size : 0; i-- > 0;)
        value = value << 8 | bytes[i];
    return value;
}

static inline uint64_t take_leb(Input *in, bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; in->at < in->end && shift < 64; shift += 7) {
        uint8_t byte = *in->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return is_signed && (byte & 0x40) ? value | ~UINT64_C(0x7f) << shift : value;
    }
    take(in, UINT64_MAX);
    return 0;
}

static inline const char *take_string(Input *in) {
    return (const char *)take(in, strnlen((const char *)in->at, (size_t)(in->end - in->at)) + 1);
}

static inline uint64_t take_length(Input *in, uint8_t *offset_size) {
    uint64_t length = take_fixed(in, 4);
    *offset_size = length == DWARF3_LENGTH_64_BIT ? 8 : 4;
    return *offset_size == 8 ? take_fixed(in, 8) : length;
}
