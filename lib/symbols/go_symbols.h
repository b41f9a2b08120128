/* The functions of a stripped Go program, from its runtime's own table. */
#pragma once

#include "lib/symbols/go_table.h"
#include "lib/symbols/index.h"

/* Adds nothing from a table of another form. */
void go_symbols_add(Elf *elf, SymbolList *list);
