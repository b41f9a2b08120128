/* Decodes the tables that tell where in the source each part of some code or bytecode comes from.
 */
#pragma once

#include "lib/v8/v8_code.h"

/* From `offset` until the next one's. Sites and positions are as in v8_protocol.h. */
typedef struct {
    uint32_t offset, site, position;
} V8Range;

/* A SourcePosition has a bit that marks another encoding, 1 + the position, and 1 + the inlining.
 */
static inline V8Range v8_unpack_position(uint32_t offset, uint64_t packed) {
    return (V8Range){offset, packed >> 31 & 0xffff, packed & 1 ? 0 : packed >> 1 & 0x3fffffff};
}

/* In the order of their offsets. There are none if V8 has made no table, or it makes no sense. */
GArray *v8_positions_read(V8Heap *heap, const V8Object *object);
