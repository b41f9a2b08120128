#include "lib/interpreters/interpreter_file.h"

#include "lib/base/units.h"
#include "lib/symbols/elf_symbols.h"

#define SEGMENTS_MAX 64
#define FUNCTION_MAX_BYTES (4 * MIB)

struct InterpreterFile {
    Elf *elf;
    GElf_Half machine;
    SymbolTable tables[2];
    GElf_Phdr segments[SEGMENTS_MAX]; /* those that are loaded */
    size_t n_segments;
    GArray *starts; /* of functions; NULL until needed */
};

InterpreterFile *interpreter_file_open(Elf *elf, GError **error) {
    g_autoptr(InterpreterFile) file = g_new0(InterpreterFile, 1);
    file->elf = elf;
    GElf_Ehdr header;
    if (gelf_getclass(file->elf) != ELFCLASS64 || !gelf_getehdr(file->elf, &header) ||
        !symbol_table_read(file->elf, SHT_DYNSYM, &file->tables[0], NULL) ||
        !symbol_table_read(file->elf, SHT_SYMTAB, &file->tables[1], NULL)) {
        error_set(error, ERROR_NOT_FOUND, "it is not a sound 64-bit ELF file");
        return NULL;
    }
    file->machine = header.e_machine;
    for (int i = 0; i < SEGMENTS_MAX; i++) {
        GElf_Phdr *segment = &file->segments[file->n_segments];
        file->n_segments += gelf_getphdr(file->elf, i, segment) && segment->p_type == PT_LOAD;
    }
    return g_steal_pointer(&file);
}

void interpreter_file_free(InterpreterFile *file) {
    if (!file)
        return;
    g_clear_pointer(&file->starts, g_array_unref);
    g_free(file);
}

Elf *interpreter_file_elf(const InterpreterFile *file) {
    return file->elf;
}

void interpreter_file_find_code(const InterpreterFile *file, uint64_t *start, uint64_t *shift) {
    *start = *shift = 0;
    for (size_t i = file->n_segments; i-- > 0;) {
        if (file->segments[i].p_flags & PF_X) {
            *start = file->segments[i].p_vaddr;
            *shift = *start - file->segments[i].p_offset;
        }
    }
}

CodeRange interpreter_file_symbol(const InterpreterFile *file, const char *name) {
    for (size_t t = 0; t < G_N_ELEMENTS(file->tables); t++) {
        for (size_t i = 0; i < file->tables[t].count; i++) {
            GElf_Sym symbol;
            const char *found = symbol_table_get(&file->tables[t], i, &symbol);
            if (found && symbol.st_shndx != SHN_UNDEF && g_str_equal(found, name))
                return (CodeRange){symbol.st_value, symbol.st_value + symbol.st_size};
        }
    }
    return (CodeRange){0};
}

bool interpreter_file_read(const InterpreterFile *file, uint64_t address, void *to, size_t size) {
    for (size_t i = 0; i < file->n_segments; i++) {
        const GElf_Phdr *segment = &file->segments[i];
        uint64_t place = address - segment->p_vaddr;
        if (place >= segment->p_filesz || size > segment->p_filesz - place)
            continue;
        const Elf_Data *data =
            elf_getdata_rawchunk(file->elf, (int64_t)(segment->p_offset + place), size, ELF_T_BYTE);
        if (data)
            memcpy(to, data->d_buf, size);
        return data != NULL;
    }
    return false;
}

CodeRange interpreter_file_function_at(InterpreterFile *file, uint64_t address) {
    if (!file->starts)
        file->starts = elf_function_starts(file->elf);
    const uint64_t *starts = (const uint64_t *)file->starts->data;
    guint low = 0, high = file->starts->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (starts[middle] <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 && low < file->starts->len ? (CodeRange){starts[low - 1], starts[low]}
                                              : (CodeRange){0};
}

/* Where the bytes at that place would lead, if they were a jump with a 32-bit distance. */
static bool find_jump(const uint8_t *code, size_t place, uint64_t start, uint64_t *target) {
    bool is_conditional = code[place] == 0x0f && (code[place + 1] & 0xf0) == 0x80;
    if (!is_conditional && code[place] != 0xe9)
        return false;
    int32_t distance;
    place += is_conditional ? 2 : 1;
    memcpy(&distance, code + place, sizeof distance);
    *target = start + place + sizeof distance + (uint64_t)(int64_t)distance;
    return true;
}

/* Whether code in `from` jumps into `into`, past its start. */
static bool jumps_into(const InterpreterFile *file, CodeRange from, CodeRange into) {
    size_t size = MIN(from.end - from.start, FUNCTION_MAX_BYTES);
    g_autofree uint8_t *code = g_malloc(size);
    if (!interpreter_file_read(file, from.start, code, size))
        return false;
    uint64_t target;
    for (size_t place = 0; place + 6 <= size; place++)
        if (find_jump(code, place, from.start, &target) && target > into.start && target < into.end)
            return true;
    return false;
}

/* Only the two parts of one function jump into each other's middle. Instructions are not decoded,
 * so some jumps are imagined, but those scatter: the part is where most of them lead. */
CodeRange interpreter_file_cold_part(InterpreterFile *file, CodeRange function) {
    size_t size = function.end - function.start;
    if (file->machine != EM_X86_64 || size == 0 || size > FUNCTION_MAX_BYTES)
        return (CodeRange){0};
    g_autofree uint8_t *code = g_malloc(size);
    if (!interpreter_file_read(file, function.start, code, size))
        return (CodeRange){0};
    g_autoptr(GHashTable) votes = g_hash_table_new(NULL, NULL);
    CodeRange best = {0};
    gsize most = 0;
    for (size_t place = 0; place + 6 <= size; place++) {
        uint64_t target;
        if (!find_jump(code, place, function.start, &target) || target - function.start < size)
            continue;
        CodeRange part = interpreter_file_function_at(file, target);
        if (part.end == 0 || part.start == target || part.start == function.start)
            continue;
        gsize n = GPOINTER_TO_SIZE(g_hash_table_lookup(votes, GSIZE_TO_POINTER(part.start))) + 1;
        g_hash_table_insert(votes, GSIZE_TO_POINTER(part.start), GSIZE_TO_POINTER(n));
        if (n > most) {
            most = n;
            best = part;
        }
    }
    return most > 0 && jumps_into(file, best, function) ? best : (CodeRange){0};
}
