/* ELF files that lie inside another file, such as an uncompressed zip archive. Only one that starts
 * on a page boundary can be mapped from there, so no archive's format need be known. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/units.h"

#define ELF_MEMBER_MAX_BYTES (256 * MIB)

typedef struct {
    uint64_t offset, size;         /* in the outer file */
    uint64_t code_start, code_end; /* the span of its executable segments, from its own start */
} ElfMember;

/* The member whose code is in a mapping of `size` bytes from `offset`. It starts there or before.
 */
bool elf_member_mapped_at(int fd, uint64_t offset, uint64_t size, ElfMember *member);
/* for (ElfMember member = {0}; elf_member_next(fd, &member);) */
bool elf_member_next(int fd, ElfMember *member);
/* The member as a file in memory. -1 if it cannot be copied. */
int elf_member_copy(int fd, const ElfMember *member);
