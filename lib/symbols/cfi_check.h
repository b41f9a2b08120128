/* libdw allocates for every register up to the highest that an instruction names, and again for
 * each state that is remembered, so a dozen bytes of .eh_frame can ask it for gigabytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define CFI_REGISTER_NUMBER_MAX 255
#define CFI_STATES_MAX 1024

typedef struct {
    const uint8_t *bytes;
    uint64_t size, address;
} CfiBytes;

/* Whether each entry that libdw can reach, in order or through .eh_frame_hdr, is within the caps.
 * The time taken is in proportion to the sizes. */
bool cfi_check(CfiBytes header, CfiBytes frames);
