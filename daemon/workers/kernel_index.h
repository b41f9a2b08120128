/* From kallsyms to a symbol index, for the kernel and for its modules. */
#pragma once

#include <elf.h>

#include "kernel-interface/host/kallsyms.h"
#include "lib/symbols/index.h"

/* arm64's mapping symbols ($x, $d) and local labels mark no function. */
static inline bool symbol_is_code(const KernelSymbol *symbol) {
    return strchr("tTwW", symbol->type) && symbol->name[0] != '$' && symbol->name[0] != '.';
}

static inline SymbolBinding symbol_binding(const KernelSymbol *symbol) {
    return symbol->type == 'T'   ? BINDING_GLOBAL
           : symbol->type == 't' ? BINDING_LOCAL
                                 : BINDING_WEAK;
}

/* `build_id` may be NULL. */
static inline SymbolIndex *kernel_index_new(SymbolList *list, GBytes *build_id) {
    SymbolIndex *index = symbol_index_new();
#if defined(__x86_64__)
    index->machine = EM_X86_64;
#elif defined(__aarch64__)
    index->machine = EM_AARCH64;
#endif
    index->coverage = SYMBOLS_FULL;
    index->build_id = build_id ? g_bytes_ref(build_id) : NULL;
    symbol_index_fill(index, list);
    return index;
}
