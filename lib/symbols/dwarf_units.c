#include "lib/symbols/dwarf_units.h"

#include <dwarf.h>

#include "lib/symbols/ranges.h"

#define MAX_DIE_DEPTH 1024
#define NO_SCOPE G_MAXUINT
/* The kernel maps pages around each one that is read, so a scan would make the file resident. */
#define UNITS_PER_RELEASE 32

typedef struct {
    Dwarf_Die die;
    guint caller; /* the scope that it is inlined in, or NO_SCOPE */
    bool described;
    DwarfCall call;
} Scope;

typedef struct {
    Dwarf_Die die;
    GArray *scopes, *ranges; /* NULL until asked for */
} Function;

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
    GArray *functions, *ranges; /* NULL until asked for */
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

static const char *die_string(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static bool die_number(Dwarf_Die *die, unsigned name, Dwarf_Word *number) {
    Dwarf_Attribute attribute;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), number) == 0;
}

/* Not by dwarf_attr_integrate(), which would open a split unit's file. */
static const char *unit_string(Unit *unit, unsigned name) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(&unit->die, name, &attribute));
}

static void function_clear(void *element) {
    Function *function = element;
    g_clear_pointer(&function->scopes, g_array_unref);
    g_clear_pointer(&function->ranges, g_array_unref);
}

static void unit_free(void *first) {
    for (Unit *unit = first, *next; unit; unit = next) {
        next = unit->next;
        g_clear_pointer(&unit->functions, g_array_unref);
        g_clear_pointer(&unit->ranges, g_array_unref);
        g_free(unit);
    }
}

/* As a plain number: libdw checks an offset against .debug_line, which it has not been given. */
static bool find_table(Unit *unit) {
    Dwarf_Attribute attribute;
    uint8_t offset_size;
    if (!dwarf_attr(&unit->die, DW_AT_stmt_list, &attribute) ||
        dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, NULL, NULL, NULL, &offset_size) != 0)
        return false;
    attribute.code = DW_AT_const_value;
    if (attribute.form == DW_FORM_sec_offset)
        attribute.form = offset_size == 8 ? DW_FORM_data8 : DW_FORM_data4;
    return dwarf_formudata(&attribute, &unit->table) == 0;
}

static void list_units(DwarfUnits *units, Dwarf *dwarf) {
    Unit unit = {0};
    uint8_t type;
    int status;
    for (Dwarf_CU *cu = NULL;
         (status = dwarf_get_units(dwarf, cu, &cu, NULL, &type, &unit.die, NULL)) == 0;) {
        if ((type == DW_UT_compile || type == DW_UT_skeleton) && find_table(&unit)) {
            void *same = NULL;
            g_hash_table_steal_extended(units->by_table, &unit.table, &same, NULL);
            unit.next = same;
            g_hash_table_add(units->by_table, g_memdup2(&unit, sizeof unit));
        }
        count_unit_read(units);
    }
    if (status < 0 || g_hash_table_size(units->by_table) == 0)
        note(units, "its DWARF is damaged, so folders and inlined functions may be unknown; "
                    "rebuild it with -g");
}

DwarfUnits *dwarf_units_new(DwarfFile *file) {
    DwarfUnits *units = g_new0(DwarfUnits, 1);
    units->file = file;
    units->by_table = g_hash_table_new_full(g_int64_hash, g_int64_equal, unit_free, NULL);
    g_autoptr(GError) error = NULL;
    Dwarf *dwarf = dwarf_file_begin_units(file, &error);
    if (dwarf)
        list_units(units, dwarf);
    else
        note(units,
             "its folders and inlined functions cannot be read from %s: %s; replace that file",
             file->path, error->message);
    if (file->missing_shared)
        note(units,
             "part of its DWARF is in %s, which is missing or of another build, so folders and "
             "inlined functions may be unknown; install that file",
             file->missing_shared);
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
    return unit && !unit->next ? unit_string(unit, DW_AT_comp_dir) : NULL;
}

/* Returns whether it has code. A linker that drops a function leaves it at address 0 or 1. */
static bool add_ranges(GArray *ranges, Dwarf_Die *die, guint number) {
    if (!dwarf_hasattr(die, DW_AT_low_pc) && !dwarf_hasattr(die, DW_AT_ranges))
        return false;
    guint before = ranges->len;
    Range range = {.number = number};
    Dwarf_Addr base;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &range.start, &range.end)) > 0;)
        if (range.start > 1 && range.start < range.end)
            g_array_append_val(ranges, range);
    return ranges->len > before;
}

/* Adds the outer functions, which lie in no type or other function; or at LISTED_ALL the rest. */
static void add_functions(Unit *unit, Dwarf_Die *parent, bool outer, int depth) {
    Function function = {0};
    Dwarf_Die *die = &function.die;
    if (depth > MAX_DIE_DEPTH || dwarf_child(parent, die) != 0)
        return;
    do {
        int tag = dwarf_tag(die);
        if (tag == DW_TAG_subprogram && outer == (unit->listed == LISTED_OUTER) &&
            add_ranges(unit->ranges, die, unit->functions->len))
            g_array_append_val(unit->functions, function);
        bool groups = tag == DW_TAG_namespace || tag == DW_TAG_module;
        if (groups || unit->listed == LISTED_ALL)
            add_functions(unit, die, outer && groups, depth + 1);
    } while (dwarf_siblingof(die, die) == 0);
}

/* libdw opens the file itself, and would wait for ever on a FIFO. */
static bool split_file_is_harmless(const char *folder, const char *name) {
    g_autofree char *path =
        g_path_is_absolute(name) ? g_strdup(name) : g_build_filename(folder, name, NULL);
    return !g_file_test(path, G_FILE_TEST_EXISTS) || g_file_test(path, G_FILE_TEST_IS_REGULAR);
}

/* Split DWARF leaves the lines in the binary, and the functions in a file beside the object. */
static bool find_root(DwarfUnits *units, Unit *unit, Dwarf_Die *root) {
    const char *name = unit_string(unit, DW_AT_dwo_name);
    name = name ? name : unit_string(unit, DW_AT_GNU_dwo_name);
    *root = unit->die;
    if (!name)
        return true;
    const char *built_in = unit_string(unit, DW_AT_comp_dir);
    g_autofree char *folder =
        g_canonicalize_filename(built_in ? built_in : ".", units->file->folder);
    if (split_file_is_harmless(units->file->folder, name) && split_file_is_harmless(folder, name) &&
        dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, root, NULL, NULL, NULL) == 0 && root->addr)
        return true;
    note(units,
         "its inlined functions are in %s, which is missing or of another build; restore that "
         "file, or build without -gsplit-dwarf",
         name);
    return false;
}

static void list_more_functions(DwarfUnits *units, Unit *unit) {
    if (unit->listed++ == LISTED_NONE) {
        unit->functions = g_array_new(FALSE, FALSE, sizeof(Function));
        g_array_set_clear_func(unit->functions, function_clear);
        unit->ranges = g_array_new(FALSE, FALSE, sizeof(Range));
    }
    Dwarf_Die root;
    if (find_root(units, unit, &root))
        add_functions(unit, &root, true, 0);
    ranges_sort(unit->ranges);
    count_unit_read(units);
}

/* Types and the bodies of functions are most of a unit, and are searched only if need be. */
static Function *find_function(DwarfUnits *units, Unit *unit, uint64_t address) {
    const Range *range = unit->ranges ? ranges_find(unit->ranges, address) : NULL;
    while (!range && unit->listed < LISTED_ALL) {
        list_more_functions(units, unit);
        range = ranges_find(unit->ranges, address);
    }
    return range ? &g_array_index(unit->functions, Function, range->number) : NULL;
}

/* Adds `die` if it has code, and the calls that are inlined in it. */
static void add_scopes(Function *function, Dwarf_Die *die, guint caller, int depth) {
    Scope scope = {.die = *die, .caller = caller};
    bool is_call = depth == 0 || dwarf_tag(die) == DW_TAG_inlined_subroutine;
    if (is_call && add_ranges(function->ranges, die, function->scopes->len))
        caller = g_array_append_val(function->scopes, scope)->len - 1;
    Dwarf_Die child;
    if (depth > MAX_DIE_DEPTH || dwarf_child(die, &child) != 0)
        return;
    do {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block ||
            tag == DW_TAG_try_block || tag == DW_TAG_catch_block || tag == DW_TAG_with_stmt)
            add_scopes(function, &child, caller, depth + 1);
    } while (dwarf_siblingof(&child, &child) == 0);
}

static const char *function_name(Dwarf_Die *die) {
    const char *name = die_string(die, DW_AT_linkage_name);
    name = name ? name : die_string(die, DW_AT_MIPS_linkage_name);
    return name ? name : die_string(die, DW_AT_name);
}

static const DwarfCall *describe(Function *function, guint number) {
    if (number == NO_SCOPE)
        return NULL;
    Scope *scope = &g_array_index(function->scopes, Scope, number);
    if (!scope->described) {
        Dwarf_Word file, line;
        scope->call = (DwarfCall){
            .function = function_name(&scope->die),
            .caller = describe(function, scope->caller),
            .file = die_number(&scope->die, DW_AT_call_file, &file) ? file : UINT64_MAX,
            .line = die_number(&scope->die, DW_AT_call_line, &line) ? (uint32_t)line : 0,
        };
        scope->described = true;
    }
    return &scope->call;
}

const DwarfCall *dwarf_units_find(DwarfUnits *units, uint64_t table, uint64_t address) {
    Function *function = NULL;
    for (Unit *unit = g_hash_table_lookup(units->by_table, &table); unit && !function;
         unit = unit->next)
        function = find_function(units, unit, address);
    if (!function)
        return NULL;
    if (!function->scopes) {
        function->scopes = g_array_new(FALSE, FALSE, sizeof(Scope));
        function->ranges = g_array_new(FALSE, FALSE, sizeof(Range));
        add_scopes(function, &function->die, NO_SCOPE, 0);
        ranges_sort(function->ranges);
    }
    const Range *range = ranges_find(function->ranges, address);
    return range ? describe(function, range->number) : NULL;
}
