#include "tools/oprofile/listing.h"

#include <inttypes.h>

#include "lib/base/hash.h"
#include "lib/base/text.h"
#include "tools/analysis/instructions.h"
#include "tools/annotate/listing.h"
#include "tools/cli/output.h"
#include "tools/oprofile/text.h"

#define COUNT_WIDTH 15

/* One source file's samples, by line, and the functions that start in it. */
typedef struct {
    const char *path;
    GArray *cells;      /* OpCell */
    GPtrArray *symbols; /* const OpEntry * */
    uint64_t samples;
} File;

typedef struct {
    const OpListing *listing;
    const OpProfile *op;
    Annotation *annotation;
    Listing warner;  /* only for its warnings */
    GArray *symbols; /* OpEntry */
    FILE *out;
} Annotator;

static Annotator annotator_new(const OpListing *listing, FILE *out) {
    const OpProfile *op = listing->op;
    return (Annotator){listing,
                       op,
                       annotation_new(op->profile, &op->query->names),
                       {.sources = listing->sources,
                        .warned = g_hash_table_new_full(hash_text, g_str_equal, g_free, NULL)},
                       op_entries(op, op->all, OP_BY_SYMBOL, OP_OWN),
                       out};
}

static void annotator_clear(Annotator *to) {
    annotation_free(to->annotation);
    g_hash_table_unref(to->warner.warned);
    g_array_unref(to->symbols);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Annotator, annotator_clear)

/* Tabs stay, so that a listing without its columns is the source. */
static void write_text(const Annotator *to, const char *text) {
    g_auto(GStrv) parts = g_strsplit(text, "\t", -1);
    for (char **part = parts; *part; part++) {
        g_autofree char *printable = text_printable(*part);
        fprintf(to->out, "%s%s", part == parts ? "" : "\t", printable);
    }
}

static void write_counts(const Annotator *to, OpRun run) {
    g_autofree uint64_t *sums = op_sum(to->op, run, OP_OWN);
    for (guint i = 0; i < to->op->classes->len; i++)
        if (run.first == run.end)
            fprintf(to->out, "%*s", COUNT_WIDTH, "");
        else
            fprintf(to->out, "%6" PRIu64 " %s ", sums[i],
                    op_percent(sums[i], to->op->totals[i]).text);
}

static void start_line(const Annotator *to, OpRun run) {
    write_counts(to, run);
    fputc(':', to->out);
}

static void write_total(const Annotator *to, const OpEntry *symbol) {
    fputs(" /* ", to->out);
    write_text(to, op_symbol_name(symbol->run.first->symbol));
    fputs(" total: ", to->out);
    write_counts(to, symbol->run);
    fputs("*/", to->out);
}

static void write_header(const Annotator *to) {
    fputs("/* \n * Command line: ", to->out);
    write_text(to, to->listing->command_line);
    fputs("\n * \n", to->out);
    op_write_setup(to->op, " * ", to->out);
    fputs(" */\n", to->out);
}

static void file_free(void *data) {
    File *file = data;
    g_array_unref(file->cells);
    g_ptr_array_unref(file->symbols);
    g_free(file);
}

static File *file_for(GPtrArray *files, GHashTable *by_path, const char *path) {
    File *file = g_hash_table_lookup(by_path, path);
    if (!file) {
        file = g_new(File, 1);
        *file = (File){path, g_array_new(FALSE, FALSE, sizeof(OpCell)), g_ptr_array_new(), 0};
        g_ptr_array_add(files, file);
        g_hash_table_insert(by_path, (char *)path, file);
    }
    return file;
}

static int compare_files(const void *a, const void *b) {
    return ORDER((*(File *const *)b)->samples, (*(File *const *)a)->samples);
}

static int compare_lines(const void *a, const void *b) {
    return ORDER(((const OpCell *)a)->place->line, ((const OpCell *)b)->place->line);
}

/* File *, hottest first. */
static GPtrArray *gather_files(const Annotator *to) {
    GPtrArray *files = g_ptr_array_new_with_free_func(file_free);
    g_autoptr(GHashTable) by_path = g_hash_table_new(hash_text, g_str_equal);
    uint64_t unplaced = 0;
    for (const OpCell *cell = to->op->all.first; cell != to->op->all.end; cell++) {
        if (!cell->place->file) {
            unplaced += cell->samples;
            continue;
        }
        File *file = file_for(files, by_path, cell->place->file);
        g_array_append_vals(file->cells, cell, 1);
        file->samples += cell->samples;
    }
    for (guint i = 0; i < to->symbols->len; i++) {
        const OpEntry *entry = op_entry(to->symbols, i);
        File *file = g_hash_table_lookup(by_path, entry->run.first->symbol->file ?: "");
        if (file)
            g_ptr_array_add(file->symbols, (OpEntry *)entry);
    }
    if (unplaced && files->len)
        listing_warn(&to->warner, "%" PRIu64 " samples have no line; --assembly shows them",
                     unplaced);
    g_ptr_array_sort(files, compare_files);
    return files;
}

/* Sampled lines that the file lacks follow its last, with their numbers. */
static void write_file(const Annotator *to, const File *file, const SourceFile *source) {
    OpRun all = {&g_array_index(file->cells, OpCell, 0),
                 &g_array_index(file->cells, OpCell, file->cells->len)};
    fputs("/* \n * Total samples for file : \"", to->out);
    write_text(to, file->path);
    fputs("\"\n * \n * ", to->out);
    write_counts(to, all);
    fputs("\n */\n\n\n", to->out);

    OpRun at = {all.first, all.first};
    for (uint64_t line = 1; line <= source->lines->len || at.end != all.end; line++) {
        at.first = at.end;
        line = line > source->lines->len ? at.first->place->line : line;
        while (at.end != all.end && at.end->place->line == line)
            at.end++;
        start_line(to, at);
        if (line > source->lines->len)
            fprintf(to->out, "/* line %" PRIu64 " */", line);
        write_text(to, source_line(source, line));
        for (guint i = 0; i < file->symbols->len; i++) {
            const OpEntry *symbol = file->symbols->pdata[i];
            if (symbol->run.first->symbol->line == line)
                write_total(to, symbol);
        }
        fputc('\n', to->out);
    }
}

static bool is_same_file(const char *a, const char *b) {
    struct stat x, y;
    return stat(a, &x) == 0 && stat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

/* The path comes from a program's DWARF, so no ".." in it may lead out of the folder. */
static bool save_file(const Annotator *to, const File *file, const SourceFile *source,
                      const char *folder, GError **error) {
    g_autofree char *rooted = g_canonicalize_filename(file->path, "/");
    g_autoptr(GString) path = g_string_new(folder);
    g_autofree char *parent = g_path_get_dirname(g_string_append(path, rooted)->str);
    if (is_same_file(path->str, source->path) || is_same_file(path->str, file->path))
        return FAIL(error, ERROR_USAGE, "%s is the source itself; give another --output-dir",
                    path->str);
    if (g_mkdir_with_parents(parent, 0777) != 0)
        return FAIL_ERRNO(error, "cannot make %s", parent);
    g_string_replace(path, "%", "%%", 0);
    g_auto(Output) output = OUTPUT_INIT;
    if (!output_open(&output, path->str, "", error))
        return false;
    Annotator into = *to;
    into.out = output.stream;
    write_header(&into);
    write_file(&into, file, source);
    return output_finish(&output, error);
}

/* Several builds may have code from one path, and the text may suit only some of them. It is
 * shown if any of them may show it. */
static const SourceFile *find_source(const Annotator *to, const File *file) {
    const SourceFile *found = NULL;
    for (guint i = file->cells->len; i-- > 0;) {
        const OpCell *cell = &g_array_index(file->cells, OpCell, i);
        const Subject *subject = annotation_subject(to->annotation, cell->symbol->image);
        SourceLine line = subject_line(subject, cell->place->address);
        const SourceFile *source = line.file ? listing_source(&to->warner, subject, line) : NULL;
        if (source && (!found || found->problem))
            found = source;
    }
    return found ?: sources_find(to->warner.sources, file->path, &(UserSet){0});
}

bool opannotate_write_sources(const OpListing *listing, const char *folder, FILE *out,
                              GError **error) {
    g_auto(Annotator) to = annotator_new(listing, out);
    g_autoptr(GPtrArray) files = gather_files(&to);
    if (files->len == 0 && to.symbols->len)
        return FAIL(error, ERROR_NOT_FOUND,
                    "no selected sample has a source line; build with -g, or use --assembly");
    if (!folder)
        write_header(&to);
    for (guint i = 0; i < files->len; i++) {
        const File *file = files->pdata[i];
        g_array_sort(file->cells, compare_lines);
        const SourceFile *source = find_source(&to, file);
        if (!folder)
            write_file(&to, file, source);
        else if (!save_file(&to, file, source, folder, error))
            return false;
    }
    return true;
}

static void write_source_at(const Annotator *to, const Subject *subject, uint64_t address,
                            SourceLine *latest) {
    SourceLine line = op_has(to->op, KEY_LINE) ? subject_line(subject, address) : (SourceLine){0};
    if (!line.file || (line.file == latest->file && line.line == latest->line))
        return;
    *latest = line;
    const SourceFile *source = listing_source(&to->warner, subject, line);
    if (line.line > source->lines->len)
        return;
    start_line(to, (OpRun){0});
    write_text(to, source_line(source, line.line));
    fputc('\n', to->out);
}

static void write_instruction(const Annotator *to, OpRun run, uint64_t address, const char *text) {
    start_line(to, run);
    fprintf(to->out, "%8" PRIx64 ":\t", address);
    write_text(to, text ?: "");
    fputc('\n', to->out);
}

/* Samples that are in no decoded instruction follow, by their addresses alone. */
static void write_function(const Annotator *to, const OpEntry *entry, const Subject *subject) {
    const OpSymbol *symbol = entry->run.first->symbol;
    fprintf(to->out, "\n%016" PRIx64 " <", op_symbol_address(symbol));
    write_text(to, op_symbol_name(symbol));
    fputs(">:", to->out);
    write_total(to, entry);
    fputc('\n', to->out);

    g_autoptr(Instructions) instructions = instructions_new();
    if (symbol->function && !subject->no_text)
        instructions_decode(instructions, subject->code, symbol->function->address,
                            symbol->function->size, true);
    OpRun at = {entry->run.first, entry->run.first};
    SourceLine latest = {0};
    for (guint i = 0; i < instructions->all->len; i++) {
        const Instruction *instruction = instruction_at(instructions, i);
        at.first = at.end;
        while (at.end != entry->run.end &&
               at.end->place->address < instruction->address + instruction->size)
            at.end++;
        write_source_at(to, subject, instruction->address, &latest);
        write_instruction(to, at, instruction->address, instruction->text);
    }
    while (op_next(entry->run, OP_BY_ITEM, &at))
        write_instruction(to, at, at.first->place->address, NULL);
}

static const Subject *subject_at(const Annotator *to, guint index) {
    return annotation_subject(to->annotation,
                              op_entry(to->symbols, index)->run.first->symbol->image);
}

bool opannotate_write_assembly(const OpListing *listing, FILE *out, GError **error) {
    g_auto(Annotator) to = annotator_new(listing, out);
    bool shows_some = to.symbols->len == 0;
    for (guint i = 0; i < to.symbols->len; i++) {
        const Subject *subject = subject_at(&to, i);
        shows_some |= !subject->no_text;
        if (subject->no_text)
            listing_warn(&to.warner, "%s: %s", op_image_name(subject->image),
                         subject->no_text->message);
    }
    if (!shows_some)
        return FAIL(error, ERROR_NOT_FOUND,
                    "no selected image's instructions can be read; `opreport -d` gives addresses");
    write_header(&to);
    for (guint i = 0; i < to.symbols->len; i++)
        write_function(&to, op_entry(to.symbols, i), subject_at(&to, i));
    return true;
}
