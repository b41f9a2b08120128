#include "lib/symbols/elf_symbols.h"

#include <dwarf.h>
#include <lzma.h>

#include "lib/symbols/elf_image.h"
#include "lib/symbols/go_symbols.h"

#define MINI_DEBUG_SECTION ".gnu_debugdata"

SymbolCoverage elf_symbols_coverage(Elf *elf) {
    Section section;
    if (section_of_type(elf, SHT_SYMTAB, &section))
        return SYMBOLS_FULL;
    if (section_named(elf, MINI_DEBUG_SECTION, &section) || go_table_find(elf, &section))
        return SYMBOLS_MINI;
    return section_of_type(elf, SHT_DYNSYM, &section) ? SYMBOLS_EXPORTED : SYMBOLS_NONE;
}

GArray *elf_function_starts(Elf *elf) {
    /* The one form that linkers write: this header, two words, then pairs of start and entry. */
    static const uint8_t form[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                   DW_EH_PE_datarel | DW_EH_PE_sdata4};
    enum {
        TABLE_AT = 12,
        PAIR_SIZE = 8
    };
    GArray *starts = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    Section section;
    Elf_Data *data =
        section_named(elf, ".eh_frame_hdr", &section) ? section_read(&section, NULL) : NULL;
    if (!data || data->d_size < TABLE_AT || memcmp(data->d_buf, form, sizeof form) != 0 ||
        elf_getident(elf, NULL)[EI_DATA] != ELFDATA2LSB)
        return starts;
    g_array_set_size(starts, (guint)(data->d_size / PAIR_SIZE));
    guint n = 0;
    uint64_t last = 0;
    for (size_t at = TABLE_AT; at + PAIR_SIZE <= data->d_size; at += PAIR_SIZE) {
        int32_t distance;
        memcpy(&distance, (char *)data->d_buf + at, sizeof distance);
        uint64_t start = section.header.sh_addr + (uint64_t)GINT32_FROM_LE(distance);
        if (start > last && start != section.header.sh_addr)
            g_array_index(starts, uint64_t, n++) = last = start;
    }
    return g_array_set_size(starts, n);
}

static uint64_t next_start(const GArray *starts, uint64_t address) {
    guint low = 0, high = starts->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (g_array_index(starts, uint64_t, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low < starts->len ? g_array_index(starts, uint64_t, low) : UINT64_MAX;
}

size_t symbol_unversioned_length(const char *name) {
    size_t length = strnlen(name, SYMBOL_MAX_NAME);
    const char *at = memchr(name, '@', length);
    if (!at || at == name)
        return length;
    const char *end = at + 1 + (at[1] == '@');
    while (end < name + length && (g_ascii_isalnum(*end) || *end == '_' || *end == '.'))
        end++;
    return *end ? length : (size_t)(at - name);
}

static bool names_code(const GElf_Sym *symbol, const char *name) {
    switch (GELF_ST_TYPE(symbol->st_info)) {
    case STT_FUNC:
    case STT_OBJECT:
        return true;
    case STT_NOTYPE: /* assembly, but for Arm's mapping symbols and the assembler's own labels */
        return name[0] != '$' && !g_str_has_prefix(name, ".L");
    default: /* an ifunc's address is that of its resolver, not of the function that it names */
        return false;
    }
}

static SymbolBinding binding_of(const GElf_Sym *symbol, const char *version) {
    bool superseded = version[0] == '@' && version[1] != '@';
    if (superseded || GELF_ST_BIND(symbol->st_info) == STB_LOCAL)
        return BINDING_LOCAL;
    return GELF_ST_BIND(symbol->st_info) == STB_WEAK ? BINDING_WEAK : BINDING_GLOBAL;
}

static bool add_table(Elf *elf, uint32_t type, const GArray *starts, SymbolList *list,
                      GError **error) {
    SymbolTable table;
    if (!symbol_table_read(elf, type, &table, error))
        return false;
    GElf_Ehdr file;
    bool thumb = gelf_getehdr(elf, &file) && file.e_machine == EM_ARM;
    Section section = {0};
    symbol_list_expect(list, table.count, table.count ? table.names->d_size : 0);
    for (size_t i = 0; i < table.count && !symbol_list_overflowed(list); i++) {
        GElf_Sym symbol;
        const char *name = symbol_table_get(&table, i, &symbol);
        if (!name || !names_code(&symbol, name))
            continue;
        /* Not section_at(): code and data alternate, and the section's name is not needed. */
        if (elf_ndxscn(section.handle) != symbol.st_shndx) {
            section.handle = elf_getscn(elf, symbol.st_shndx);
            if (!gelf_getshdr(section.handle, &section.header))
                section.handle = NULL;
        }
        uint64_t address = symbol.st_value & ~(uint64_t)thumb;
        if (!section.handle || !section_is_code(&section) ||
            address - section.header.sh_addr >= section.header.sh_size)
            continue;
        uint64_t limit = section.header.sh_addr + section.header.sh_size;
        if (symbol.st_size == 0 && starts)
            limit = MIN(limit, next_start(starts, address));
        size_t length = symbol_unversioned_length(name);
        g_autofree char *bare = name[length] ? g_strndup(name, length) : NULL;
        symbol_list_add(list, bare ? bare : name, address, symbol.st_size, limit,
                        binding_of(&symbol, name + length));
    }
    return true;
}

static GString *xz_decode(const Elf_Data *data) {
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret status = lzma_stream_decoder(&stream, 128 * MIB, 0);
    stream.next_in = data->d_buf;
    stream.avail_in = data->d_size;
    g_autoptr(GString) bytes = g_string_new(NULL);
    while (status == LZMA_OK && bytes->len < ELF_MAX_TABLE_BYTES) {
        g_string_set_size(bytes, stream.total_out + 64 * KIB);
        stream.next_out = (uint8_t *)bytes->str + stream.total_out;
        stream.avail_out = 64 * KIB;
        status = lzma_code(&stream, LZMA_FINISH);
    }
    g_string_truncate(bytes, stream.total_out);
    lzma_end(&stream);
    return status == LZMA_STREAM_END ? g_steal_pointer(&bytes) : NULL;
}

/* An xz-compressed ELF file with the functions that .dynsym lacks. Damage costs only those. */
static void add_mini_debug(Elf *elf, const GArray *starts, SymbolList *list) {
    Section section;
    Elf_Data *data =
        section_named(elf, MINI_DEBUG_SECTION, &section) ? section_read(&section, NULL) : NULL;
    g_autoptr(GString) bytes = data ? xz_decode(data) : NULL;
    g_autoptr(Elf) mini = bytes ? elf_open_memory(bytes->str, bytes->len) : NULL;
    if (mini)
        add_table(mini, SHT_SYMTAB, starts, list, NULL);
}

bool elf_symbols_add_full(Elf *elf, SymbolList *list, GError **error) {
    return add_table(elf, SHT_SYMTAB, NULL, list, error);
}

bool elf_symbols_add(Elf *elf, const GArray *starts, SymbolList *list, GError **error) {
    if (!add_table(elf, SHT_SYMTAB, starts, list, error) ||
        !add_table(elf, SHT_DYNSYM, starts, list, error))
        return false;
    add_mini_debug(elf, starts, list);
    if (elf_symbols_coverage(elf) != SYMBOLS_FULL)
        go_symbols_add(elf, list);
    return true;
}
