#include "tools/oprofile/model.h"

#include "lib/base/numbering.h"
#include "lib/views/calls.h"

typedef struct {
    const Image *image;
    uint64_t address, has_function;
} SymbolKey;

typedef struct {
    OpProfile *op;
    const OpOptions *options;
    Numbering *symbols, *classes;
} Builder;

static const OpSymbol *symbol_of(const Builder *builder, const Place *place) {
    GPtrArray *symbols = builder->op->symbols;
    OpSymbol symbol = {.image = place->image, .function = place->function};
    SymbolKey key = {place->image, op_symbol_address(&symbol), place->function != NULL};
    symbol.number = numbering_add(builder->symbols, &key) - 1;
    if (symbol.number == symbols->len)
        g_ptr_array_add(symbols, g_memdup2(&symbol, sizeof symbol));
    return symbols->pdata[symbol.number];
}

/* A cell for each event of the row. */
static void add_cells(const Builder *builder, const Row *row, OpCell cell) {
    const OpOptions *options = builder->options;
    const Origin *origin = row->origin;
    const Image *image = cell.symbol->image;
    cell.app = origin->app ?: op_image_name(image);
    cell.is_dependent = origin->app && !g_ptr_array_find_with_equal_func(image->paths, origin->app,
                                                                         g_str_equal, NULL);
    if ((cell.is_dependent && options->excludes_dependent) ||
        (options->keeps && !options->keeps(cell.app, cell.symbol, options->data)))
        return;

    OpClass class = {.cpu = origin->cpu, .pid = -1, .tid = -1};
    if (options->has_task_classes) {
        class.pid = origin->pid;
        class.tid = origin->tid;
    } else if (op_has(builder->op, KEY_PROCESS) || op_has(builder->op, KEY_THREAD)) {
        cell.task = origin;
        cell.app = origin->app ?: origin->comm ?: UNKNOWN_NAME;
    }
    if (options->merges_apps && !cell.task) {
        cell.app = op_image_name(image);
        cell.is_dependent = false;
    }
    for (; class.event < builder->op->profile->events->len; class.event++) {
        cell.samples = row->amounts[class.event].samples;
        if (!cell.samples)
            continue;
        cell.class = numbering_add(builder->classes, &class);
        g_array_append_val(builder->op->cells, cell);
    }
}

static void add_arcs(const Builder *builder) {
    g_autoptr(GPtrArray) arcs = calls_arcs(builder->op->profile);
    for (guint i = 0; i < arcs->len; i += 2) {
        const Row *row = arcs->pdata[i];
        const OpSymbol *caller = symbol_of(builder, &row->place);
        const OpSymbol *callee = symbol_of(builder, &((const Row *)arcs->pdata[i + 1])->place);
        add_cells(builder, row, (OpCell){.symbol = callee, .peer = caller, .role = OP_CALLER});
        add_cells(builder, row, (OpCell){.symbol = caller, .peer = callee, .role = OP_CALLEE});
    }
}

static int compare_classes(const void *a, const void *b) {
    const OpClass *x = a, *y = b;
    return ORDER(x->event, y->event)
               ?: ORDER(x->cpu, y->cpu) ?: ORDER(x->pid, y->pid) ?: ORDER(x->tid, y->tid);
}

/* Cells cite classes in the order met, until this renumbers them. */
static void order_classes(OpProfile *op, Numbering *met) {
    for (uint32_t number = 1; number <= numbering_size(met); number++)
        g_array_append_vals(op->classes, numbering_key(met, number), 1);
    g_array_sort(op->classes, compare_classes);
    g_autofree uint32_t *ranks = g_new0(uint32_t, (size_t)op->classes->len + 1);
    for (guint i = 0; i < op->classes->len; i++)
        ranks[numbering_add(met, op_class(op, i))] = i;
    for (guint i = 0; i < op->cells->len; i++) {
        OpCell *cell = &g_array_index(op->cells, OpCell, i);
        cell->class = ranks[cell->class];
    }
}

static int compare_symbols(const OpSymbol *a, const OpSymbol *b) {
    return ORDER(a->image->number, b->image->number)
               ?: ORDER(!a->function, !b->function)
                      ?: ORDER(op_symbol_address(a), op_symbol_address(b));
}

static int compare_at(const OpCell *a, const OpCell *b, OpLevel level) {
    static const Keys process = KEYS(KEY_PROCESS);
    switch (level) {
    case OP_BY_APP:
        if (a->task)
            return row_compare(&(Row){.origin = a->task}, &(Row){.origin = b->task}, &process);
        return a->app == b->app ? 0 : strcmp(a->app, b->app);
    case OP_BY_THREAD:
        return a->task ? ORDER(a->task->tid, b->task->tid) : 0;
    case OP_BY_IMAGE:
        return ORDER(a->is_dependent, b->is_dependent)
                   ?: ORDER(a->symbol->image->number, b->symbol->image->number);
    case OP_BY_SYMBOL:
        return compare_symbols(a->symbol, b->symbol);
    case OP_BY_ROLE:
        return ORDER(a->role, b->role);
    default:
        return a->place ? ORDER(a->place->address, b->place->address)
                        : compare_symbols(a->peer, b->peer);
    }
}

static int compare_down_to(const OpCell *a, const OpCell *b, OpLevel last) {
    int order = 0;
    for (OpLevel level = 0; level <= last && order == 0; level++)
        order = compare_at(a, b, level);
    return order;
}

static int compare_cells(const void *a, const void *b) {
    return compare_down_to(a, b, OP_BY_ITEM);
}

bool op_next(OpRun whole, OpLevel level, OpRun *part) {
    const OpCell *first = part->end ?: whole.first, *end = first;
    while (end != whole.end && compare_down_to(first, end, level) == 0)
        end++;
    *part = (OpRun){first, end};
    return first != end;
}

OpRun op_with_role(OpRun symbol, OpRole role) {
    OpRun part = {0};
    while (op_next(symbol, OP_BY_ROLE, &part) && part.first->role != role)
        continue;
    return part;
}

uint64_t *op_sum(const OpProfile *op, OpRun run, OpRole role) {
    uint64_t *sums = g_new0(uint64_t, (size_t)op->classes->len + 1);
    for (const OpCell *cell = run.first; cell != run.end; cell++)
        sums[cell->class] += cell->role == role ? cell->samples : 0;
    return sums;
}

bool op_reaches(const OpProfile *op, const uint64_t *sums, double percent) {
    for (guint i = 0; i < op->classes->len; i++)
        if (percent_of(sums[i], op->totals[i]) >= percent)
            return true;
    return false;
}

static OpRun run_of(const GArray *cells) {
    return cells->len ? (OpRun){&g_array_index(cells, OpCell, 0),
                                &g_array_index(cells, OpCell, cells->len)}
                      : (OpRun){0};
}

static void apply_threshold(OpProfile *op, double percent) {
    GArray *kept = g_array_new(FALSE, FALSE, sizeof(OpCell));
    for (OpRun symbol = {0}; op_next(op->all, OP_BY_SYMBOL, &symbol);) {
        g_autofree uint64_t *sums = op_sum(op, symbol, OP_OWN);
        if (op_reaches(op, sums, percent))
            g_array_append_vals(kept, symbol.first, (guint)(symbol.end - symbol.first));
    }
    g_array_unref(op->cells);
    op->cells = kept;
    op->all = run_of(kept);
}

static int compare_symbol_pointers(const void *a, const void *b) {
    return compare_symbols(*(OpSymbol *const *)a, *(OpSymbol *const *)b);
}

/* Rows have the lines of sampled addresses only. The query has warned of images that do not
 * open. */
static void locate_symbols(OpProfile *op) {
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    g_ptr_array_extend(sorted, op->symbols, NULL, NULL);
    g_ptr_array_sort(sorted, compare_symbol_pointers);
    for (guint i = 0; i < sorted->len;) {
        const Image *image = ((OpSymbol *)sorted->pdata[i])->image;
        g_autoptr(ImageNames) names = image_open_names(image, &op->query->names, NULL);
        for (OpSymbol *symbol; i < sorted->len && (symbol = sorted->pdata[i])->image == image;
             i++) {
            SourceLine at = names && symbol->function
                                ? image_names_line(names, symbol->function->address)
                                : (SourceLine){0};
            symbol->file =
                at.file && at.line ? g_string_chunk_insert_const(op->files, at.file) : NULL;
            symbol->line = at.line;
        }
    }
}

OpProfile *op_profile_new(const Query *query, const Profile *profile, const OpOptions *options) {
    OpProfile *op = g_new(OpProfile, 1);
    *op = (OpProfile){.query = query,
                      .profile = profile,
                      .classes = g_array_new(FALSE, FALSE, sizeof(OpClass)),
                      .symbols = g_ptr_array_new_with_free_func(g_free),
                      .cells = g_array_new(FALSE, FALSE, sizeof(OpCell)),
                      .files = g_string_chunk_new(KIB)};
    g_autoptr(Numbering) symbols = numbering_new(sizeof(SymbolKey));
    g_autoptr(Numbering) classes = numbering_new(sizeof(OpClass));
    Builder builder = {op, options, symbols, classes};
    for (guint i = 0; i < profile->rows->len; i++) {
        const Row *row = profile->rows->pdata[i];
        const OpSymbol *symbol = symbol_of(&builder, &row->place);
        add_cells(&builder, row,
                  (OpCell){.symbol = symbol, .peer = symbol, .place = &row->place, .role = OP_OWN});
    }
    if (profile->stacks)
        add_arcs(&builder);
    order_classes(op, classes);
    g_array_sort(op->cells, compare_cells);
    op->all = run_of(op->cells);
    op->totals = op_sum(op, op->all, OP_OWN);
    if (options->threshold > 0)
        apply_threshold(op, options->threshold);
    if (op_has(op, KEY_LINE))
        locate_symbols(op);
    return op;
}

void op_profile_free(OpProfile *op) {
    if (!op)
        return;
    g_array_unref(op->classes);
    g_free(op->totals);
    g_ptr_array_unref(op->symbols);
    g_array_unref(op->cells);
    g_string_chunk_free(op->files);
    g_free(op);
}
