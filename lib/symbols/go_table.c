#include "lib/symbols/go_table.h"

#include "lib/symbols/index.h"

#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1

/* In a function's record, which Go 1.20 made four bytes longer before the flags. */
#define NAME_AT 4
#define FRAME_SIZES_AT 16
#define FLAGS_AT 37
#define FLAG_TOP_FRAME 1
#define FLAG_WRITES_SP 2

/* One of n_functions + 1, the last of which only ends the one before. */
typedef struct {
    uint32_t start, record_at;
} Entry;

/* An external linker merges a relocated table with other data. */
bool go_table_find(Elf *elf, Section *section) {
    return section_named(elf, ".gopclntab", section) ||
           section_named(elf, ".data.rel.ro.gopclntab", section) ||
           (section_named(elf, ".go.buildinfo", section) &&
            section_named(elf, ".data.rel.ro", section));
}

/* The magic number also proves that the table has this machine's byte order. */
static bool read_header(GoTable *table) {
    GoHeader *header = memcpy(&table->header, table->bytes, sizeof *header);
    return (header->magic == MAGIC_GO_1_18 || header->magic == MAGIC_GO_1_20) &&
           header->pointer_size == 8 && header->padding[0] == 0 && header->padding[1] == 0 &&
           header->names_at < table->size && header->functions_at < table->size &&
           header->n_functions < (table->size - header->functions_at) / sizeof(Entry);
}

static Entry entry_at(const GoTable *table, uint64_t number) {
    Entry entry;
    memcpy(&entry, table->bytes + table->header.functions_at + number * sizeof entry, sizeof entry);
    return entry;
}

/* What the loader will put at that address, less the load bias; or 0. */
static uint64_t relocated_value(Elf *elf, uint64_t address) {
    Section section;
    Elf_Data *data =
        section_named(elf, ".rela.dyn", &section) || section_named(elf, ".rela", &section)
            ? section_read(&section, NULL)
            : NULL;
    GElf_Rela relocation;
    for (int i = 0; data && gelf_getrela(data, i, &relocation); i++)
        if (relocation.r_offset == address && GELF_R_SYM(relocation.r_info) == 0)
            return (uint64_t)relocation.r_addend;
    return 0;
}

static bool find_text(Elf *elf, GoTable *table, uint64_t table_address) {
    GoHeader *header = &table->header;
    Section text;
    if (!section_named(elf, ".text", &text))
        return false;
    if (header->text == 0 && text.header.sh_size - entry_at(table, header->n_functions).start < 16)
        header->text = text.header.sh_addr; /* all of it is Go */
    if (header->text == 0)
        header->text = relocated_value(elf, table_address + offsetof(GoHeader, text));
    return header->text - text.header.sh_addr < text.header.sh_size;
}

bool go_table_read(Elf *elf, GoTable *table) {
    Section section;
    const Elf_Data *data = go_table_find(elf, &section) ? section_read(&section, NULL) : NULL;
    for (size_t at = 0; data && at + sizeof(GoHeader) <= data->d_size; at += 8) {
        table->bytes = (const uint8_t *)data->d_buf + at;
        table->size = data->d_size - at;
        if (read_header(table))
            return find_text(elf, table, section.header.sh_addr + at);
    }
    return false;
}

static Input input_at(const GoTable *table, uint64_t start, uint64_t offset) {
    Input in = {table->bytes, table->bytes + table->size, false};
    take(&in, start);
    take(&in, offset);
    return in;
}

static uint64_t record_field(const GoTable *table, Entry entry, uint64_t at, size_t size) {
    Input in = input_at(table, table->header.functions_at, entry.record_at + at);
    return take_fixed(&in, size);
}

GoFunction go_table_function(const GoTable *table, uint64_t number) {
    const GoHeader *header = &table->header;
    Entry entry = entry_at(table, number);
    GoFunction function = {
        .name = "", .start = entry.start, .end = entry_at(table, number + 1).start};
    uint64_t flags_at = FLAGS_AT + (header->magic == MAGIC_GO_1_18 ? 0 : 4);
    if (header->functions_at + entry.record_at + flags_at >= table->size)
        return function;
    Input name = input_at(table, header->names_at, record_field(table, entry, NAME_AT, 4));
    if (memchr(name.at, 0, MIN((size_t)(name.end - name.at), SYMBOL_MAX_NAME)))
        function.name = (const char *)name.at;
    uint64_t sizes_at = record_field(table, entry, FRAME_SIZES_AT, 4);
    if (sizes_at != 0)
        function.frame_sizes = input_at(table, header->values_at, sizes_at);
    uint64_t flags = record_field(table, entry, flags_at, 1);
    function.is_outermost = flags & FLAG_TOP_FRAME;
    function.writes_sp = flags & FLAG_WRITES_SP;
    return function;
}
