#include "lib/base/files.h"
#include "lib/symbols/elf_sections.h"
#include "lib/symbols/ranges.h"
#include "lib/unwind/bare_frame.h"
#include "lib/unwind/cfi.h"
#include "lib/unwind/cfi_check.h"
#include "lib/unwind/cfi_dwarf.h"
#include "lib/unwind/cfi_go.h"
#include "lib/unwind/cfi_sections.h"

/* An empty section, which says what lies at its addresses. */
typedef struct {
    uint64_t address, size;
    const char *name;
} Mark;

struct CfiTable {
    Elf *elf, *debug_elf;
    Dwarf_CFI *cfi, *debug_cfi; /* NULL if the image has none */
    uint64_t bytes;
    GArray *marks; /* Mark */
    const GoRow *go_rows;
    uint64_t n_go_rows, go_address;
    BareCode bare;
    CfiBytes header, frames;
    GArray *functions; /* Range; NULL until one is asked for */
};

static void take_section(CfiTable *table, const Section *section, char *bytes) {
    uint64_t size = section->header.sh_size;
    if (g_str_equal(section->name, CFI_SECTION_DEBUG_FRAMES) && !table->debug_elf) {
        table->debug_elf = elf_open_memory(bytes, size);
    } else if (g_str_equal(section->name, CFI_SECTION_HEADER)) {
        table->header = (CfiBytes){(const void *)bytes, size, section->header.sh_addr};
    } else if (g_str_equal(section->name, CFI_SECTION_FRAMES)) {
        table->frames = (CfiBytes){(const void *)bytes, size, section->header.sh_addr};
    } else if (g_str_equal(section->name, CFI_SECTION_GO)) {
        table->go_rows = (const void *)bytes;
        table->n_go_rows = size / sizeof(GoRow);
        table->go_address = section->header.sh_addr;
    } else if (g_str_equal(section->name, CFI_SECTION_BARE_BYTES)) {
        table->bare.bytes = (const void *)bytes;
        table->bare.n_bytes = size;
    } else if (g_str_equal(section->name, CFI_SECTION_BARE_PIECES)) {
        table->bare.pieces = (const void *)bytes;
        table->bare.n_pieces = size / sizeof(BarePiece);
    } else if (g_str_equal(section->name, CFI_SECTION_BARE_FUNCTIONS)) {
        table->bare.functions = (const void *)bytes;
        table->bare.n_functions = size / sizeof(BareFunction);
    }
}

static void read_sections(CfiTable *table, char *file) {
    for (Section section = {0}; section_next(table->elf, &section);) {
        Mark mark = {section.header.sh_addr, section.header.sh_size, section.name};
        uint64_t offset = section.header.sh_offset;
        if (section.header.sh_type == SHT_NOBITS)
            g_array_append_val(table->marks, mark);
        else if (offset % 8 == 0 && offset <= table->bytes && mark.size <= table->bytes - offset)
            take_section(table, &section, file + offset);
    }
}

static void begin_dwarf(CfiTable *table) {
    table->cfi = dwarf_getcfi_elf(table->elf);
    table->debug_cfi = table->debug_elf ? dwarf_getcfi_elf(table->debug_elf) : NULL;
}

static void end_look_ups(CfiTable *table) {
    g_clear_pointer(&table->cfi, dwarf_cfi_end);
    g_clear_pointer(&table->debug_cfi, dwarf_cfi_end);
    bare_code_clear(&table->bare);
    g_clear_pointer(&table->functions, g_array_unref);
}

CfiTable *cfi_table_open(int fd) {
    auto_fd int own = fd;
    elf_version(EV_CURRENT);
    g_autoptr(Elf) elf = cfi_is_current(own) ? elf_begin(own, ELF_C_READ_MMAP, NULL) : NULL;
    size_t size = 0;
    char *file = elf_kind(elf) == ELF_K_ELF ? elf_rawfile(elf, &size) : NULL;
    if (!file || elf_cntl(elf, ELF_C_FDDONE) < 0)
        return NULL;
    CfiTable *table = g_new(CfiTable, 1);
    *table = (CfiTable){
        .elf = g_steal_pointer(&elf),
        .bytes = size,
        .marks = g_array_new(FALSE, FALSE, sizeof(Mark)),
        .bare.set = &CFI_INSTRUCTION_SET,
    };
    read_sections(table, file);
    begin_dwarf(table);
    return table;
}

void cfi_table_free(CfiTable *table) {
    if (!table)
        return;
    end_look_ups(table);
    g_array_unref(table->marks);
    elf_end(table->debug_elf);
    elf_end(table->elf);
    g_free(table);
}

uint64_t cfi_table_bytes(const CfiTable *table) {
    return table->bytes;
}

void cfi_table_forget(CfiTable *table) {
    end_look_ups(table);
    begin_dwarf(table);
}

static void add_step(CfiRule *rule, unsigned target, unsigned base, int32_t offset, bool load) {
    rule->steps[rule->n_steps++] = (CfiStep){offset, 0, target, base, load};
}

/* A stub only jumps, but on x86-64 the lazy ones push a word for the linker on their way to the
 * first, which pushes another. */
static void describe_stub(CfiRule *rule, bool lazy, uint64_t position) {
    rule->kind = CFI_CALL;
    if (CFI_MACHINE != EM_X86_64) {
        bool saved = lazy && position >= 4 && position < 32;
        add_step(rule, CFI_CFA, CFI_SP, saved ? 16 : 0, false);
        return;
    }
    int pushed = !lazy ? 0 : position < 16 ? 1 + (position >= 6) : position % 16 >= 11;
    add_step(rule, CFI_CFA, CFI_SP, 8 + 8 * pushed, false);
    add_step(rule, CFI_RETURN, CFI_CFA, -8, true);
}

/* The registers lie in a row within a ucontext_t, which on arm64 follows a siginfo_t. */
static void describe_sigreturn(CfiRule *rule) {
    static const uint8_t x86_64_order[] = {8, 9, 10, 11, 12, 13, 14, 15, 5,
                                           4, 6, 3,  1,  0,  2,  7,  16};
    rule->kind = CFI_SIGNAL;
    if (CFI_MACHINE == EM_X86_64) {
        add_step(rule, CFI_CFA, CFI_SP, 40, false);
        for (int i = 0; i < (int)sizeof x86_64_order; i++)
            add_step(rule, x86_64_order[i], CFI_CFA, 8 * i, true);
        return;
    }
    add_step(rule, CFI_CFA, CFI_SP, 128 + 176 + 8, false);
    for (int number = 0; number <= CFI_REGISTERS; number++)
        add_step(rule, number < CFI_REGISTERS ? number : CFI_PC, CFI_CFA, 8 * number, true);
}

static const Mark *find_mark(const CfiTable *table, const char *name, uint64_t address) {
    for (guint i = 0; i < table->marks->len; i++) {
        const Mark *mark = &g_array_index(table->marks, Mark, i);
        if (address - mark->address < mark->size && g_str_equal(mark->name, name))
            return mark;
    }
    return NULL;
}

/* These shapes overrule what a table says of them. */
static bool describe_shape(const CfiTable *table, uint64_t address, CfiRule *rule) {
    if (find_mark(table, CFI_SECTION_SIGRETURN, address)) {
        describe_sigreturn(rule);
    } else if (find_mark(table, CFI_SECTION_CLONE, address)) {
        describe_stub(rule, false, 0);
        rule->kind = CFI_CLONE;
    } else if (find_mark(table, CFI_SECTION_ROOT, address)) {
        rule->kind = CFI_ROOT;
    } else if (find_mark(table, CFI_SECTION_PLANTED, address)) {
        rule->kind = CFI_PLANTED;
    }
    return rule->kind != CFI_NONE;
}

/* Whether the program runs straight from its entry point to there, in one function. */
static bool is_entry_code(CfiTable *table, uint64_t address) {
    const Mark *mark = find_mark(table, CFI_SECTION_ENTRY, address);
    Effect effect;
    for (uint64_t at = mark ? mark->address : 0;
         mark && bare_code_decode(&table->bare, at, &effect); at += effect.size) {
        if (address < at + effect.size)
            return bare_code_likely_start(&table->bare, address) <= mark->address;
        if (effect.flow >= FLOW_JUMP)
            break;
    }
    return false;
}

static void describe_without_table(CfiTable *table, uint64_t address, CfiRule *rule,
                                   uint64_t *end) {
    const Mark *lazy = find_mark(table, CFI_SECTION_LAZY_PLT, address);
    const BarePiece *piece = bare_code_piece(&table->bare, address);
    *end = address + 1;
    if (lazy || find_mark(table, CFI_SECTION_STUBS, address)) {
        describe_stub(rule, lazy != NULL, lazy ? address - lazy->address : 0);
    } else if (is_entry_code(table, address)) {
        rule->kind = CFI_ROOT;
    } else {
        rule->kind = CFI_BARE;
        *end = piece ? piece->end : *end;
    }
}

/* Returns where the rule ends. */
static uint64_t describe(CfiTable *table, uint64_t address, CfiRule *rule) {
    uint64_t end = 0;
    cfi_go_find(table->go_rows, table->n_go_rows, address - table->go_address, rule, &end);
    if (rule->kind != CFI_NONE)
        return table->go_address + end;
    if (describe_shape(table, address, rule))
        return address + 1;
    if (!cfi_dwarf_find(table->cfi, address, rule, &end) &&
        !cfi_dwarf_find(table->debug_cfi, address, rule, &end))
        describe_without_table(table, address, rule, &end);
    for (guint i = 0; i < table->marks->len; i++) {
        uint64_t start = g_array_index(table->marks, Mark, i).address;
        end = start > address ? MIN(end, start) : end;
    }
    return end;
}

/* False if no step can give that value. */
static bool add_value(CfiRule *rule, unsigned target, BareValue value, BareValue cfa) {
    int32_t offset;
    if (target != CFI_CFA && bare_value_is_loaded_from(value, cfa, &offset)) {
        add_step(rule, target, CFI_CFA, offset, true);
        return true;
    }
    if (value.base >= CFI_REGISTERS || value.n_loads > 1 ||
        value.offsets[1] != (int16_t)value.offsets[1])
        return false;
    if (value.base != target || value.n_loads > 0 || value.offsets[0] != 0)
        rule->steps[rule->n_steps++] = (CfiStep){value.offsets[0], (int16_t)value.offsets[1],
                                                 target, value.base, value.n_loads};
    return true;
}

static void describe_bare(CfiTable *table, uint64_t address, bool after_call, CfiRule *rule) {
    BareFrame frame;
    if (after_call && !bare_code_may_follow_call(&table->bare, address)) {
        if (find_mark(table, CFI_SECTION_SIGRETURN, address))
            describe_sigreturn(rule);
        else
            rule->kind = CFI_PLANTED;
        return;
    }
    if (!bare_frame_find(&table->bare, address, after_call, &frame)) {
        if (after_call && bare_code_resets_fp_before(&table->bare, address))
            rule->kind = CFI_CLEARED;
        return;
    }
    BareValue cfa = frame.registers[CFI_SP];
    if (!add_value(rule, CFI_CFA, cfa, cfa) ||
        !add_value(rule, CFI_RETURN, frame.return_address, cfa) ||
        !add_value(rule, CFI_FP, frame.registers[CFI_FP], cfa)) {
        memset(rule, 0, sizeof *rule);
        return;
    }
    for (unsigned number = 0; number < CFI_REGISTERS; number++)
        if (number != CFI_FP && (table->bare.set->preserved >> number & 1))
            add_value(rule, number, frame.registers[number], cfa);
    rule->kind = CFI_CALL;
    rule->has_record = frame.has_record;
}

/* Returns where the function ends. */
static uint64_t describe_function(CfiTable *table, uint64_t address, CfiRule *rule) {
    if (!table->functions) {
        table->functions = g_array_new(FALSE, FALSE, sizeof(Range));
        if (table->frames.size > 0)
            cfi_check(table->header, table->frames, table->functions);
        ranges_sort(table->functions);
    }
    const Range *function = ranges_find(table->functions, address);
    if (!function)
        return address + 1;
    rule->kind = CFI_FUNCTION;
    add_step(rule, CFI_CFA, CFI_SP, (int32_t)function->number, false);
    return function->end;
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
    if (!find_segment(table, offset % CFI_OFFSET_LIMIT, &segment))
        return offset + 1;
    uint64_t address = offset % CFI_OFFSET_LIMIT - segment.p_offset + segment.p_vaddr;
    if (offset >= CFI_OFFSET_LIMIT && offset < CFI_WHICH_FUNCTION) {
        describe_bare(table, address, offset & CFI_FROM_RETURN_ADDRESS, rule);
        return offset + 1;
    }
    uint64_t end =
        (offset >= CFI_WHICH_FUNCTION ? describe_function : describe)(table, address, rule);
    return offset + (end <= address ? 1 : MIN(end - address, UINT32_MAX));
}
