/* Boils a row of DWARF call-frame information down to a rule. */
#pragma once

#include <elfutils/libdw.h>

#include "lib/unwind/cfi.h"

/* `rule` starts as zeros, and `cfi` may be NULL. False if there is no row at that address. */
bool cfi_dwarf_find(Dwarf_CFI *cfi, uint64_t address, CfiRule *rule, uint64_t *end);
