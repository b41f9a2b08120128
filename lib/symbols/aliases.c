#include "lib/symbols/aliases.h"

#include "lib/base/hash.h"

/* Without a version or a compiler's suffix. Rust's names have pairs of dots within them. */
static size_t stem_length(const char *name) {
    size_t n = strcspn(name, ".@");
    while (name[n] == '.' && name[n + 1] == '.')
        n += 2 + strcspn(name + n + 2, ".@");
    return n;
}

/* As a C library's "__libc_read" is of "read". */
static bool is_reserved_form(const char *name, const char *plain) {
    size_t n = stem_length(name), n_plain = stem_length(plain);
    return n > n_plain + 1 && g_str_has_prefix(name, "__") && name[n - n_plain - 1] == '_' &&
           memcmp(name + n - n_plain, plain, n_plain) == 0;
}

bool aliases_are_one_function(const char *a, const char *b) {
    size_t n = stem_length(a), at = 0;
    if (n != stem_length(b))
        return false;
    while (at < n && a[at] == b[at])
        at++;
    if (at == n)
        return true;
    /* Variants differ in the digit of C1, C2, D1 or D2. So do classes of those names, which have
     * their length before them. */
    return g_str_has_prefix(a, "_Z") && at > 2 && strchr("CD", a[at - 1]) && a[at - 2] != '2' &&
           g_ascii_isdigit(a[at]) && g_ascii_isdigit(b[at]) &&
           memcmp(a + at + 1, b + at + 1, n - at - 1) == 0;
}

GHashTable *aliases_find(Elf *elf) {
    GHashTable *found = g_hash_table_new_full(hash_uint64, g_int64_equal, g_free, NULL);
    SymbolTable table;
    if (!symbol_table_read(elf, SHT_SYMTAB, &table, NULL) ||
        (table.count == 0 && !symbol_table_read(elf, SHT_DYNSYM, &table, NULL)))
        return found;
    g_autofree uint64_t *addresses = g_new(uint64_t, table.count);
    g_autoptr(GHashTable) names = g_hash_table_new(hash_uint64, g_int64_equal);
    for (size_t i = 0; i < table.count; i++) {
        GElf_Sym symbol;
        const char *name = symbol_table_get(&table, i, &symbol);
        if (!name || GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_size == 0)
            continue;
        addresses[i] = symbol.st_value;
        const char *first = g_hash_table_lookup(names, &addresses[i]);
        if (!first)
            g_hash_table_insert(names, &addresses[i], (char *)name);
        else if (!aliases_are_one_function(first, name) && !is_reserved_form(first, name) &&
                 !is_reserved_form(name, first))
            g_hash_table_add(found, g_memdup2(&addresses[i], sizeof *addresses));
    }
    return found;
}

bool aliases_may_be_folded(Elf *elf) {
    Section section;
    if (section_named(elf, ".note.gnu.gold-version", &section))
        return true;
    const Elf_Data *tools =
        section_named(elf, ".comment", &section) ? section_read(&section, NULL) : NULL;
    return tools && tools->d_size &&
           (memmem(tools->d_buf, tools->d_size, "Linker: ", strlen("Linker: ")) ||
            memmem(tools->d_buf, tools->d_size, "mold ", strlen("mold ")));
}
