/* The cap on what a reader holds in memory. Decoded items are far larger than their compressed
 * bytes, so a forged file could otherwise take hundreds of times its size. Readers add up what they
 * are about to hold, and ask here first. The variable EVERPROF_READ_MEMORY raises the cap. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/units.h"

#define READ_MEMORY_BYTES (128 * MIB)
/* For a question with call stacks, since a real recursion compresses as well as a forgery. */
#define READ_STACKS_MEMORY_BYTES (512 * MIB)
#define READ_MEMORY_RATIO 64 /* more for each byte on disk */

/* `base_bytes` is one of the first two. Fails with ERROR_TOO_MANY, and a message that follows
 * the file's name. */
bool read_memory_check(uint64_t base_bytes, uint64_t memory_bytes, uint64_t disk_bytes,
                       GError **error);
