/* libdw trusts .eh_frame too far. It allocates for every register up to the highest that gets a
 * rule, again for each remembered state, and tens of bytes for each byte of an expression, so that
 * a small file can ask it for gigabytes. It also reads past the end of a CIE whose augmentation
 * does not fit. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define CFI_REGISTER_NUMBER_MAX 255
#define CFI_STATES_MAX 1024
#define CFI_EXPRESSION_MAX_BYTES 256
#define CFI_ENTRIES_MAX 262144 /* CIEs; with no search table, FDEs count too */

typedef struct {
    const uint8_t *bytes;
    uint64_t size, address;
} CfiBytes;

/* Whether each entry that libdw can reach, in order or through .eh_frame_hdr, is whole, has
 * pointers of a fixed size, and is within the caps. What libdw refuses by itself may pass. The time
 * taken is in proportion to the sizes. `described`, unless NULL, gets a Range for the code of each
 * FDE, with the FDE's offset as its number. */
bool cfi_check(CfiBytes header, CfiBytes frames, GArray *described);
