#include "lib/interpreters/thread_storage.h"

#define SEGMENTS_MAX 64
#define ARM64_CONTROL_BLOCK_SIZE 16

static bool find_segment(Elf *elf, GElf_Phdr *segment) {
    for (int i = 0; i < SEGMENTS_MAX && gelf_getphdr(elf, i, segment); i++)
        if (segment->p_type == PT_TLS)
            return true;
    return false;
}

static bool needs_glibc(const SymbolTable *symbols) {
    static const char name[] = "libc.so.6";
    return symbols->names && symbols->names->d_buf &&
           memmem(symbols->names->d_buf, symbols->names->d_size, name, sizeof name);
}

/* The numbers of the two machines' relocations do not overlap. */
static bool use_relocation(const GElf_Rela *relocation, const SymbolTable *symbols,
                           ThreadStorageLayout *layout) {
    uint64_t slot = relocation->r_offset;
    ThreadStorageKind kind = STORAGE_BY_DISTANCE;
    switch (GELF_R_TYPE(relocation->r_info)) {
    case R_X86_64_DTPMOD64:
    case R_AARCH64_TLS_DTPMOD:
        kind = STORAGE_BY_MODULE;
        break;
    case R_X86_64_TLSDESC:
    case R_AARCH64_TLSDESC:
        slot += sizeof(uint64_t); /* past the descriptor's function */
        break;
    case R_X86_64_TPOFF64:
    case R_AARCH64_TLS_TPREL:
        break;
    default:
        return false;
    }
    GElf_Sym symbol = {0};
    size_t number = GELF_R_SYM(relocation->r_info);
    if (number != 0 &&
        (!symbol_table_get(symbols, number, &symbol) || symbol.st_shndx == SHN_UNDEF))
        return false;
    layout->kind = kind;
    layout->slot = slot;
    layout->offset = (int64_t)(symbol.st_value + (uint64_t)relocation->r_addend);
    return true;
}

/* A library reaches its own variables through a relocation. A program needs none. */
static bool find_relocation(Elf *elf, const SymbolTable *symbols, ThreadStorageLayout *layout) {
    for (Section section = {0}; section_next(elf, &section);) {
        bool is_dynamic = section.header.sh_type == SHT_RELA && section.header.sh_flags & SHF_ALLOC;
        Elf_Data *data = is_dynamic ? section_read(&section, NULL) : NULL;
        GElf_Rela relocation;
        for (int i = 0; data && gelf_getrela(data, i, &relocation); i++)
            if (use_relocation(&relocation, symbols, layout))
                return true;
    }
    return false;
}

static uint64_t round_up(uint64_t size, uint64_t alignment) {
    return alignment > 1 ? (size + alignment - 1) / alignment * alignment : size;
}

uint64_t thread_storage_find(const InterpreterFile *file, ThreadStorageLayout *layout) {
    Elf *elf = interpreter_file_elf(file);
    GElf_Ehdr header;
    GElf_Phdr segment;
    SymbolTable symbols;
    if (!gelf_getehdr(elf, &header) || !find_segment(elf, &segment) ||
        (header.e_machine != EM_X86_64 && header.e_machine != EM_AARCH64) ||
        !symbol_table_read(elf, SHT_DYNSYM, &symbols, NULL))
        return 0;
    bool is_x86 = header.e_machine == EM_X86_64, is_glibc = needs_glibc(&symbols);
    *layout = (ThreadStorageLayout){
        .kind = STORAGE_FIXED,
        .offset = (int64_t)(is_x86 ? -round_up(segment.p_memsz, segment.p_align)
                                   : round_up(ARM64_CONTROL_BLOCK_SIZE, segment.p_align)),
        .vector = (int16_t)(is_x86 ? 8 : (is_glibc ? 0 : -8)),
        .entry_size = is_glibc ? 16 : 8,
    };
    find_relocation(elf, &symbols, layout);
    return segment.p_memsz;
}
