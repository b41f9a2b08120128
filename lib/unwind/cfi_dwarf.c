#include "lib/unwind/cfi_dwarf.h"

#include <dwarf.h>

#include "lib/unwind/cfi_sections.h"

#define EXPRESSION_DEPTH_MAX 8
#define CONSTANT 0x7f /* as a base */

/* The value of an expression in terms of one register, as in CfiStep. */
typedef struct {
    unsigned base;
    int64_t offset, addend;
    bool load;
} Term;

typedef struct {
    Term stack[EXPRESSION_DEPTH_MAX];
    size_t depth;
    uint64_t address;
    bool used_address; /* the result then holds for this one address only */
} Evaluation;

static bool push(Evaluation *evaluation, uint64_t base, uint64_t offset) {
    /* The PLT's rule looks at the low bits of the program counter, which linking has fixed. */
    if (CFI_MACHINE == EM_X86_64 && base == CFI_RETURN) {
        base = CONSTANT;
        offset += evaluation->address;
        evaluation->used_address = true;
    }
    if (evaluation->depth == EXPRESSION_DEPTH_MAX)
        return false;
    evaluation->stack[evaluation->depth++] = (Term){.base = base, .offset = (int64_t)offset};
    return true;
}

static bool push_register(Evaluation *evaluation, uint64_t number, uint64_t offset) {
    return number < CFI_REGISTERS && push(evaluation, number, offset);
}

static bool term_add(Term *term, uint64_t amount) {
    int64_t *field = term->load ? &term->addend : &term->offset;
    *field = (int64_t)((uint64_t)*field + amount);
    return true;
}

static bool term_load(Term *term) {
    bool possible = !term->load && term->base != CONSTANT;
    term->load = true;
    return possible;
}

static bool combine(Term *left, Term right, unsigned operation) {
    if (operation == DW_OP_plus && left->base == CONSTANT) {
        Term constant = *left;
        *left = right;
        right = constant;
    }
    uint64_t a = (uint64_t)left->offset, b = (uint64_t)right.offset;
    if (right.base != CONSTANT)
        return false;
    if (operation == DW_OP_plus || operation == DW_OP_minus)
        return term_add(left, operation == DW_OP_plus ? b : -b);
    if (operation == DW_OP_and)
        left->offset = (int64_t)(a & b);
    else if (operation == DW_OP_ge)
        left->offset = left->offset >= right.offset;
    else if (operation == DW_OP_shl && b < 64)
        left->offset = (int64_t)(a << b);
    else
        return false;
    return left->base == CONSTANT;
}

static bool apply(Evaluation *evaluation, const Dwarf_Op *op) {
    Term *top = evaluation->depth ? &evaluation->stack[evaluation->depth - 1] : NULL;
    if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
        return push(evaluation, CONSTANT, op->atom - DW_OP_lit0);
    if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
        return push(evaluation, CONSTANT, op->number);
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
        return push_register(evaluation, op->atom - DW_OP_breg0, op->number);
    switch (op->atom) {
    case DW_OP_bregx:
        return push_register(evaluation, op->number, op->number2);
    case DW_OP_regx:
        return push_register(evaluation, op->number, 0);
    case DW_OP_call_frame_cfa:
        return push(evaluation, CFI_CFA, 0);
    case DW_OP_stack_value:
        return true;
    case DW_OP_plus_uconst:
        return top && term_add(top, op->number);
    case DW_OP_deref:
        return top && term_load(top);
    default:
        return evaluation->depth >= 2 &&
               combine(top - 1, evaluation->stack[--evaluation->depth], op->atom);
    }
}

static void add_step(CfiRule *rule, unsigned target, Term term) {
    rule->steps[rule->n_steps++] =
        (CfiStep){(int32_t)term.offset, (int16_t)term.addend, target, term.base, term.load};
}

/* A register's expression gives the place where it is saved, unless it ends by saying otherwise. */
static bool add_expression(CfiRule *rule, unsigned target, const Dwarf_Op *ops, size_t n_ops,
                           Evaluation *evaluation) {
    evaluation->depth = 0;
    for (size_t i = 0; i < n_ops; i++)
        if (!apply(evaluation, &ops[i]))
            return false;
    if (evaluation->depth == 0)
        return false;
    Term term = evaluation->stack[evaluation->depth - 1];
    bool is_value = target == CFI_CFA || ops[n_ops - 1].atom == DW_OP_stack_value ||
                    ops[n_ops - 1].atom == DW_OP_regx;
    if ((!is_value && !term_load(&term)) || term.base == CONSTANT ||
        term.offset != (int32_t)term.offset || term.addend != (int16_t)term.addend)
        return false;
    bool is_implied = target == CFI_SP && term.base == CFI_CFA && !term.load && term.offset == 0;
    if (!is_implied)
        add_step(rule, target, term);
    return true;
}

/* Where the row starts is not asked: after a restored state, libdw gives that state's start. */
static CfiKind boil_down(Dwarf_Frame *frame, CfiRule *rule, Evaluation *evaluation, uint64_t *end) {
    bool is_signal;
    int return_register = dwarf_frame_info(frame, NULL, end, &is_signal);
    Dwarf_Op room[3], *ops;
    size_t n_ops;
    if (return_register < 0 || return_register >= CFI_REGISTERS ||
        dwarf_frame_register(frame, return_register, room, &ops, &n_ops) < 0)
        return CFI_UNUSABLE;
    if (n_ops == 0 && ops)
        return CFI_ROOT; /* the return address is undefined */
    if (dwarf_frame_cfa(frame, &ops, &n_ops) < 0 ||
        !add_expression(rule, CFI_CFA, ops, n_ops, evaluation))
        return CFI_UNUSABLE;

    for (int number = 0; number < CFI_REGISTERS; number++) {
        if (dwarf_frame_register(frame, number, room, &ops, &n_ops) < 0)
            n_ops = 0;
        unsigned target = number == return_register && number != CFI_RETURN ? CFI_PC : number;
        bool needed = number == return_register || number == CFI_SP;
        if (n_ops > 0 && !add_expression(rule, target, ops, n_ops, evaluation) && needed)
            return CFI_UNUSABLE;
        if (n_ops == 0 && target == CFI_PC)
            add_step(rule, CFI_PC, (Term){.base = number});
    }
    return is_signal ? CFI_SIGNAL : CFI_CALL;
}

static const CfiStep *find_step(const CfiRule *rule, unsigned target) {
    for (uint32_t i = 0; i < rule->n_steps; i++)
        if (rule->steps[i].target == target)
            return &rule->steps[i];
    return NULL;
}

/* On arm64, compilers go on describing such a frame by the stack pointer. */
static bool has_record(const CfiRule *rule) {
    const CfiStep *cfa = &rule->steps[0], *fp = find_step(rule, CFI_FP);
    const CfiStep *return_address = find_step(rule, CFI_RETURN);
    if (!fp || !return_address || !fp->load || !return_address->load)
        return false;
    if (fp->base == CFI_FP) /* a realigned frame, which has a copy of the return address */
        return fp->offset == 0;
    return return_address->base == fp->base && return_address->offset - 8L == fp->offset &&
           (CFI_MACHINE != EM_X86_64 || (cfa->base == CFI_FP && cfa->offset == 16));
}

bool cfi_dwarf_find(Dwarf_CFI *cfi, uint64_t address, CfiRule *rule, uint64_t *end) {
    Dwarf_Frame *found;
    if (!cfi || dwarf_cfi_addrframe(cfi, address, &found) < 0)
        return false;
    g_autofree Dwarf_Frame *frame = found;
    Evaluation evaluation = {.address = address};
    rule->kind = boil_down(frame, rule, &evaluation, end);
    if (rule->kind == CFI_UNUSABLE)
        rule->n_steps = 0;
    rule->has_record = rule->kind == CFI_CALL && has_record(rule);
    if (evaluation.used_address)
        *end = address + 1;
    return true;
}
