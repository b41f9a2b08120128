/* LLVM's sample profile, as text. For each function it says how often each line ran, and holds the
 * same for each call that was inlined in it:
 *
 *     parse:91000:120          name, total, and how often it was entered
 *      2: 120                  two lines below its declaration
 *      3.1: 800 hash:800       block 1 of the next line, which calls hash
 *      4: peek:52000           an inlined call, and its total
 *       1: 800
 *
 * As from llvm-profgen, a line has the most runs of any of its instructions, a line that did not
 * run has 0, and a total is the sum of runs times bytes. */
#include "lib/base/files.h"
#include "lib/symbols/elf_sections.h"
#include "tools/analysis/graph.h"
#include "tools/cli/cli.h"
#include "tools/export/export.h"
#include "tools/export/run_counts.h"

#define RUNS_PER_SAMPLE 100 /* counts are whole numbers, and a block's mean is often below 1 */
#define MOST_RUNS 1e18
#define OFFSET_MASK 0xffff /* the compiler's, for a line that lies above the declaration */

typedef struct {
    uint32_t offset, block; /* in the function that holds it */
    enum {
        ENTRY_LINE,
        ENTRY_CALLEE, /* of the line before it */
        ENTRY_FUNCTION,
    } kind;
    const char *name; /* NULL for a line */
    double count, head;
    const char *file; /* with the line, where a real function is declared */
    uint32_t start_line;
    GTree *body; /* a set of Entry, for a function */
} Entry;

static int compare_entries(const void *left, const void *right, G_GNUC_UNUSED void *data) {
    const Entry *a = left, *b = right;
    return ORDER(a->offset, b->offset)
               ?: ORDER(a->block, b->block) ?: ORDER(a->kind, b->kind) ?: g_strcmp0(a->name, b->name);
}

static void entry_free(void *entry) {
    g_clear_pointer(&((Entry *)entry)->body, g_tree_unref);
    g_free(entry);
}

static GTree *body_new(void) {
    return g_tree_new_full(compare_entries, NULL, entry_free, NULL);
}

static Entry *entry_in(GTree *body, Entry key) {
    Entry *entry = g_tree_lookup(body, &key);
    if (!entry) {
        entry = g_memdup2(&key, sizeof key);
        entry->body = key.kind == ENTRY_FUNCTION ? body_new() : NULL;
        g_tree_insert(body, entry, entry);
    }
    return entry;
}

/* A discriminator is a row of numbers from its low bit up: the block, then how many rounds of a
 * loop one run stands for after unrolling or vectorising. A set bit alone is 0. Otherwise five bits
 * follow, and then a flag that says whether seven higher ones do. */
static uint32_t take_number(uint32_t *discriminator) {
    uint32_t bits = *discriminator;
    bool is_zero = bits & 1, is_long = bits & 0x40;
    *discriminator >>= is_zero ? 1 : is_long ? 14 : 7;
    return is_zero ? 0 : (bits >> 1 & 0x1f) | (is_long ? (bits >> 7 & 0x7f) << 5 : 0);
}

static Entry place_of(SourceLine frame) {
    return (Entry){.offset = (frame.line - frame.start_line) & OFFSET_MASK,
                   .block = take_number(&frame.discriminator)};
}

static uint32_t rounds_of(SourceLine frame) {
    take_number(&frame.discriminator);
    return take_number(&frame.discriminator) ?: 1;
}

/* The format has no escapes. Those first characters start a count, a comment or metadata. */
static bool fits_format(const char *name) {
    return name_is_printable(name) && !strchr(name, ' ') && !strchr("0123456789#![", name[0]);
}

/* As image_names_inlined(), but 0 unless the compiler could find every frame again. */
static size_t find_frames(ImageNames *names, uint64_t address, SourceLine *frames) {
    size_t n = image_names_inlined(names, address, frames, LINE_MAX_FRAMES);
    for (size_t i = 0; i < n; i++)
        if (!frames[i].is_declared || !fits_format(frames[i].function))
            return 0;
    return n < LINE_MAX_FRAMES ? n : 0;
}

static const char *function_starting_at(ImageNames *names, uint64_t address) {
    const Symbol *symbol = symbol_index_find(image_names_index(names), address);
    SourceLine frames[LINE_MAX_FRAMES];
    size_t n = symbol && symbol->address == address ? find_frames(names, address, frames) : 0;
    return n ? frames[n - 1].function : NULL;
}

/* The compiler knows a function by its name alone. */
static void note_declaration(Entry *function, SourceLine entry) {
    if (function->start_line &&
        (function->file != entry.file || function->start_line != entry.start_line))
        cli_warning("several functions are called %s, and get one profile; compile with "
                    "-funique-internal-linkage-names",
                    function->name);
    function->file = entry.file;
    function->start_line = entry.start_line;
}

static void add_instruction(OneImage *image, GTree *functions, const RunCount *at, bool is_entry) {
    ImageNames *names = image->subject->names;
    SourceLine frames[LINE_MAX_FRAMES];
    size_t n = find_frames(names, at->address, frames);
    if (n == 0)
        return;
    image->placed += at->samples;
    double runs = at->runs * RUNS_PER_SAMPLE;
    GTree *body = functions;
    Entry key = {0};
    for (size_t i = n; i-- > 0;) {
        key.kind = ENTRY_FUNCTION;
        key.name = frames[i].function;
        Entry *function = entry_in(body, key);
        function->count += runs * at->size;
        if (is_entry && body == functions) {
            function->head += runs;
            note_declaration(function, frames[i]);
        }
        body = function->body;
        key = place_of(frames[i]);
    }
    if (frames[0].line == 0) /* code that the compiler made from several lines */
        return;
    Entry *line = entry_in(body, key);
    line->count = MAX(line->count, runs * rounds_of(frames[0]));
    key.kind = ENTRY_CALLEE;
    key.name = at->callee && runs > 0 ? function_starting_at(names, at->callee) : NULL;
    if (key.name)
        entry_in(body, key)->count += runs;
}

static void add_routine(OneImage *image, GTree *functions, const Routine *routine) {
    const Function *function = routine->function;
    if (!function || routine->amounts[0].samples == 0)
        return;
    bool has_entry = !strstr(function->linker_name, COLD_SUFFIX);
    g_autoptr(GArray) counts = run_counts_estimate(image, routine);
    for (guint i = 0; i < counts->len; i++) {
        const RunCount *at = &g_array_index(counts, RunCount, i);
        add_instruction(image, functions, at, has_entry && at->address == function->address);
    }
}

/* What ran at all must not read as 0. */
static double whole(double count) {
    return count > 0 ? CLAMP(count, 1, MOST_RUNS) : 0;
}

static void write_body(GTree *body, int depth, FILE *out) {
    for (GTreeNode *node = g_tree_node_first(body); node;) {
        const Entry *entry = g_tree_node_key(node);
        node = g_tree_node_next(node);
        if (depth > 0 && entry->kind != ENTRY_CALLEE) {
            fprintf(out, "%*s%u", depth, "", entry->offset);
            if (entry->block)
                fprintf(out, ".%u", entry->block);
            fputs(": ", out);
        }
        if (entry->name)
            fprintf(out, "%s:", entry->name);
        fprintf(out, "%.0f", whole(entry->count));
        if (depth == 0)
            fprintf(out, ":%.0f", whole(entry->head));
        bool goes_on = node && ((const Entry *)g_tree_node_key(node))->kind == ENTRY_CALLEE;
        fputc(goes_on ? ' ' : '\n', out);
        if (entry->body)
            write_body(entry->body, depth + 1, out);
    }
}

/* The flag, if the image was built with one that gives discriminators another meaning. */
static const char *find_foreign_flag(ImageNames *names) {
    auto_fd int fd = image_names_open_symbol_table(names);
    g_autoptr(Elf) elf = fd >= 0 ? elf_open(fd, ELF_C_READ, NULL) : NULL;
    Section section;
    SymbolTable table;
    if (!elf || !symbol_table_read(elf, SHT_SYMTAB, &table, NULL))
        return NULL;
    if (section_named(elf, ".pseudo_probe_desc", &section))
        return "-fpseudo-probe-for-profiling";
    GElf_Sym symbol;
    for (size_t i = 0; i < table.count; i++)
        if (g_strcmp0(symbol_table_get(&table, i, &symbol), "__llvm_fs_discriminator__") == 0)
            return "-enable-fs-discriminator";
    return NULL;
}

bool llvm_write(const Query *query, const Profile *profile, FILE *out, GError **error) {
    g_auto(OneImage) image = {0};
    if (!one_image_open(&image, query, profile, error))
        return false;
    const char *flag = find_foreign_flag(image.subject->names);
    if (flag)
        return FAIL(error, ERROR_UNSUPPORTED,
                    "%s was built with %s, which needs another kind of profile; build it without",
                    image.path, flag);
    g_autoptr(GTree) functions = body_new();
    for (guint i = 0; i < image.annotation->routines->len; i++)
        add_routine(&image, functions, image.annotation->routines->pdata[i]);
    image_names_line(image.subject->names, 0); /* so that the notice is about lines, not names */
    const char *notice = image_names_notice(image.subject->names);
    if (notice && image.placed == 0)
        return FAIL(error, ERROR_NOT_FOUND, "%s: %s", image.path, notice);
    if (notice)
        cli_warning("%s: %s", image.path, notice);
    if (!one_image_check_placed(&image,
                                "has no debug data on where its function is declared; compile it "
                                "with -g -fdebug-info-for-profiling",
                                error))
        return false;
    if (!run_counts_have_blocks(&image))
        cli_notice("%s: only its sampled lines have counts, which are rougher: %s", image.path,
                   image.subject->no_text->message);
    write_body(functions, 0, out);
    return true;
}
