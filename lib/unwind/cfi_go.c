#include "lib/unwind/cfi_go.h"

#include "lib/base/order.h"
#include "lib/symbols/go_table.h"
#include "lib/symbols/ranges.h"
#include "lib/unwind/cfi_sections.h"

#define FRAME_MAX_BYTES (1 << 27)

/* The runtime's functions that are not called, or do not return, in the usual way. */
static const struct {
    const char *name;
    CfiKind kind;
} special_functions[] = {
    /* The goroutine has been put aside, and may by now run on another thread. */
    {"runtime.mcall", CFI_ROOT},
    {"runtime.morestack", CFI_ROOT},
    /* The caller is on a stack that no frame pointer is known to lead to. */
    {"runtime.cgocallback", CFI_CUT},
    {"runtime.sigtramp", CFI_CUT},
    {"runtime.sigreturn", CFI_CUT},
    {"runtime.sigreturn__sigaction", CFI_CUT},
    {"gogo", CFI_CUT},
    {"runtime.clone", CFI_CLONE},
    /* A signal handler makes it seem that these were called. On arm64 it moves the stack too. */
    {"runtime.asyncPreempt", CFI_MACHINE == EM_X86_64 ? CFI_SIGNAL : CFI_CUT},
    {"runtime.sigpanic", CFI_MACHINE == EM_X86_64 ? CFI_SIGNAL : CFI_CUT},
};

static CfiKind kind_of(const GoFunction *function) {
    for (size_t i = 0; i < G_N_ELEMENTS(special_functions); i++)
        if (g_str_equal(function->name, special_functions[i].name))
            return special_functions[i].kind;
    return function->is_outermost ? CFI_ROOT : function->writes_sp ? CFI_SWITCH : CFI_CALL;
}

static void add_row(GArray *rows, GoRow row) {
    g_array_append_val(rows, row);
}

/* Returns where the function's sizes end. */
static uint64_t add_function(GArray *rows, const GoFunction *function, unsigned instruction_size) {
    CfiKind kind = kind_of(function);
    Input in = function->frame_sizes;
    uint64_t position = function->start;
    bool has_frame = false;
    for (int64_t size = -1; position < function->end && rows->len < GO_ROWS_MAX;) {
        uint32_t change = take_leb(&in, false), length = take_leb(&in, false);
        size += change % 2 ? -(int64_t)(change / 2) - 1 : change / 2;
        if (in.failed || change == 0 || length == 0 || size < 0 || size >= FRAME_MAX_BYTES)
            break;
        /* The frame pointer is saved by the instruction after the one that makes the frame. */
        bool makes_frame = size > 0 && !has_frame;
        has_frame |= makes_frame;
        uint64_t end = position + (uint64_t)length * instruction_size;
        if (makes_frame)
            add_row(rows, (GoRow){position++, size, false, kind});
        if (position < end)
            add_row(rows, (GoRow){position, size, size > 0, kind});
        position = end;
    }
    return position;
}

bool cfi_go_extract(Elf *elf, CfiWriter *writer, GArray *described) {
    GoTable table;
    if (!go_table_read(elf, &table) || table.header.instruction_size == 0)
        return false;
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(GoRow));
    uint64_t text = table.header.text, end = 0;
    for (uint64_t i = 0; i < table.header.n_functions && rows->len < GO_ROWS_MAX; i++) {
        GoFunction function = go_table_function(&table, i);
        if (function.start < end)
            break;
        end = MIN(add_function(rows, &function, table.header.instruction_size), function.end);
        add_row(rows, (GoRow){.start = end, .kind = CFI_NONE});
        Range range = {.start = text + function.start, .end = text + end};
        g_array_append_val(described, range);
    }
    cfi_writer_add_array(writer, CFI_SECTION_GO, text, rows);
    return true;
}

/* arm64 has the return address at the bottom of the frame, and the frame pointer below that. */
static void describe(GoRow row, CfiRule *rule) {
    bool pushes = CFI_MACHINE == EM_X86_64;
    int32_t size = (int32_t)row.frame_bytes, return_at = pushes ? -8 : -size;
    rule->steps[rule->n_steps++] =
        (CfiStep){.target = CFI_CFA, .base = CFI_SP, .offset = size + (pushes ? 8 : 0)};
    if (pushes || size > 0)
        rule->steps[rule->n_steps++] = (CfiStep){return_at, 0, CFI_RETURN, CFI_CFA, true};
    if (row.saves_fp)
        rule->steps[rule->n_steps++] = (CfiStep){return_at - 8, 0, CFI_FP, CFI_CFA, true};
    rule->has_record = row.saves_fp;
}

void cfi_go_find(const GoRow *rows, size_t n_rows, uint64_t position, CfiRule *rule,
                 uint64_t *end) {
    size_t low = COUNT_AT_MOST(rows, n_rows, start, position);
    if (low == 0 || low == n_rows)
        return;
    *end = rows[low].start;
    rule->kind = rows[low - 1].kind;
    if (cfi_kind_has_steps(rule->kind))
        describe(rows[low - 1], rule);
}
