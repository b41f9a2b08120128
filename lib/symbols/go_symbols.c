#include "lib/symbols/go_symbols.h"

#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1

/* The start of runtime.pcHeader. The last five count from the header. */
typedef struct {
    uint32_t magic;
    uint8_t padding[2], instruction_size, pointer_size;
    uint64_t n_functions, n_files, text;
    uint64_t names_at, units_at, files_at, values_at, functions_at;
} Header;

/* One of n_functions + 1, the last of which only ends the one before. A record is a function's
 * start again, then the offset of its name. */
typedef struct {
    uint32_t start, record_at;
} Function;

bool go_table_find(Elf *elf, Section *section) {
    return section_named(elf, ".gopclntab", section) ||
           section_named(elf, ".data.rel.ro.gopclntab", section);
}

/* The magic number also proves that the table has this machine's byte order. */
static bool read_header(const Elf_Data *table, Header *header) {
    if (!table || table->d_size < sizeof *header)
        return false;
    memcpy(header, table->d_buf, sizeof *header);
    return (header->magic == MAGIC_GO_1_18 || header->magic == MAGIC_GO_1_20) &&
           header->pointer_size == 8 && header->names_at < table->d_size &&
           header->functions_at < table->d_size &&
           header->n_functions < (table->d_size - header->functions_at) / sizeof(Function);
}

static Function function_at(const Elf_Data *table, const Header *header, uint64_t number) {
    Function function;
    memcpy(&function, (char *)table->d_buf + header->functions_at + number * sizeof function,
           sizeof function);
    return function;
}

static const char *function_name(const Elf_Data *table, const Header *header, Function function) {
    const char *bytes = table->d_buf;
    uint32_t record[2];
    uint64_t at = header->functions_at + function.record_at;
    if (at + sizeof record > table->d_size)
        return "";
    memcpy(record, bytes + at, sizeof record);
    at = header->names_at + record[1];
    return at < table->d_size && memchr(bytes + at, 0, MIN(table->d_size - at, SYMBOL_MAX_NAME))
               ? bytes + at
               : "";
}

void go_symbols_add(Elf *elf, SymbolList *list) {
    Section section, text;
    Elf_Data *table = go_table_find(elf, &section) ? section_read(&section, NULL) : NULL;
    Header header;
    if (!read_header(table, &header) || !section_named(elf, ".text", &text))
        return;
    /* Where the start is left for the loader to fill in, it is known only if .text is all Go. */
    uint64_t size = function_at(table, &header, header.n_functions).start;
    if (header.text == 0 && text.header.sh_size - size < 16)
        header.text = text.header.sh_addr;
    if (header.text - text.header.sh_addr >= text.header.sh_size)
        return;
    for (uint64_t i = 0; i < header.n_functions && !symbol_list_overflowed(list); i++) {
        Function function = function_at(table, &header, i);
        symbol_list_add(list, function_name(table, &header, function), header.text + function.start,
                        0, header.text + function_at(table, &header, i + 1).start, BINDING_LOCAL);
    }
}
