#include "lib/lines/dwarf_units.h"
#include "lib/base/files.h"

#include <dwarf.h>

#include "lib/base/hash.h"
#include "lib/symbols/ranges.h"

#define MAX_DIE_DEPTH 1024
#define NO_SCOPE G_MAXUINT
#define CALL_DISCRIMINATOR 0x2136 /* DW_AT_GNU_discriminator, which elfutils lacks */
/* The kernel maps pages around each one that is read, so a scan would make the file resident. */
#define UNITS_PER_RELEASE 32

typedef struct {
    Dwarf_Die die;
    guint caller; /* the scope that it is inlined in, or NO_SCOPE */
    bool described;
    DwarfCall call;
} Scope;

struct DwarfFunction {
    Dwarf_Die die;
    DwarfUnits *units;
    uint64_t table;
    GArray *scopes, *ranges; /* NULL until asked for */
};

typedef enum {
    LISTED_NONE,
    LISTED_OUTER,
    LISTED_ALL
} Listed;

typedef struct Unit Unit;
struct Unit {
    uint64_t table;
    Dwarf_Die die;
    Listed listed;
    GArray *functions, *ranges, *definitions; /* NULL until asked for */
    GHashTable *never_return;                 /* a set of names; it comes with the definitions */
    Unit *next; /* with the same table, as when LLVM's LTO goes through an assembler */
};

struct DwarfUnits {
    DwarfFile *file;
    GHashTable *by_table; /* a set of Unit */
    guint n_read;
    char *notice;
};

G_GNUC_PRINTF(2, 3) static void note(DwarfUnits *units, const char *format, ...) {
    if (units->notice)
        return;
    va_list arguments;
    va_start(arguments, format);
    units->notice = g_strdup_vprintf(format, arguments);
    va_end(arguments);
}

static void count_unit_read(DwarfUnits *units) {
    if (++units->n_read % UNITS_PER_RELEASE == 0)
        dwarf_file_release_pages(units->file);
}

static void note_damage(DwarfUnits *units) {
    note(units,
         "the DWARF in %s is damaged or of an unknown form, so folders and inlined functions may "
         "be unknown; replace that file, or rebuild it with -g",
         units->file->path);
}

/* For a step of libdw's through the entries, which gives 1 at their end. */
static bool stepped(DwarfUnits *units, int status) {
    if (status < 0)
        note_damage(units);
    return status == 0;
}

static void function_clear(void *element) {
    DwarfFunction *function = element;
    g_clear_pointer(&function->scopes, g_array_unref);
    g_clear_pointer(&function->ranges, g_array_unref);
}

static void definition_clear(void *element) {
    function_clear(((DwarfDefinition *)element)->function);
    g_free(((DwarfDefinition *)element)->function);
}

static void unit_free(void *first) {
    for (Unit *unit = first, *next; unit; unit = next) {
        next = unit->next;
        g_clear_pointer(&unit->functions, g_array_unref);
        g_clear_pointer(&unit->ranges, g_array_unref);
        g_clear_pointer(&unit->definitions, g_array_unref);
        g_clear_pointer(&unit->never_return, g_hash_table_unref);
        g_free(unit);
    }
}

static void list_units(DwarfUnits *units, Dwarf *dwarf) {
    Unit unit = {0};
    uint8_t type;
    int status;
    for (Dwarf_CU *cu = NULL;
         (status = dwarf_get_units(dwarf, cu, &cu, NULL, &type, &unit.die, NULL)) == 0;) {
        if ((type == DW_UT_compile || type == DW_UT_skeleton) &&
            entry_line_table(&unit.die, &unit.table)) {
            void *same = NULL;
            g_hash_table_steal_extended(units->by_table, &unit.table, &same, NULL);
            unit.next = same;
            g_hash_table_add(units->by_table, g_memdup2(&unit, sizeof unit));
        }
        count_unit_read(units);
    }
    if (status < 0 || g_hash_table_size(units->by_table) == 0)
        note_damage(units);
}

DwarfUnits *dwarf_units_new(DwarfFile *file) {
    DwarfUnits *units = g_new0(DwarfUnits, 1);
    units->file = file;
    units->by_table = g_hash_table_new_full(g_int64_hash, g_int64_equal, unit_free, NULL);
    g_autoptr(GError) error = NULL;
    Dwarf *dwarf = dwarf_file_begin_units(file, &error);
    if (!dwarf)
        note(units,
             "its folders and inlined functions cannot be read from %s: %s; replace that file",
             file->path, error->message);
    if (file->missing_shared)
        note(units,
             "part of its DWARF is in %s, which is missing or of another build, so folders and "
             "inlined functions may be unknown; install that file",
             file->missing_shared);
    if (dwarf)
        list_units(units, dwarf);
    return units;
}

void dwarf_units_free(DwarfUnits *units) {
    if (!units)
        return;
    g_hash_table_unref(units->by_table);
    g_free(units->notice);
    g_free(units);
}

const char *dwarf_units_notice(const DwarfUnits *units) {
    return units->notice;
}

const char *dwarf_units_folder(const DwarfUnits *units, uint64_t table) {
    Unit *unit = g_hash_table_lookup(units->by_table, &table);
    return unit && !unit->next ? entry_string(&unit->die, DW_AT_comp_dir) : NULL;
}

static bool was_compiled(Dwarf_Die *die) {
    return dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges);
}

/* Returns whether it has code. A linker that drops a function leaves it at address 0 or 1. */
static bool add_ranges(DwarfUnits *units, GArray *ranges, Dwarf_Die *die, guint number) {
    if (!was_compiled(die))
        return false;
    guint before = ranges->len;
    Range range = {.number = number};
    Dwarf_Addr base;
    ptrdiff_t at = 0;
    while ((at = dwarf_ranges(die, at, &base, &range.start, &range.end)) > 0)
        if (range.start > 1 && range.start < range.end)
            g_array_append_val(ranges, range);
    if (at < 0)
        note_damage(units);
    return ranges->len > before;
}

/* Adds the outer functions, which lie in no type or other function; or at LISTED_ALL the rest. */
static void add_functions(DwarfUnits *units, Unit *unit, Dwarf_Die *parent, bool outer, int depth) {
    DwarfFunction function = {.units = units, .table = unit->table};
    Dwarf_Die *die = &function.die;
    if (depth > MAX_DIE_DEPTH || !stepped(units, dwarf_child(parent, die)))
        return;
    do {
        int tag = dwarf_tag(die);
        if (tag == DW_TAG_subprogram && outer == (unit->listed == LISTED_OUTER) &&
            add_ranges(units, unit->ranges, die, unit->functions->len))
            g_array_append_val(unit->functions, function);
        bool groups = tag == DW_TAG_namespace || tag == DW_TAG_module;
        if (groups || unit->listed == LISTED_ALL)
            add_functions(units, unit, die, outer && groups, depth + 1);
    } while (stepped(units, dwarf_siblingof(die, die)));
}

/* libdw opens the file itself, with the reader's rights, and would wait for ever on a FIFO. */
static bool split_file_is_harmless(const DwarfUnits *units, const char *folder, const char *name) {
    g_autofree char *path =
        g_path_is_absolute(name) ? g_strdup(name) : g_build_filename(folder, name, NULL);
    auto_fd int fd = file_open_for_users(path, &units->file->search->users);
    return fd >= 0 || !g_file_test(path, G_FILE_TEST_EXISTS);
}

/* Split DWARF leaves the lines in the binary, and the functions in a file beside the object. */
static bool find_root(DwarfUnits *units, Unit *unit, Dwarf_Die *root) {
    const char *name = entry_string(&unit->die, DW_AT_dwo_name);
    name = name ? name : entry_string(&unit->die, DW_AT_GNU_dwo_name);
    *root = unit->die;
    if (!name)
        return true;
    const char *built_in = entry_string(&unit->die, DW_AT_comp_dir);
    g_autofree char *folder =
        g_canonicalize_filename(built_in ? built_in : ".", units->file->folder);
    g_autofree char *own_name = g_path_get_basename(units->file->source->path);
    g_autofree char *package = g_strconcat(own_name, ".dwp", NULL);
    if (split_file_is_harmless(units, units->file->folder, name) &&
        split_file_is_harmless(units, folder, name) &&
        split_file_is_harmless(units, units->file->folder, package) &&
        dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, root, NULL, NULL, NULL) == 0 && root->addr)
        return true;
    note(units,
         "its inlined functions are in %s, which is missing or of another build, or may not be "
         "read by whoever ran the image; restore that "
         "file, or build without -gsplit-dwarf",
         name);
    return false;
}

static void list_more_functions(DwarfUnits *units, Unit *unit) {
    if (unit->listed++ == LISTED_NONE) {
        unit->functions = g_array_new(FALSE, FALSE, sizeof(DwarfFunction));
        g_array_set_clear_func(unit->functions, function_clear);
        unit->ranges = g_array_new(FALSE, FALSE, sizeof(Range));
    }
    Dwarf_Die root;
    if (find_root(units, unit, &root))
        add_functions(units, unit, &root, true, 0);
    ranges_sort(unit->ranges);
    count_unit_read(units);
}

/* Types and the bodies of functions are most of a unit, and are searched only if need be. */
static DwarfFunction *find_function(DwarfUnits *units, Unit *unit, uint64_t address) {
    const Range *range = unit->ranges ? ranges_find(unit->ranges, address) : NULL;
    while (!range && unit->listed < LISTED_ALL) {
        list_more_functions(units, unit);
        range = ranges_find(unit->ranges, address);
    }
    return range ? &g_array_index(unit->functions, DwarfFunction, range->number) : NULL;
}

/* Adds `die` if it was compiled, and the calls that are inlined in it. */
static void add_scopes(DwarfFunction *function, Dwarf_Die *die, guint caller, int depth) {
    DwarfUnits *units = function->units;
    Scope scope = {.die = *die, .caller = caller};
    bool is_call = depth == 0 || dwarf_tag(die) == DW_TAG_inlined_subroutine;
    if (is_call && was_compiled(die)) {
        caller = g_array_append_val(function->scopes, scope)->len - 1;
        add_ranges(units, function->ranges, die, caller);
    }
    Dwarf_Die child;
    if (depth > MAX_DIE_DEPTH || !stepped(units, dwarf_child(die, &child)))
        return;
    do {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block ||
            tag == DW_TAG_try_block || tag == DW_TAG_catch_block || tag == DW_TAG_with_stmt)
            add_scopes(function, &child, caller, depth + 1);
    } while (stepped(units, dwarf_siblingof(&child, &child)));
}

static void list_scopes(DwarfFunction *function) {
    if (function->scopes)
        return;
    function->scopes = g_array_new(FALSE, FALSE, sizeof(Scope));
    function->ranges = g_array_new(FALSE, FALSE, sizeof(Range));
    add_scopes(function, &function->die, NO_SCOPE, 0);
    ranges_sort(function->ranges);
}

/* rustc too calls itself "clang LLVM". */
static bool is_from_llvm(Dwarf_Die *die) {
    Dwarf_Die unit;
    const char *producer =
        dwarf_diecu(die, &unit, NULL, NULL) ? entry_string(&unit, DW_AT_producer) : NULL;
    return producer && strstr(producer, "clang");
}

const DwarfCall *dwarf_function_call(DwarfFunction *function, guint number) {
    list_scopes(function);
    if (number >= function->scopes->len)
        return NULL;
    Scope *scope = &g_array_index(function->scopes, Scope, number);
    if (!scope->described) {
        Dwarf_Word file, line, discriminator;
        scope->call = (DwarfCall){
            .function = entry_linker_name(&scope->die) ?: entry_source_name(&scope->die),
            .caller = dwarf_function_call(function, scope->caller),
            .file = entry_number(&scope->die, DW_AT_call_file, &file) ? file : DWARF_UNKNOWN,
            .line = entry_number(&scope->die, DW_AT_call_line, &line) ? (uint32_t)line : 0,
            .declared = entry_declaration(&scope->die, function->table),
        };
        const DwarfCall *caller = scope->call.caller;
        scope->call.is_from_llvm = caller ? caller->is_from_llvm : is_from_llvm(&scope->die);
        if (entry_number(&scope->die, CALL_DISCRIMINATOR, &discriminator))
            scope->call.discriminator = (uint32_t)discriminator;
        scope->described = true;
        if (caller && !scope->call.function)
            note_damage(function->units);
    }
    return &scope->call;
}

const DwarfCall *dwarf_function_find(DwarfFunction *function, uint64_t address) {
    list_scopes(function);
    const Range *range = ranges_find(function->ranges, address);
    return range ? dwarf_function_call(function, range->number) : NULL;
}

const DwarfCall *dwarf_units_find(DwarfUnits *units, uint64_t table, uint64_t address) {
    DwarfFunction *function = NULL;
    for (Unit *unit = g_hash_table_lookup(units->by_table, &table); unit && !function;
         unit = unit->next)
        function = find_function(units, unit, address);
    return function ? dwarf_function_find(function, address) : NULL;
}

DwarfCode dwarf_function_code(DwarfFunction *function, uint64_t address) {
    g_autoptr(GArray) ranges = g_array_new(FALSE, FALSE, sizeof(Range));
    if (!add_ranges(function->units, ranges, &function->die, 0))
        return was_compiled(&function->die) ? CODE_DROPPED : CODE_ELSEWHERE;
    ranges_sort(ranges);
    return ranges_find(ranges, address) ? CODE_HERE : CODE_ELSEWHERE;
}

static void add_definitions(DwarfUnits *units, Unit *first, Dwarf_Die *parent, int depth) {
    DwarfFunction function = {.units = units, .table = first->table};
    Dwarf_Die *die = &function.die;
    if (depth > MAX_DIE_DEPTH || !stepped(units, dwarf_child(parent, die)))
        return;
    do {
        const char *stopper = dwarf_hasattr(die, DW_AT_noreturn)
                                  ? entry_linker_name(die) ?: entry_source_name(die)
                                  : NULL;
        if (stopper)
            g_hash_table_add(first->never_return, (char *)stopper);
        if (dwarf_hasattr(die, DW_AT_declaration) && dwarf_tag(die) == DW_TAG_subprogram)
            continue;
        if (dwarf_tag(die) == DW_TAG_subprogram) {
            DwarfDefinition definition = {g_memdup2(&function, sizeof function),
                                          entry_linker_name(die), entry_source_name(die),
                                          entry_declaration(die, first->table)};
            g_array_append_val(first->definitions, definition);
        }
        add_definitions(units, first, die, depth + 1);
    } while (stepped(units, dwarf_siblingof(die, die)));
}

const GArray *dwarf_units_definitions(DwarfUnits *units, uint64_t table) {
    Unit *first = g_hash_table_lookup(units->by_table, &table);
    if (!first || first->definitions)
        return first ? first->definitions : NULL;
    first->definitions = g_array_new(FALSE, FALSE, sizeof(DwarfDefinition));
    g_array_set_clear_func(first->definitions, definition_clear);
    first->never_return = g_hash_table_new(hash_text, g_str_equal);
    for (Unit *unit = first; unit; unit = unit->next) {
        Dwarf_Die root;
        if (find_root(units, unit, &root))
            add_definitions(units, first, &root, 0);
        count_unit_read(units);
    }
    return first->definitions;
}

bool dwarf_units_declares_noreturn(DwarfUnits *units, uint64_t table, const char *function) {
    const Unit *first = g_hash_table_lookup(units->by_table, &table);
    return first && dwarf_units_definitions(units, table) &&
           g_hash_table_contains(first->never_return, function);
}
