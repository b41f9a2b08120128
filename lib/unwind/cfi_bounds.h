/* Where the functions of a stripped file start and end. `strip` leaves .eh_frame, which has an
 * entry for each function, and one more for a part that the compiler moved away from it. */
#pragma once

#include "lib/symbols/elf_image.h"

/* Fills index->unnamed with the entries that lie in its code and overlap no symbol and no other
 * entry. Does nothing if the index has all symbols or already has bounds. Returns whether it added
 * any. A table that is damaged or too large gives none. */
bool cfi_add_unnamed_functions(const ElfImage *image, SymbolIndex *index);
