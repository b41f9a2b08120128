#include "tools/analysis/callees.h"

#include "tools/analysis/instructions.h"

/* Functions that report an error and stop are short. */
#define LONGEST_CALLEE (2 * KIB)

struct Callees {
    const Code *code;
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

Callees *callees_new(const Code *code) {
    Callees *callees = g_new(Callees, 1);
    *callees = (Callees){code, g_hash_table_new(NULL, NULL)};
    return callees;
}

void callees_free(Callees *callees) {
    g_hash_table_unref(callees->verdicts);
    g_free(callees);
}

static bool is_famous(const char *name) {
    g_autofree char *bare = g_strndup(name, strcspn(name, "@"));
    for (size_t i = 0; i < G_N_ELEMENTS(famous); i++)
        if (g_pattern_match_simple(famous[i], bare))
            return true;
    return false;
}

static bool has_no_way_out(const Code *code, const Symbol *symbol) {
    g_autoptr(Instructions) instructions = instructions_new();
    if (symbol->size <= LONGEST_CALLEE)
        instructions_decode(instructions, code, symbol->address, symbol->size, false);
    Flow last = FLOW_NEXT;
    for (guint i = 0; i < instructions->all->len; i++) {
        const Instruction *instruction = instruction_at(instructions, i);
        if (instruction->flow == FLOW_RETURN || instruction->flow == FLOW_COMPUTED ||
            (instruction_jumps(instruction) &&
             instruction->target - symbol->address >= symbol->size))
            return false;
        last = instruction->flow == FLOW_PADDING ? last : instruction->flow;
    }
    /* Assembly code may run on into the next function. */
    return last != FLOW_NEXT && last != FLOW_BRANCH;
}

bool callee_never_returns(Callees *callees, uint64_t address) {
    const SymbolIndex *index = callees->code->index;
    const Symbol *symbol = symbol_index_find(index, address);
    void *verdict;
    if (!symbol || symbol->address != address)
        return false;
    if (!g_hash_table_lookup_extended(callees->verdicts, symbol, NULL, &verdict)) {
        verdict = GINT_TO_POINTER(is_famous(symbol_index_name(index, symbol)) ||
                                  has_no_way_out(callees->code, symbol));
        g_hash_table_insert(callees->verdicts, (Symbol *)symbol, verdict);
    }
    return verdict != NULL;
}
