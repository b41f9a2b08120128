#include "tools/analysis/callees.h"

#define FIRST_LOOK_BYTES 512 /* most functions show a way out early, and need no more decoding */

struct Callees {
    const Code *code;
    ImageNames *names;
    GHashTable *verdicts; /* Symbol -> whether it never returns */
};

static const char *const famous[] = {
    "abort",
    "exit",
    "_exit",
    "_Exit",
    "quick_exit",
    "pthread_exit",
    "thrd_exit",
    "err",
    "errx",
    "verr",
    "verrx",
    "longjmp",
    "_longjmp",
    "siglongjmp",
    "__longjmp_chk",
    "__assert_fail",
    "__stack_chk_fail",
    "__chk_fail",
    "__fortify_fail",
    "_Unwind_Resume",
    "__cxa_throw",
    "__cxa_rethrow",
    "__cxa_bad_cast",
    "__cxa_bad_typeid",
    "__cxa_call_unexpected",
    "__cxa_throw_bad_array_new_length",
    "_ZSt9terminatev",
    "_ZSt*__throw_*",
    "_ZSt21__glibcxx_assert_fail*",
    "g_assertion_message_expr",
    "_ZN4core9panicking*",
    "runtime.gopanic",
    "runtime.panicIndex*",
    "runtime.panicSlice*",
    "runtime.throw",
};

Callees *callees_new(const Code *code, ImageNames *names) {
    Callees *callees = g_new(Callees, 1);
    *callees = (Callees){code, names, g_hash_table_new(NULL, NULL)};
    return callees;
}

void callees_free(Callees *callees) {
    g_hash_table_unref(callees->verdicts);
    g_free(callees);
}

static char *bare_name(const SymbolIndex *index, const Symbol *symbol) {
    const char *name = symbol_index_name(index, symbol);
    return g_strndup(name, strcspn(name, "@"));
}

static bool is_famous(const SymbolIndex *index, const Symbol *symbol) {
    g_autofree char *name = bare_name(index, symbol);
    for (size_t i = 0; i < G_N_ELEMENTS(famous); i++)
        if (g_pattern_match_simple(famous[i], name))
            return true;
    return false;
}

/* Within its first `size` bytes. */
static bool has_way_out(const Code *code, const Symbol *symbol, uint32_t size) {
    g_autoptr(Instructions) instructions = instructions_new();
    instructions_decode(instructions, code, symbol->address, size, false);
    Flow last = FLOW_NEXT;
    for (guint i = 0; i < instructions->all->len; i++) {
        const Instruction *instruction = instruction_at(instructions, i);
        if (instruction->flow == FLOW_RETURN || instruction->flow == FLOW_COMPUTED ||
            (instruction_jumps(instruction) &&
             instruction->target - symbol->address >= symbol->size))
            return true;
        last = instruction->flow == FLOW_PADDING ? last : instruction->flow;
    }
    /* Assembly code may run on into the next function. */
    return size == symbol->size && (last == FLOW_NEXT || last == FLOW_BRANCH);
}

static bool has_no_way_out(const Code *code, const Symbol *symbol) {
    return !(symbol->size > FIRST_LOOK_BYTES && has_way_out(code, symbol, FIRST_LOOK_BYTES)) &&
           !has_way_out(code, symbol, symbol->size);
}

bool call_never_returns(Callees *callees, const Instruction *call) {
    const SymbolIndex *index = callees->code->index;
    const Symbol *symbol = symbol_index_find(index, call->target);
    void *verdict;
    if (!symbol || symbol->address != call->target)
        return false;
    if (!g_hash_table_lookup_extended(callees->verdicts, symbol, NULL, &verdict)) {
        verdict =
            GINT_TO_POINTER(is_famous(index, symbol) || has_no_way_out(callees->code, symbol));
        g_hash_table_insert(callees->verdicts, (Symbol *)symbol, verdict);
    }
    if (verdict || !callees->names)
        return verdict != NULL;
    g_autofree char *name = bare_name(index, symbol);
    return image_names_declares_noreturn(callees->names, call->address, name);
}
