#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

#include "lib/base/files.h"
#include "lib/symbols/cfi.h"
#include "lib/symbols/cfi_sections.h"

#define EXPRESSION_DEPTH_MAX 8
#define CONSTANT 0x7f /* as a base */

/* An empty section, which says what lies at its addresses. */
typedef struct {
    uint64_t address, size;
    const char *name;
} Mark;

struct CfiTable {
    Elf *elf;
    Dwarf_CFI *cfi; /* NULL if the image has none */
    uint64_t bytes;
    GArray *marks; /* Mark */
};

static GArray *read_marks(Elf *elf) {
    GArray *marks = g_array_new(FALSE, FALSE, sizeof(Mark));
    size_t names;
    if (elf_getshdrstrndx(elf, &names) < 0)
        return marks;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_NOBITS) {
            Mark mark = {header.sh_addr, header.sh_size, elf_strptr(elf, names, header.sh_name)};
            g_array_append_val(marks, mark);
        }
    }
    return marks;
}

CfiTable *cfi_table_open(int fd) {
    auto_fd int own = fd;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(own, ELF_C_READ_MMAP, NULL);
    size_t size = 0;
    if (elf_kind(elf) != ELF_K_ELF || !elf_rawfile(elf, &size) || elf_cntl(elf, ELF_C_FDDONE) < 0) {
        elf_end(elf);
        return NULL;
    }
    CfiTable *table = g_new(CfiTable, 1);
    *table = (CfiTable){elf, dwarf_getcfi_elf(elf), size, read_marks(elf)};
    return table;
}

void cfi_table_free(CfiTable *table) {
    if (!table)
        return;
    if (table->cfi)
        dwarf_cfi_end(table->cfi);
    g_array_unref(table->marks);
    elf_end(table->elf);
    g_free(table);
}

uint64_t cfi_table_bytes(const CfiTable *table) {
    return table->bytes;
}

void cfi_table_forget(CfiTable *table) {
    if (!table->cfi)
        return;
    dwarf_cfi_end(table->cfi);
    table->cfi = dwarf_getcfi_elf(table->elf);
}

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

/* A stub only jumps, but on x86-64 the lazy ones push a word for the linker on their way to the
 * first, which pushes another. */
static CfiKind describe_stub(CfiRule *rule, bool lazy, uint64_t position) {
    if (CFI_MACHINE != EM_X86_64) {
        bool saved = lazy && position >= 4 && position < 32;
        add_step(rule, CFI_CFA, (Term){.base = CFI_SP, .offset = saved ? 16 : 0});
        return CFI_CALL;
    }
    int pushed = !lazy ? 0 : position < 16 ? 1 + (position >= 6) : position % 16 >= 11;
    add_step(rule, CFI_CFA, (Term){.base = CFI_SP, .offset = 8 + 8 * pushed});
    add_step(rule, CFI_RETURN, (Term){.base = CFI_CFA, .offset = -8, .load = true});
    return CFI_CALL;
}

/* arm64: the registers, sp and pc lie in a row, behind a siginfo_t and the start of a ucontext_t.
 */
static CfiKind describe_sigreturn(CfiRule *rule) {
    add_step(rule, CFI_CFA, (Term){.base = CFI_SP, .offset = 128 + 176 + 8});
    for (int number = 0; number <= CFI_REGISTERS; number++)
        add_step(rule, number < CFI_REGISTERS ? number : CFI_PC,
                 (Term){.base = CFI_CFA, .offset = 8 * number, .load = true});
    return CFI_SIGNAL;
}

/* `described` is whether the image has call-frame information of its own there. */
static CfiKind describe_mark(const CfiTable *table, uint64_t address, bool described,
                             CfiRule *rule) {
    for (guint i = 0; i < table->marks->len; i++) {
        Mark mark = g_array_index(table->marks, Mark, i);
        if (address - mark.address >= mark.size)
            continue;
        if (g_strcmp0(mark.name, CFI_SECTION_SIGRETURN) == 0)
            return describe_sigreturn(rule);
        if (described)
            continue;
        if (g_strcmp0(mark.name, CFI_SECTION_ENTRY) == 0)
            return CFI_ROOT;
        return describe_stub(rule, g_strcmp0(mark.name, CFI_SECTION_LAZY_PLT) == 0,
                             address - mark.address);
    }
    return CFI_NONE;
}

static bool find_segment(const CfiTable *table, uint64_t offset, GElf_Phdr *segment) {
    for (int i = 0; gelf_getphdr(table->elf, i, segment); i++)
        if (offset - segment->p_offset < segment->p_filesz)
            return true;
    return false;
}

uint64_t cfi_table_find(CfiTable *table, uint64_t offset, CfiRule *rule) {
    memset(rule, 0, sizeof *rule);
    GElf_Phdr segment;
    if (!find_segment(table, offset, &segment))
        return offset + 1;
    uint64_t address = offset - segment.p_offset + segment.p_vaddr;

    g_autofree Dwarf_Frame *frame = NULL;
    if (table->cfi && dwarf_cfi_addrframe(table->cfi, address, &frame) < 0)
        frame = NULL;
    rule->kind = describe_mark(table, address, frame != NULL, rule);
    if (rule->kind != CFI_NONE || !frame)
        return offset + 1;

    Evaluation evaluation = {.address = address};
    uint64_t end = address;
    rule->kind = boil_down(frame, rule, &evaluation, &end);
    if (rule->kind == CFI_UNUSABLE)
        rule->n_steps = 0;
    return offset + (evaluation.used_address || end <= address ? 1 : end - address);
}
