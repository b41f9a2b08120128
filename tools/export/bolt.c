/* BOLT's profile without branch records: a line for each sampled address, as an offset from its
 * function's symbol. BOLT sums them by block and infers the edges itself.
 *
 * BOLT calls a local symbol NAME/N, where N counts the local symbols of that name, data too, in the
 * order of their addresses. The store's index does not tell that, so the symbol table is read. A
 * part that was split off, such as parse.cold, is a function of its own. */
#include <inttypes.h>

#include "lib/base/files.h"
#include "lib/base/hash.h"
#include "lib/symbols/elf_sections.h"
#include "tools/export/export.h"
#include "tools/export/one_image.h"

typedef struct {
    uint64_t address;
    const char *name;
    bool is_local, is_function;
} TableSymbol;

static int compare_addresses(const void *a, const void *b) {
    return ORDER(((const TableSymbol *)a)->address, ((const TableSymbol *)b)->address);
}

/* TableSymbol: those that are in memory when the image runs, by address. */
static GArray *list_symbols(Elf *elf, const SymbolTable *table) {
    GArray *symbols = g_array_new(FALSE, FALSE, sizeof(TableSymbol));
    for (size_t i = 0; i < table->count; i++) {
        GElf_Sym entry;
        Section section;
        const char *name = symbol_table_get(table, i, &entry);
        if (!name || !entry.st_value || !section_at(elf, entry.st_shndx, &section) ||
            !(section.header.sh_flags & SHF_ALLOC))
            continue;
        int type = GELF_ST_TYPE(entry.st_info);
        TableSymbol symbol = {entry.st_value, name, GELF_ST_BIND(entry.st_info) == STB_LOCAL,
                              type == STT_FUNC || type == STT_GNU_IFUNC};
        g_array_append_val(symbols, symbol);
    }
    g_array_sort(symbols, compare_addresses);
    return symbols;
}

static char *bolt_name(const TableSymbol *symbol, guint number) {
    GString *name = g_string_new(symbol->name);
    g_string_replace(name, "\\", "\\\\", 0);
    g_string_replace(name, " ", "\\ ", 0);
    if (symbol->is_local)
        g_string_append_printf(name, "/%u", number);
    return g_string_free(name, FALSE);
}

/* From a function's address to its name. BOLT knows it by any of its aliases. */
static GHashTable *name_functions(const GArray *symbols) {
    GHashTable *names = g_hash_table_new_full(hash_uint64, g_int64_equal, NULL, g_free);
    g_autoptr(GHashTable) locals = g_hash_table_new(hash_text, g_str_equal);
    for (guint i = 0; i < symbols->len; i++) {
        TableSymbol *symbol = &g_array_index(symbols, TableSymbol, i);
        guint number = GPOINTER_TO_UINT(g_hash_table_lookup(locals, symbol->name)) + 1;
        if (symbol->is_local)
            g_hash_table_insert(locals, (char *)symbol->name, GUINT_TO_POINTER(number));
        if (symbol->is_function && !g_hash_table_contains(names, &symbol->address) &&
            name_is_printable(symbol->name))
            g_hash_table_insert(names, &symbol->address, bolt_name(symbol, number));
    }
    return names;
}

static void add_lines(OneImage *image, GHashTable *names, GString *text) {
    const GPtrArray *routines = image->annotation->routines;
    for (guint r = 0; r < routines->len; r++) {
        const Routine *routine = routines->pdata[r];
        const Function *function = routine->function;
        const char *name = function ? g_hash_table_lookup(names, &function->address) : NULL;
        for (guint i = 0; name && i < routine->rows->len; i++) {
            const Row *row = routine->rows->pdata[i];
            if (!row->place.has_address || row->amounts[0].samples == 0)
                continue;
            g_string_append_printf(text, "1 %s %" PRIx64 " %.0f\n", name,
                                   row->place.address - function->address,
                                   MAX(one_image_weight(image, row), 1));
            image->placed += row->amounts[0].samples;
        }
    }
}

/* To estimate how often a block ran, BOLT divides its samples by its instructions, but only if the
 * event's name has "cycles" or "instructions" in it. Time needs that as much as cycles do. */
static void write_header(const Event *event, FILE *out) {
    g_autofree char *name = g_strdup(event->name);
    g_strcanon(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-:", '_');
    fprintf(out, "no_lbr %s%s\n", name, event_counts_time(event->name) ? "-as-cycles" : "");
}

bool bolt_write(const Query *query, const Profile *profile, FILE *out, GError **error) {
    g_auto(OneImage) image = {0};
    if (!one_image_open(&image, query, profile, error))
        return false;
    auto_fd int fd = image_names_open_symbol_table(image.subject->names);
    if (fd < 0)
        return FAIL(error, ERROR_NOT_FOUND,
                    "%s: BOLT needs its symbol table, and no file of that build has one here; put "
                    "the unstripped file in a folder given with --debug-dir; an archive has the "
                    "file if it was written with --binaries",
                    image.path);
    g_autoptr(Elf) elf = elf_open(fd, ELF_C_READ, error);
    SymbolTable table;
    Section note;
    if (!elf || !symbol_table_read(elf, SHT_SYMTAB, &table, error))
        return false;
    if (section_named(elf, ".note.bolt_info", &note))
        return FAIL(error, ERROR_UNSUPPORTED,
                    "%s was written by BOLT, so its addresses are not those of BOLT's input; run "
                    "the input for a while, and export its samples",
                    image.path);
    g_autoptr(GArray) symbols = list_symbols(elf, &table);
    g_autoptr(GHashTable) names = name_functions(symbols);
    g_autoptr(GString) text = g_string_new(NULL);
    add_lines(&image, names, text);
    if (!one_image_check_placed(&image, "is in no function of its symbol table, as the PLT is",
                                error))
        return false;
    write_header(image.event, out);
    fputs(text->str, out);
    return true;
}
