#include "lib/lines/dwarf_lines.h"

#include "lib/base/hash.h"
#include "lib/base/order.h"
#include "lib/lines/dwarf_twins.h"
#include "lib/lines/line_table.h"
#include "lib/symbols/aliases.h"
#include "lib/symbols/ranges.h"

/* What is kept of a table once it has been asked about. */
typedef struct {
    LineHeader header;
    GByteArray *bytes;       /* of the header */
    GArray *files;           /* LineFile; NULL if they cannot be read */
    const char **paths;      /* for each file; NULL until asked for */
    const char *compiled_in; /* NULL before DWARF 5 */
} OpenTable;

typedef struct {
    uint64_t at; /* in the section */
    size_t header_size;
    OpenTable *open;
} Table;

typedef struct {
    uint64_t at;
    uint32_t size, table;
    uint32_t file, line; /* of its first row */
    GArray *rows;        /* LineRow; NULL until asked for */
} Sequence;

/* What the tables that were asked about say of one source file's text. */
typedef struct {
    const uint8_t *md5; /* the first that one gave, or NULL */
    bool is_lacking;    /* in one of them */
    bool has_varied;    /* the file was edited between the compiling of two units */
} Checksum;

struct DwarfLines {
    DwarfFile *file;
    GArray *tables, *sequences;
    /* Numbered from the top down. Where a linker has pointed the copies of an inline function at
     * the one that it kept, that is the first, and so must win. */
    GArray *ranges;
    DwarfUnits *units; /* NULL until needed */
    const SymbolIndex *index;
    GHashTable *aliased; /* a set of addresses */
    GHashTable *twins;   /* Symbol -> Twin, or NULL for a function that has none */
    GByteArray *buffer;
    GStringChunk *strings;
    GHashTable *checksums; /* path -> Checksum */
    char *notice;
};

static void note_unreadable(DwarfLines *lines, const char *reason) {
    if (!lines->notice)
        lines->notice =
            g_strdup_printf("its line numbers cannot be read from %s: %s; replace that file",
                            lines->file->path, reason);
}

static void note_damage(DwarfLines *lines) {
    note_unreadable(lines, "a line table is damaged");
}

static bool read_bytes(DwarfLines *lines, uint64_t at, uint64_t size, GByteArray *bytes) {
    g_autoptr(GError) error = NULL;
    if (!dwarf_file_read_lines(lines->file, at, size, bytes, &error))
        note_unreadable(lines, error->message);
    return !error;
}

/* The table is in the buffer. */
static bool index_table(DwarfLines *lines, uint64_t table_at) {
    const GByteArray *bytes = lines->buffer;
    LineHeader header;
    if (!line_header_parse(&header, bytes->data, bytes->len))
        return false;
    Table table = {.at = table_at, .header_size = header.program_at};
    g_array_append_val(lines->tables, table);
    LineSequence found;
    for (size_t at = header.program_at;
         line_sequence_run(&header, bytes->data + at, bytes->len - at, &found, NULL);
         at += found.size) {
        Range range = {.start = found.start, .end = found.end, .number = ~lines->sequences->len};
        Sequence sequence = {table_at + at, (uint32_t)found.size, lines->tables->len - 1,
                             found.file,    found.line,           NULL};
        if (found.start < found.end) {
            g_array_append_val(lines->ranges, range);
            g_array_append_val(lines->sequences, sequence);
        }
    }
    return true;
}

static void index_tables(DwarfLines *lines) {
    uint64_t end = lines->file->lines_size;
    for (uint64_t at = 0, size; at < end; at += size) {
        if (!read_bytes(lines, at, MIN(end - at, LINE_TABLE_MAX_LENGTH_BYTES), lines->buffer))
            return;
        size = line_table_size(lines->buffer->data, lines->buffer->len);
        if (size == 0 || size > end - at) {
            note_damage(lines);
            return;
        }
        if (!read_bytes(lines, at, size, lines->buffer))
            return;
        if (!index_table(lines, at))
            note_damage(lines);
    }
}

static void table_clear(void *table) {
    OpenTable *open = ((Table *)table)->open;
    if (!open)
        return;
    g_byte_array_unref(open->bytes);
    g_clear_pointer(&open->files, g_array_unref);
    g_free(open->paths);
    g_free(open);
}

static void sequence_clear(void *sequence) {
    g_clear_pointer(&((Sequence *)sequence)->rows, g_array_unref);
}

DwarfLines *dwarf_lines_new(DwarfFile *file, const SymbolIndex *index) {
    DwarfLines *lines = g_new0(DwarfLines, 1);
    lines->file = file;
    lines->index = index;
    lines->aliased = index ? aliases_find(file->elf) : NULL;
    lines->twins = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)twin_free);
    lines->tables = g_array_new(FALSE, FALSE, sizeof(Table));
    g_array_set_clear_func(lines->tables, table_clear);
    lines->sequences = g_array_new(FALSE, FALSE, sizeof(Sequence));
    g_array_set_clear_func(lines->sequences, sequence_clear);
    lines->ranges = g_array_new(FALSE, FALSE, sizeof(Range));
    lines->buffer = g_byte_array_new();
    lines->strings = g_string_chunk_new(4096);
    lines->checksums = g_hash_table_new_full(hash_text, g_str_equal, NULL, g_free);
    index_tables(lines);
    ranges_sort(lines->ranges);
    if (!lines->notice && lines->ranges->len == 0)
        lines->notice = g_strdup("its DWARF covers no code; rebuild it with -g");
    return lines;
}

void dwarf_lines_free(DwarfLines *lines) {
    if (!lines)
        return;
    g_hash_table_unref(lines->twins);
    g_clear_pointer(&lines->aliased, g_hash_table_unref);
    dwarf_units_free(lines->units);
    g_array_unref(lines->tables);
    g_array_unref(lines->sequences);
    g_array_unref(lines->ranges);
    g_byte_array_unref(lines->buffer);
    g_hash_table_unref(lines->checksums);
    g_string_chunk_free(lines->strings);
    g_free(lines->notice);
    g_free(lines);
}

const char *dwarf_lines_notice(const DwarfLines *lines) {
    return lines->notice || !lines->units ? lines->notice : dwarf_units_notice(lines->units);
}

static DwarfUnits *units_of(DwarfLines *lines) {
    if (!lines->units)
        lines->units = dwarf_units_new(lines->file);
    return lines->units;
}

static const char *string_at(void *file, bool of_lines, uint64_t offset) {
    return dwarf_file_string(file, of_lines, offset);
}

static void open_table(DwarfLines *lines, Table *table) {
    OpenTable *open = table->open = g_new0(OpenTable, 1);
    open->bytes = g_byte_array_new();
    if (read_bytes(lines, table->at, table->header_size, open->bytes) &&
        line_header_parse(&open->header, open->bytes->data, open->bytes->len))
        open->files = line_header_files(&open->header, open->bytes->data, string_at, lines->file,
                                        &open->compiled_in);
    if (open->files)
        open->paths = g_new0(const char *, open->files->len);
    else
        note_damage(lines);
}

/* A reproducible build gives the compiler's folder from the top of its source tree, and no more is
 * known. The files that lie directly in that folder already have it before them. */
static char *path_in_tree(const char *folder, const char *stated) {
    static const char top[] = "/\1/";
    bool has_folder = g_str_has_prefix(stated, folder) && stated[strlen(folder)] == '/';
    g_autofree char *joined = g_build_filename(has_folder ? "." : folder, stated, NULL);
    g_autofree char *plain = g_canonicalize_filename(joined, top);
    return g_str_has_prefix(plain, top) ? g_strdup(plain + strlen(top)) : g_steal_pointer(&joined);
}

static char *make_path(DwarfLines *lines, const Table *table, const LineFile *file) {
    g_autofree char *stated = file->folder && !g_path_is_absolute(file->name)
                                  ? g_build_filename(file->folder, file->name, NULL)
                                  : g_strdup(file->name);
    const char *folder = g_path_is_absolute(stated) ? "/" : table->open->compiled_in;
    folder = folder ?: dwarf_units_folder(units_of(lines), table->at) ?: ".";
    return g_path_is_absolute(folder) ? g_canonicalize_filename(stated, folder)
                                      : path_in_tree(folder, stated);
}

static void add_checksum(DwarfLines *lines, const char *path, const uint8_t *md5) {
    Checksum *known = g_hash_table_lookup(lines->checksums, path);
    if (!known)
        g_hash_table_insert(lines->checksums, (char *)path, known = g_new0(Checksum, 1));
    known->md5 = known->md5 ?: md5;
    known->is_lacking |= !md5;
    known->has_varied |= md5 && memcmp(known->md5, md5, LINE_MD5_BYTES) != 0;
}

SourceMatch dwarf_lines_match_source(const DwarfLines *lines, const char *file,
                                     const uint8_t *md5) {
    const Checksum *known = g_hash_table_lookup(lines->checksums, file);
    if (!known || !known->md5)
        return SOURCE_UNPROVEN;
    bool same = true, mirrored = true; /* the GNU assembler writes it as a little-endian number */
    for (size_t i = 0; i < LINE_MD5_BYTES; i++) {
        same &= known->md5[i] == md5[i];
        mirrored &= known->md5[i] == md5[LINE_MD5_BYTES - 1 - i];
    }
    if (known->has_varied || !(same || mirrored))
        return SOURCE_DIFFERS;
    return known->is_lacking ? SOURCE_UNPROVEN : SOURCE_SAME;
}

static const char *source_path(DwarfLines *lines, const Table *table, uint64_t number) {
    OpenTable *open = table->open;
    if (!open->files || number >= open->files->len)
        return NULL;
    const LineFile *file = &g_array_index(open->files, LineFile, number);
    if (!open->paths[number] && file->name) {
        g_autofree char *path = make_path(lines, table, file);
        open->paths[number] = g_string_chunk_insert_const(lines->strings, path);
        add_checksum(lines, open->paths[number], file->md5);
    }
    return open->paths[number];
}

static const LineRow *find_row(const GArray *rows, uint64_t offset) {
    size_t low = COUNT_AT_MOST((const LineRow *)rows->data, rows->len, offset, offset);
    return low ? &g_array_index(rows, LineRow, low - 1) : NULL;
}

static Sequence *sequence_of(const DwarfLines *lines, const Range *range) {
    return &g_array_index(lines->sequences, Sequence, ~range->number);
}

static Table *table_of(const DwarfLines *lines, const Range *range) {
    return &g_array_index(lines->tables, Table, sequence_of(lines, range)->table);
}

static const GArray *rows_of(DwarfLines *lines, const Range *range) {
    Sequence *sequence = sequence_of(lines, range);
    Table *table = table_of(lines, range);
    if (!table->open)
        open_table(lines, table);
    if (!sequence->rows) {
        sequence->rows = g_array_new(FALSE, FALSE, sizeof(LineRow));
        if (table->open->files && read_bytes(lines, sequence->at, sequence->size, lines->buffer))
            line_sequence_run(&table->open->header, lines->buffer->data, lines->buffer->len,
                              &(LineSequence){0}, sequence->rows);
    }
    return sequence->rows;
}

static SourceLine line_in(DwarfLines *lines, const Range *range, uint64_t address) {
    const Table *table = table_of(lines, range);
    const LineRow *row =
        address < range->end ? find_row(rows_of(lines, range), address - range->start) : NULL;
    return row ? (SourceLine){.file = source_path(lines, table, row->file),
                              .line = row->line,
                              .discriminator = row->discriminator}
               : (SourceLine){0};
}

static int compare_to_table(const void *at, const void *table) {
    uint64_t a = *(const uint64_t *)at, b = ((const Table *)table)->at;
    return (a > b) - (a < b);
}

static const char *path_in_table(void *data, uint64_t table_at, uint64_t file) {
    DwarfLines *lines = data;
    Table *table = bsearch(&table_at, lines->tables->data, lines->tables->len, sizeof(Table),
                           compare_to_table);
    if (table && !table->open)
        open_table(lines, table);
    return table ? source_path(lines, table, file) : NULL;
}

static const GArray *rows_of_range(void *data, guint number) {
    DwarfLines *lines = data;
    return rows_of(lines, &g_array_index(lines->ranges, Range, number));
}

static TwinSearch twin_search(DwarfLines *lines) {
    return (TwinSearch){units_of(lines), path_in_table, rows_of_range, lines};
}

/* NULL for a function whose code is its own. The copies of an inline function are not twins: they
 * have one name, start at one line, and lie in different units. */
static Twin *find_twin(DwarfLines *lines, const Symbol *symbol) {
    uint64_t address = symbol->address;
    bool is_shared = g_hash_table_contains(lines->aliased, &address);
    g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(TwinSequence));
    for (const Range *range = ranges_find(lines->ranges, address); range;
         range = ranges_find_next(lines->ranges, range, address)) {
        const Sequence *sequence = sequence_of(lines, range);
        bool is_alone = range->start == address && range->end <= address + symbol->size;
        TwinSequence next = {table_of(lines, range)->at, is_alone, sequence->file, sequence->line,
                             (guint)(range - (const Range *)lines->ranges->data)};
        const TwinSequence *last =
            found->len ? &g_array_index(found, TwinSequence, found->len - 1) : NULL;
        is_shared |= last && (last->table == next.table || last->line != next.line);
        g_array_append_val(found, next);
    }
    if (!is_shared || found->len == 0)
        return NULL;
    const char *name = symbol_index_name(lines->index, symbol);
    TwinSearch search = twin_search(lines);
    Twin *twin = twin_new(&search, name, address, found);
    /* A name that DWARF lacks is an alias in C, unless it may be a twin built without -g. */
    bool is_mangled = g_str_has_prefix(name, "_Z") || g_str_has_prefix(name, "_R");
    if (!twin->is_defined && found->len == 1 && !is_mangled &&
        !aliases_may_be_folded(lines->file->elf))
        g_clear_pointer(&twin, twin_free);
    return twin;
}

static const Twin *twin_at(DwarfLines *lines, uint64_t address) {
    const Symbol *symbol = lines->index ? symbol_index_find(lines->index, address) : NULL;
    void *twin = NULL;
    if (symbol && !g_hash_table_lookup_extended(lines->twins, symbol, NULL, &twin))
        g_hash_table_insert(lines->twins, (Symbol *)symbol, twin = find_twin(lines, symbol));
    return twin;
}

/* Returns the table that covers the address, or NULL. */
static const Table *find_line(DwarfLines *lines, const Twin *twin, uint64_t address,
                              SourceLine *line) {
    const Range *range = twin ? NULL : ranges_find(lines->ranges, address);
    *line = range ? line_in(lines, range, address) : (SourceLine){0};
    for (guint i = 0; twin && i < twin->sequences->len; i++) {
        guint number = g_array_index(twin->sequences, TwinSequence, i).number;
        range = &g_array_index(lines->ranges, Range, number);
        SourceLine next = line_in(lines, range, address);
        bool agrees = i == 0 || (next.file == line->file && next.line == line->line);
        if (i > 0 && next.discriminator != line->discriminator)
            next.discriminator = 0;
        *line = agrees ? next : (SourceLine){0};
    }
    return range ? table_of(lines, range) : NULL;
}

SourceLine dwarf_lines_find(DwarfLines *lines, uint64_t address) {
    SourceLine line;
    find_line(lines, twin_at(lines, address), address, &line);
    return (SourceLine){.file = line.file, .line = line.line};
}

/* For a real function with no declared line, as in assembly and before Go 1.21. */
static uint32_t entry_line(DwarfLines *lines, const Table *table, const DwarfCall *function,
                           uint64_t address) {
    const Symbol *symbol = lines->index ? symbol_index_find(lines->index, address) : NULL;
    return symbol && dwarf_units_find(lines->units, table->at, symbol->address) == function
               ? dwarf_lines_find(lines, symbol->address).line
               : 0;
}

size_t dwarf_lines_inlined(DwarfLines *lines, uint64_t address, SourceLine *frames, size_t max) {
    SourceLine at;
    const Twin *twin = twin_at(lines, address);
    const Table *table = find_line(lines, twin, address, &at);
    if (!table)
        return 0;
    TwinSearch search = twin_search(lines);
    const DwarfCall *call = twin ? twin_find_call(&search, twin, address, at.file, at.line)
                                 : dwarf_units_find(search.units, table->at, address);
    size_t count = 0;
    for (; call && count < max; call = call->caller) {
        at.function = call->function;
        at.start_line = call->declared.line;
        at.is_declared = at.start_line != 0;
        at.discriminator = call->is_from_llvm ? at.discriminator : 0;
        if (!at.start_line && !call->caller)
            at.start_line = entry_line(lines, table, call, address);
        frames[count++] = at;
        at = (SourceLine){.file = source_path(lines, table, call->file),
                          .line = call->line,
                          .discriminator = call->discriminator};
    }
    return count;
}

bool dwarf_lines_declares_noreturn(DwarfLines *lines, uint64_t address, const char *function) {
    const Range *range = ranges_find(lines->ranges, address);
    return range &&
           dwarf_units_declares_noreturn(units_of(lines), table_of(lines, range)->at, function);
}
