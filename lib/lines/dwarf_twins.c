#include "lib/lines/dwarf_twins.h"

#include "lib/symbols/aliases.h"

static bool is_named(const DwarfDefinition *definition, const char *symbol) {
    return (definition->linker_name && aliases_are_one_function(definition->linker_name, symbol)) ||
           (definition->source_name && aliases_are_one_function(definition->source_name, symbol));
}

/* gcc gives no linker name to a C++ function that is private to its unit. */
static bool is_within_name(const DwarfDefinition *definition, const char *symbol) {
    const char *name = definition->source_name;
    if (definition->linker_name || !name || !g_str_has_prefix(symbol, "_Z"))
        return false;
    g_autofree char *mangled = g_strdup_printf("%zu%s", strlen(name), name);
    return strstr(symbol, mangled) != NULL;
}

typedef bool Naming(const DwarfDefinition *definition, const char *symbol);

/* Of a function's clones and copies, the one nearest to having the code. NULL if there is none, or
 * if the name fits functions that are written apart. */
static const DwarfDefinition *find_definition(const GArray *definitions, Naming *fits,
                                              const char *symbol, uint64_t address) {
    const DwarfDefinition *best = NULL;
    for (guint i = 0; definitions && i < definitions->len; i++) {
        const DwarfDefinition *next = &g_array_index(definitions, DwarfDefinition, i);
        if (!fits(next, symbol))
            continue;
        if (best && fits == is_within_name && best->declared.line != next->declared.line)
            return NULL;
        if (!best || dwarf_function_code(next->function, address) >
                         dwarf_function_code(best->function, address))
            best = next;
    }
    return best;
}

/* Whether the declaration is in that file, from line `first` to `last`. */
static bool is_between(const TwinSearch *search, DwarfDeclaration declared, const char *file,
                       uint32_t first, uint32_t last) {
    return file && declared.line >= first && declared.line <= last &&
           search->path(search->data, declared.table, declared.file) == file;
}

/* Whether some row lies in the function's text, which ends where the next function starts. */
static bool has_row_in(const TwinSearch *search, const GArray *definitions,
                       const DwarfDefinition *own, const TwinSequence *sequence) {
    const char *file = search->path(search->data, own->declared.table, own->declared.file);
    uint32_t first = own->declared.line, last = UINT32_MAX;
    for (guint i = 0; i < definitions->len; i++) {
        DwarfDeclaration next = g_array_index(definitions, DwarfDefinition, i).declared;
        last = is_between(search, next, file, first + 1, last) ? next.line - 1 : last;
    }
    DwarfDeclaration at = {sequence->table, sequence->file, sequence->line};
    const GArray *rows = search->rows(search->data, sequence->number);
    for (guint i = 0; !is_between(search, at, file, first, last); i++) {
        if (i == rows->len)
            return false;
        at.file = g_array_index(rows, LineRow, i).file;
        at.line = g_array_index(rows, LineRow, i).line;
    }
    return first > 0;
}

static void search_unit(const TwinSearch *search, Twin *twin, const char *symbol, uint64_t address,
                        const TwinSequence *sequences, guint n) {
    const GArray *definitions = dwarf_units_definitions(search->units, sequences->table);
    const DwarfDefinition *own =
        find_definition(definitions, is_named, symbol, address)
            ?: find_definition(definitions, is_within_name, symbol, address);
    twin->is_defined |= own != NULL;
    DwarfCode code = own ? dwarf_function_code(own->function, address) : CODE_ELSEWHERE;
    if (code == CODE_ELSEWHERE)
        return;
    for (guint i = 0; i < n; i++) {
        bool is_own;
        if (n == 1 && code == CODE_HERE)
            is_own = true;
        else if (sequences[i].is_alone)
            is_own = has_row_in(search, definitions, own, &sequences[i]);
        else
            is_own = n > 1 || !dwarf_units_find(search->units, sequences->table, address);
        if (is_own)
            g_array_append_val(twin->sequences, sequences[i]);
    }
    twin->function = twin->sequences->len ? own->function : NULL;
    twin->is_dropped = code == CODE_DROPPED;
}

Twin *twin_new(const TwinSearch *search, const char *symbol, uint64_t address,
               const GArray *sequences) {
    Twin *twin = g_new0(Twin, 1);
    twin->sequences = g_array_new(FALSE, FALSE, sizeof(TwinSequence));
    const TwinSequence *all = (const TwinSequence *)sequences->data;
    for (guint first = 0, end = 0; first < sequences->len && !twin->function; first = end) {
        while (end < sequences->len && all[end].table == all[first].table)
            end++;
        search_unit(search, twin, symbol, address, all + first, end - first);
    }
    return twin;
}

void twin_free(Twin *twin) {
    if (!twin)
        return;
    g_array_unref(twin->sequences);
    g_free(twin);
}

/* A C++ lambda or local class, or a Rust closure: the function around it goes on below it. */
static bool is_nested(const char *name) {
    return !name || g_str_has_prefix(name, "_ZZ") || g_str_has_prefix(name, "operator()") ||
           strstr(name, "closure");
}

/* A dropped twin's calls have no addresses. A line belongs to the function that starts nearest
 * above it, which tells the call if that function is inlined just once. */
static const DwarfCall *find_by_line(const TwinSearch *search, DwarfFunction *function,
                                     const char *file, uint32_t line) {
    const DwarfCall *nearest = NULL, *call;
    bool is_single = false;
    for (guint i = 0; (call = dwarf_function_call(function, i)); i++) {
        if (call->declared.table == DWARF_UNKNOWN)
            return NULL;
        if (!is_between(search, call->declared, file, nearest ? nearest->declared.line : 1, line))
            continue;
        is_single = !nearest || call->declared.line > nearest->declared.line;
        nearest = call;
    }
    return is_single && !(nearest->caller && is_nested(nearest->function)) ? nearest : NULL;
}

const DwarfCall *twin_find_call(const TwinSearch *search, const Twin *twin, uint64_t address,
                                const char *file, uint32_t line) {
    if (!twin->function)
        return NULL;
    return twin->is_dropped ? find_by_line(search, twin->function, file, line)
                            : dwarf_function_find(twin->function, address);
}
