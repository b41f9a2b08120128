#include "lib/symbols/go_symbols.h"

void go_symbols_add(Elf *elf, SymbolList *list) {
    GoTable table;
    if (!go_table_read(elf, &table))
        return;
    uint64_t text = table.header.text;
    for (uint64_t i = 0; i < table.header.n_functions && !symbol_list_overflowed(list); i++) {
        GoFunction function = go_table_function(&table, i);
        symbol_list_add(list, function.name, text + function.start, 0, text + function.end,
                        BINDING_LOCAL);
    }
}
