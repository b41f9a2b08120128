#include "lib/runtimes/embedded.h"

#include "lib/symbols/elf_sections.h"

static const char *const marks[N_RUNTIME_KINDS] = {
    [RUNTIME_PYTHON] = "_PyEval_EvalFrameDefault",
    [RUNTIME_RUBY] = "ruby_version",
    [RUNTIME_PHP] = "zend_execute_ex",
};

RuntimeKind embedded_runtime(Elf *elf) {
    Section interpreter;
    SymbolTable exported;
    if (!section_named(elf, ".interp", &interpreter) ||
        !symbol_table_read(elf, SHT_DYNSYM, &exported, NULL))
        return RUNTIME_NONE;
    for (size_t i = 0; i < exported.count; i++) {
        GElf_Sym symbol;
        const char *name = symbol_table_get(&exported, i, &symbol);
        for (RuntimeKind kind = RUNTIME_NONE + 1; name && kind < N_RUNTIME_KINDS; kind++)
            if (symbol.st_shndx != SHN_UNDEF && g_strcmp0(name, marks[kind]) == 0)
                return kind;
    }
    return RUNTIME_NONE;
}
