#include "lib/symbols/dwarf_lines.h"

#include <dwarf.h>

#include "lib/symbols/ranges.h"

#define MAX_DIE_DEPTH 1024
#define NO_SCOPE G_MAXUINT
/* No function is longer, so dropped ones cannot reach past this address. */
#define MAX_DROPPED_BYTES MIB
/* The kernel maps pages around each one that is read, so a scan would make the file resident. */
#define UNITS_PER_RELEASE 8

/* A function, or one inlined call. */
typedef struct {
    Dwarf_Die die;
    guint caller; /* the scope that it is inlined in, or NO_SCOPE */
} Scope;

typedef struct {
    Dwarf_Die die;
    bool opened;
    const char *folder; /* of the compiler; or NULL */
    uint64_t dropped_end;
    GArray *scopes, *ranges; /* NULL until asked for */
} Unit;

struct DwarfLines {
    const DwarfFile *file;
    GArray *units, *ranges;
    GHashTable *paths; /* from libdw's pointer to a string in `strings` */
    GStringChunk *strings;
    guint units_read;
    char *notice;
};

G_GNUC_PRINTF(2, 3) static void note(DwarfLines *lines, const char *format, ...) {
    if (lines->notice)
        return;
    va_list arguments;
    va_start(arguments, format);
    lines->notice = g_strdup_vprintf(format, arguments);
    va_end(arguments);
}

static void count_unit_read(DwarfLines *lines) {
    if (++lines->units_read % UNITS_PER_RELEASE == 0)
        dwarf_file_release_pages(lines->file);
}

/* A linker that drops a function leaves its DWARF, at address 0 or 1. Returns where such ends. */
static uint64_t add_ranges(GArray *ranges, Dwarf_Die *die, guint number) {
    Range range = {.number = number};
    Dwarf_Addr base;
    uint64_t dropped_end = 0;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &range.start, &range.end)) > 0;) {
        if (range.start <= 1)
            dropped_end = MAX(dropped_end, range.end);
        else if (range.start < range.end)
            g_array_append_val(ranges, range);
    }
    return dropped_end;
}

static void unit_clear(void *element) {
    Unit *unit = element;
    g_clear_pointer(&unit->scopes, g_array_unref);
    g_clear_pointer(&unit->ranges, g_array_unref);
}

DwarfLines *dwarf_lines_new(const DwarfFile *file) {
    DwarfLines *lines = g_new0(DwarfLines, 1);
    lines->file = file;
    lines->units = g_array_new(FALSE, FALSE, sizeof(Unit));
    g_array_set_clear_func(lines->units, unit_clear);
    lines->ranges = g_array_new(FALSE, FALSE, sizeof(Range));
    lines->paths = g_hash_table_new(NULL, NULL);
    lines->strings = g_string_chunk_new(4096);

    Unit unit = {0};
    uint8_t type;
    int status;
    for (Dwarf_CU *cu = NULL;
         (status = dwarf_get_units(file->dwarf, cu, &cu, NULL, &type, &unit.die, NULL)) == 0;) {
        if (type == DW_UT_compile || type == DW_UT_skeleton) {
            add_ranges(lines->ranges, &unit.die, lines->units->len);
            g_array_append_val(lines->units, unit);
        }
        count_unit_read(lines);
    }
    ranges_sort(lines->ranges);
    if (status < 0 || lines->ranges->len == 0)
        note(lines, "its DWARF is damaged or covers no code; rebuild it with -g");
    if (file->missing_shared)
        note(lines,
             "part of its DWARF is in %s, which is missing or of another build, so folders and "
             "inlined functions may be unknown; install that file",
             file->missing_shared);
    return lines;
}

void dwarf_lines_free(DwarfLines *lines) {
    if (!lines)
        return;
    g_array_unref(lines->units);
    g_array_unref(lines->ranges);
    g_hash_table_unref(lines->paths);
    g_string_chunk_free(lines->strings);
    g_free(lines->notice);
    g_free(lines);
}

const char *dwarf_lines_notice(const DwarfLines *lines) {
    return lines->notice;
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

static void add_scopes(Unit *unit, Dwarf_Die *parent, guint caller, int depth) {
    Dwarf_Die die;
    if (depth > MAX_DIE_DEPTH || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        guint inside = caller;
        if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) {
            guint before = unit->ranges->len;
            uint64_t dropped_end = add_ranges(unit->ranges, &die, unit->scopes->len);
            unit->dropped_end = MAX(unit->dropped_end, dropped_end);
            if (dropped_end > 0 || dwarf_hasattr(&die, DW_AT_declaration))
                continue;
            Scope scope = {die, tag == DW_TAG_subprogram ? NO_SCOPE : caller};
            if (unit->ranges->len > before)
                inside = g_array_append_val(unit->scopes, scope)->len - 1;
        }
        add_scopes(unit, &die, inside, depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

/* libdw opens the file itself, and would wait for ever on a FIFO. */
static bool split_file_is_harmless(const char *folder, const char *name) {
    g_autofree char *path =
        g_path_is_absolute(name) ? g_strdup(name) : g_build_filename(folder, name, NULL);
    return !g_file_test(path, G_FILE_TEST_EXISTS) || g_file_test(path, G_FILE_TEST_IS_REGULAR);
}

/* Split DWARF leaves the lines in the binary, and the functions in a file beside the object. */
static bool find_functions(DwarfLines *lines, Unit *unit, Dwarf_Die *root) {
    const char *name = unit_string(unit, DW_AT_dwo_name);
    name = name ? name : unit_string(unit, DW_AT_GNU_dwo_name);
    *root = unit->die;
    if (!name)
        return true;
    const char *built_in = unit_string(unit, DW_AT_comp_dir);
    g_autofree char *folder =
        g_canonicalize_filename(built_in ? built_in : ".", lines->file->folder);
    if (split_file_is_harmless(lines->file->folder, name) && split_file_is_harmless(folder, name) &&
        dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, root, NULL, NULL, NULL) == 0 && root->addr)
        return true;
    note(lines,
         "its inlined functions are in %s, which is missing or of another build; restore that "
         "file, or build without -gsplit-dwarf",
         name);
    return false;
}

static void read_scopes(DwarfLines *lines, Unit *unit) {
    if (unit->scopes)
        return;
    unit->scopes = g_array_new(FALSE, FALSE, sizeof(Scope));
    unit->ranges = g_array_new(FALSE, FALSE, sizeof(Range));
    Dwarf_Die root;
    if (find_functions(lines, unit, &root))
        add_scopes(unit, &root, NO_SCOPE, 0);
    ranges_sort(unit->ranges);
}

static Unit *find_unit(DwarfLines *lines, uint64_t address) {
    const Range *range = ranges_find(lines->ranges, address);
    Unit *unit = range ? &g_array_index(lines->units, Unit, range->number) : NULL;
    if (unit && !unit->opened) {
        unit->folder = unit_string(unit, DW_AT_comp_dir);
        unit->opened = true;
        count_unit_read(lines);
    }
    return unit;
}

/* A reproducible build gives the compiler's folder from the top of its source tree, and no more is
 * known. libdw has already put that folder before the files that lie directly in it. */
static char *path_in_tree(const char *folder, const char *stated) {
    static const char top[] = "/\1/";
    bool has_folder = g_str_has_prefix(stated, folder) && stated[strlen(folder)] == '/';
    g_autofree char *joined = g_build_filename(has_folder ? "." : folder, stated, NULL);
    g_autofree char *plain = g_canonicalize_filename(joined, top);
    return g_str_has_prefix(plain, top) ? g_strdup(plain + strlen(top)) : g_steal_pointer(&joined);
}

static const char *source_path(DwarfLines *lines, const Unit *unit, const char *stated) {
    char *path = stated ? g_hash_table_lookup(lines->paths, stated) : NULL;
    if (path || !stated)
        return path;
    const char *folder = g_path_is_absolute(stated) ? "/" : unit->folder ?: ".";
    g_autofree char *plain = g_path_is_absolute(folder) ? g_canonicalize_filename(stated, folder)
                                                        : path_in_tree(folder, stated);
    path = g_string_chunk_insert_const(lines->strings, plain);
    g_hash_table_insert(lines->paths, (char *)stated, path);
    return path;
}

/* libdw sorts a unit's rows into one table, where those of a dropped function, which start at
 * address 0, mix with those of the real code that a position-independent file has down there. */
static bool mixed_with_dropped(DwarfLines *lines, Unit *unit, uint64_t address) {
    Dwarf_Lines *rows;
    size_t count;
    Dwarf_Addr first;
    if (address > MAX_DROPPED_BYTES || dwarf_getsrclines(&unit->die, &rows, &count) != 0 ||
        dwarf_lineaddr(dwarf_onesrcline(rows, 0), &first) != 0 || first >= 256)
        return false;
    read_scopes(lines, unit);
    if (address > unit->dropped_end)
        return false;
    note(lines, "some of its lines cannot be told from those of code that the linker dropped; "
                "link without --gc-sections");
    return true;
}

SourceLine dwarf_lines_find(DwarfLines *lines, uint64_t address) {
    Unit *unit = find_unit(lines, address);
    if (!unit || mixed_with_dropped(lines, unit, address))
        return (SourceLine){0};
    Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
    int number;
    if (dwarf_lineno(row, &number) != 0)
        return (SourceLine){0};
    return (SourceLine){.file = source_path(lines, unit, dwarf_linesrc(row, NULL, NULL)),
                        .line = (uint32_t)number};
}

static const char *function_name(Dwarf_Die *die) {
    const char *name = die_string(die, DW_AT_linkage_name);
    name = name ? name : die_string(die, DW_AT_MIPS_linkage_name);
    return name ? name : die_string(die, DW_AT_name);
}

static SourceLine call_site(DwarfLines *lines, Unit *unit, Dwarf_Die *call) {
    SourceLine site = {0};
    Dwarf_Word number;
    Dwarf_Files *files;
    if (die_number(call, DW_AT_call_line, &number))
        site.line = (uint32_t)number;
    if (die_number(call, DW_AT_call_file, &number) &&
        dwarf_getsrcfiles(&unit->die, &files, NULL) == 0)
        site.file = source_path(lines, unit, dwarf_filesrc(files, number, NULL, NULL));
    return site;
}

size_t dwarf_lines_inlined(DwarfLines *lines, uint64_t address, SourceLine *frames, size_t max) {
    Unit *unit = find_unit(lines, address);
    if (!unit)
        return 0;
    read_scopes(lines, unit);
    const Range *range = ranges_find(unit->ranges, address);
    SourceLine at = dwarf_lines_find(lines, address);
    size_t count = 0;
    for (guint number = range ? range->number : NO_SCOPE; number != NO_SCOPE && count < max;) {
        Scope *scope = &g_array_index(unit->scopes, Scope, number);
        at.function = function_name(&scope->die);
        frames[count++] = at;
        at = call_site(lines, unit, &scope->die);
        number = scope->caller;
    }
    return count;
}
