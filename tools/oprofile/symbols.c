/* OProfile's list of symbols, with their details, their calls or their change. */
#include <inttypes.h>

#include "lib/base/hash.h"
#include "lib/base/text.h"
#include "tools/oprofile/text.h"

#define NUMBER_WIDTH 9
#define LINE_WIDTH 28
#define IMAGE_WIDTH 25
#define RULE "-------------------------------------------------------------------------------\n"

typedef struct {
    const OpPage *page;
    bool has_images, has_apps;
    int address_digits;
} Columns;

typedef struct {
    const char *indent, *suffix;
    const char *app;
    const OpSymbol *symbol;
    const Place *place; /* only of a detail */
    const uint64_t *sums, *totals;
    const uint64_t *before; /* in a comparison */
} Line;

static void write_field(const Columns *columns, int width, const char *text) {
    g_autofree char *printable = text_printable(text);
    fprintf(columns->page->out, "%-*s ", width - 1, printable);
}

static const char *shorten(const Columns *columns, const char *path) {
    return columns->page->has_long_names ? path : path_base(path);
}

/* Columns are there only if they tell rows apart. */
static void widen(Columns *columns, OpRun all) {
    for (const OpCell *cell = all.first; cell != all.end; cell++) {
        columns->has_images |= cell->peer->image != all.first->symbol->image;
        columns->has_apps |= strcmp(cell->app, all.first->app) != 0;
        if (op_symbol_address(cell->peer) > UINT32_MAX)
            columns->address_digits = 16;
    }
}

static void write_classes(const OpProfile *op, FILE *out) {
    for (guint i = 0; i < op->classes->len; i++) {
        const OpClass *class = op_class(op, i);
        if (class->cpu >= 0)
            fprintf(out, "Samples on CPU %d%s", class->cpu, class->pid < 0 ? "\n" : ", ");
        if (class->tid >= 0)
            fprintf(out, "Processes with a thread ID of %d\n", class->tid);
        else if (class->pid >= 0)
            fprintf(out, "Processes with a thread group ID of %d\n", class->pid);
    }
}

static void write_header(const Columns *columns) {
    const OpPage *page = columns->page;
    op_write_setup(page->op, "", page->out);
    write_classes(page->op, page->out);
    if (page->has_addresses)
        write_field(columns, columns->address_digits + 1, "vma");
    for (guint i = 0; i < page->op->classes->len; i++)
        fputs(page->base ? "samples  %        diff %    " : "samples  %        ", page->out);
    if (op_has(page->op, KEY_LINE))
        write_field(columns, LINE_WIDTH, "linenr info");
    if (columns->has_images)
        write_field(columns, IMAGE_WIDTH, "image name");
    if (columns->has_apps)
        write_field(columns, IMAGE_WIDTH, "app name");
    fputs("symbol name\n", page->out);
}

/* The change in share, as a percentage of the earlier share. */
static void write_change(const OpPage *page, const Line *line, guint class) {
    double before = percent_of(line->before[class], page->base->totals[class]);
    double after = percent_of(line->sums[class], line->totals[class]);
    if (line->before[class] && line->sums[class])
        fprintf(page->out, "%+-9.4f ", 100 * (after - before) / before);
    else
        fprintf(page->out, "%-9s ", line->sums[class] ? "+++" : line->before[class] ? "---" : "0");
}

static void write_line(const Columns *columns, const Line *line) {
    const OpPage *page = columns->page;
    const OpSymbol *symbol = line->symbol;
    const Place *place = line->place
                             ?: &(Place){.file = symbol->file,
                                         .line = symbol->line,
                                         .address = op_symbol_address(symbol)};
    fputs(line->indent ?: "", page->out);
    if (page->has_addresses)
        fprintf(page->out, "%0*" PRIx64 " ", columns->address_digits, place->address);
    for (guint i = 0; i < page->op->classes->len; i++) {
        fprintf(page->out, "%-*" PRIu64 " %s  ", NUMBER_WIDTH - 1, line->sums[i],
                op_percent(line->sums[i], line->totals[i]).text);
        if (line->before)
            write_change(page, line, i);
    }
    if (op_has(page->op, KEY_LINE)) {
        g_autofree char *where =
            place->file ? g_strdup_printf("%s:%u", shorten(columns, place->file), place->line)
                        : NULL;
        write_field(columns, LINE_WIDTH, where ?: "(no location information)");
    }
    if (columns->has_images && !line->place)
        write_field(columns, IMAGE_WIDTH, shorten(columns, op_image_name(symbol->image)));
    if (columns->has_apps && !line->place)
        write_field(columns, IMAGE_WIDTH, shorten(columns, line->app));
    g_autofree char *name = text_printable(line->place ? "" : op_symbol_name(symbol));
    fprintf(page->out, "%s%s\n", name, line->suffix ?: "");
}

static Line line_of(const OpEntry *entry, const uint64_t *totals) {
    const OpCell *cell = entry->run.first;
    return (Line){.app = cell->app, .symbol = cell->symbol, .sums = entry->sums, .totals = totals};
}

static void write_details(const Columns *columns, const OpEntry *symbol) {
    OpRun own = op_with_role(symbol->run, OP_OWN);
    for (OpRun at = {0}; op_next(own, OP_BY_ITEM, &at);) {
        g_autofree uint64_t *sums = op_sum(columns->page->op, at, OP_OWN);
        Line line = line_of(&(OpEntry){.run = at, .sums = sums}, symbol->sums);
        line.indent = "  ";
        line.place = at.first->place;
        write_line(columns, &line);
    }
}

/* The hottest stand nearest to the symbol, whose own samples count among its callees'. */
static void write_peers(const Columns *columns, const OpEntry *symbol, OpRole role) {
    const OpProfile *op = columns->page->op;
    g_autoptr(GArray) peers = op_entries(op, op_with_role(symbol->run, role), OP_BY_ITEM, role);
    g_autofree uint64_t *totals = op_sum(op, symbol->run, role);
    OpRun own = op_with_role(symbol->run, OP_OWN);
    if (role == OP_CALLEE) {
        op_entries_add(peers, op, own, OP_OWN);
        op_entries_sort(peers);
        for (guint i = 0; i < op->classes->len; i++)
            totals[i] += symbol->sums[i];
    }
    for (guint i = 0; i < peers->len; i++) {
        const OpEntry *peer = op_entry(peers, role == OP_CALLER ? peers->len - 1 - i : i);
        bool is_self = peer->run.first == own.first;
        Line line = line_of(symbol, totals);
        line.indent = "  ";
        line.sums = peer->sums;
        line.symbol = is_self ? line.symbol : peer->run.first->peer;
        line.suffix = is_self ? " [self]" : NULL;
        write_line(columns, &line);
    }
}

static void write_profile(const Columns *columns, const GArray *symbols) {
    const OpProfile *op = columns->page->op;
    bool has_calls = op->profile->stacks != NULL;
    fputs(has_calls && columns->page->has_header ? RULE : "", columns->page->out);
    for (guint i = 0; i < symbols->len; i++) {
        const OpEntry *symbol = op_entry(symbols, i);
        Line line = line_of(symbol, op->totals);
        if (has_calls)
            write_peers(columns, symbol, OP_CALLER);
        write_line(columns, &line);
        if (op_has(op, KEY_ADDRESS))
            write_details(columns, symbol);
        if (has_calls) {
            write_peers(columns, symbol, OP_CALLEE);
            fputs(RULE, columns->page->out);
        }
    }
}

/* Symbols pair by name, and by base names. Where each side has one application, its name is left
 * out, so that two builds of a program may have two. */
static char *pairing_key(const Columns *columns, const OpEntry *entry) {
    const OpCell *cell = entry->run.first;
    return g_strjoin("/", columns->has_apps ? path_base(cell->app) : "",
                     cell->is_dependent ? path_base(op_image_name(cell->symbol->image)) : "",
                     function_name(cell->symbol->function) ?: "", NULL);
}

/* Key -> the first entry that has it, to which the sums of the others are added. */
static GHashTable *index_symbols(const Columns *columns, const GArray *symbols) {
    GHashTable *index = g_hash_table_new_full(hash_text, g_str_equal, g_free, NULL);
    for (guint i = 0; i < symbols->len; i++) {
        const OpEntry *entry = op_entry(symbols, i);
        char *key = pairing_key(columns, entry);
        const OpEntry *first = g_hash_table_lookup(index, key);
        for (size_t c = 0; first && c < entry->n_classes; c++)
            first->sums[c] += entry->sums[c];
        g_hash_table_insert(index, key, (OpEntry *)(first ?: entry));
    }
    return index;
}

static void write_comparison(const Columns *columns, const GArray *symbols) {
    const OpPage *page = columns->page;
    g_autoptr(GArray) earlier = op_entries(page->base, page->base->all, OP_BY_SYMBOL, OP_OWN);
    g_autoptr(GHashTable) now = index_symbols(columns, symbols);
    g_autoptr(GHashTable) then = index_symbols(columns, earlier);
    g_autofree uint64_t *none = op_sum(page->op, (OpRun){0}, OP_OWN);
    for (guint i = 0; i < symbols->len + earlier->len; i++) {
        const OpEntry *entry =
            i < symbols->len ? op_entry(symbols, i) : op_entry(earlier, i - symbols->len);
        g_autofree char *key = pairing_key(columns, entry);
        const OpEntry *after = g_hash_table_lookup(now, key);
        const OpEntry *before = g_hash_table_lookup(then, key);
        Line line = line_of(entry, page->op->totals);
        line.sums = after ? after->sums : none;
        line.before = before ? before->sums : none;
        if (entry == (after ?: before) && (op_reaches(page->op, line.sums, page->threshold) ||
                                           op_reaches(page->base, line.before, page->threshold)))
            write_line(columns, &line);
    }
}

void opreport_write_symbols(const OpPage *page) {
    Columns columns = {.page = page, .address_digits = 8};
    widen(&columns, page->op->all);
    if (page->base)
        widen(&columns, page->base->all);
    if (page->has_header)
        write_header(&columns);
    g_autoptr(GArray) symbols = op_entries(page->op, page->op->all, OP_BY_SYMBOL, OP_OWN);
    (page->base ? write_comparison : write_profile)(&columns, symbols);
}
