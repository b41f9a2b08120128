#include "tools/analysis/instructions.h"

#define PACKAGE "everprof" /* bfd.h refuses to be read without it */
#include <dis-asm.h>
#include <elf.h>
#include <inttypes.h>

#include "lib/base/error.h"
#include "tools/analysis/machines.h"

#define LONGEST_INSTRUCTION 15
#define ARM64_SIZE 4

typedef struct {
    uint16_t machine;
    const char *name;
    enum bfd_architecture architecture;
    unsigned long variant;
} Machine;

static const Machine machines[] = {
    {EM_X86_64, "x86-64", bfd_arch_i386, bfd_mach_x86_64},
    {EM_386, "i386", bfd_arch_i386, bfd_mach_i386_i386},
    {EM_AARCH64, "arm64", bfd_arch_aarch64, bfd_mach_aarch64},
};

static const Machine *machine_of(const Code *code) {
    for (size_t i = 0; i < G_N_ELEMENTS(machines); i++)
        if (machines[i].machine == code->machine)
            return &machines[i];
    return NULL;
}

static disassembler_ftype printer_of(const Machine *machine) {
    return disassembler(machine->architecture, false, machine->variant, NULL);
}

bool instructions_have_text(const Code *code, GError **error) {
    const Machine *machine = machine_of(code);
    if (!machine)
        return FAIL(error, ERROR_UNSUPPORTED,
                    "its code is for ELF machine %u, and only x86 and arm64 can be decoded; "
                    "`annotate --source` shows its lines",
                    code->machine);
    return printer_of(machine) ||
           FAIL(error, ERROR_UNSUPPORTED,
                "its code is for %s, which this machine's libopcodes cannot decode; read the store "
                "on an %s machine, or use `annotate --source`",
                machine->name, machine->name);
}

bool instructions_have_flow(const Code *code, GError **error) {
    return code->machine == EM_AARCH64 || instructions_have_text(code, error);
}

Instructions *instructions_new(void) {
    Instructions *instructions = g_new(Instructions, 1);
    instructions->all = g_array_new(FALSE, FALSE, sizeof(Instruction));
    instructions->texts = g_string_chunk_new(4 * KIB);
    return instructions;
}

void instructions_free(Instructions *instructions) {
    if (!instructions)
        return;
    g_array_unref(instructions->all);
    g_string_chunk_free(instructions->texts);
    g_free(instructions);
}

/* What libopcodes has said of one instruction so far. */
typedef struct {
    GString *text;
    uint64_t target;
    const SymbolIndex *index; /* NULL if targets get no names */
    const Symbol *function;
} Printout;

G_GNUC_PRINTF(2, 3) static int print_plain(void *data, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_string_append_vprintf(((Printout *)data)->text, format, arguments);
    va_end(arguments);
    return 0;
}

#ifndef OPCODES_UNSTYLED
G_GNUC_PRINTF(3, 4)
static int print_styled(void *data, G_GNUC_UNUSED enum disassembler_style style, const char *format,
                        ...) {
    va_list arguments;
    va_start(arguments, format);
    g_string_append_vprintf(((Printout *)data)->text, format, arguments);
    va_end(arguments);
    return 0;
}
#endif

static void print_address(bfd_vma address, disassemble_info *info) {
    Printout *printout = info->stream;
    printout->target = address;
    g_string_append_printf(printout->text, "%" PRIx64, (uint64_t)address);
    const Symbol *symbol = printout->index ? symbol_index_find(printout->index, address) : NULL;
    if (!symbol)
        return;
    uint64_t into = address - symbol->address;
    /* A C++ name on every branch would bury the code. */
    g_autofree char *name = into && symbol == printout->function
                                ? g_strdup("")
                                : symbol_demangle(symbol_index_name(printout->index, symbol));
    g_string_append_printf(printout->text, into ? " <%s+0x%" PRIx64 ">" : " <%s>", name, into);
}

void instructions_decode(Instructions *instructions, const Code *code, uint64_t address,
                         uint64_t size, bool names_targets) {
    if (size > LONGEST_FUNCTION)
        return;
    g_autofree uint8_t *bytes = g_malloc(size + LONGEST_INSTRUCTION);
    size_t n_bytes = code_read(code, address, bytes, size + LONGEST_INSTRUCTION);
    const Machine *machine = machine_of(code);
    disassembler_ftype print = printer_of(machine);
    g_autoptr(GString) text = g_string_new(NULL);
    Printout printout = {.text = text,
                         .index = names_targets ? code->index : NULL,
                         .function = symbol_index_find(code->index, address)};
    disassemble_info info;
#ifdef OPCODES_UNSTYLED
    init_disassemble_info(&info, &printout, print_plain);
#else
    init_disassemble_info(&info, &printout, print_plain, print_styled);
#endif
    info.arch = machine->architecture;
    info.mach = machine->variant;
    info.endian = info.endian_code = BFD_ENDIAN_LITTLE;
    info.buffer = bytes;
    info.buffer_vma = address;
    info.buffer_length = n_bytes;
    info.print_address_func = print_address;
    disassemble_init_for_target(&info);

    for (size_t at = 0; at < MIN(size, n_bytes);) {
        printout.target = 0;
        g_string_truncate(text, 0);
        int length = print ? print(address + at, &info) : ARM64_SIZE;
        if (length <= 0 || at + length > n_bytes)
            break;
        Instruction instruction = {
            .address = address + at,
            .target = printout.target,
            .text = print ? g_string_chunk_insert(instructions->texts, text->str) : NULL,
            .size = length};
        if (code->machine == EM_AARCH64)
            arm64_classify(&instruction, bytes + at);
        else
            x86_classify(&instruction, bytes + at, code->machine == EM_X86_64);
        g_array_append_val(instructions->all, instruction);
        at += length;
    }
    disassemble_free_target(&info);
}

static int compare_to_instruction(const void *key, const void *element) {
    uint64_t address = *(const uint64_t *)key;
    const Instruction *instruction = element;
    return address < instruction->address ? -1
                                          : address - instruction->address >= instruction->size;
}

int instructions_find(const Instructions *instructions, uint64_t address) {
    const GArray *all = instructions->all;
    const Instruction *found = all->len ? bsearch(&address, all->data, all->len,
                                                  sizeof(Instruction), compare_to_instruction)
                                        : NULL;
    return found ? (int)(found - instruction_at(instructions, 0)) : -1;
}
