#include "lib/lines/dwarf_entries.h"

#include <dwarf.h>
#include <stddef.h>

#define MAX_ORIGINS 16

bool entry_number(Dwarf_Die *entry, unsigned name, Dwarf_Word *number) {
    Dwarf_Attribute attribute;
    return dwarf_formudata(dwarf_attr(entry, name, &attribute), number) == 0;
}

const char *entry_string(Dwarf_Die *entry, unsigned name) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(entry, name, &attribute));
}

/* Reads an offset without libdw's check of it against a section. */
static bool read_offset(Dwarf_Attribute attribute, uint8_t size, uint64_t *offset) {
    attribute.code = DW_AT_const_value;
    attribute.form = size == 8 ? DW_FORM_data8 : DW_FORM_data4;
    return dwarf_formudata(&attribute, offset) == 0;
}

/* libdw has not been given .debug_line. */
bool entry_line_table(Dwarf_Die *unit, uint64_t *table) {
    Dwarf_Attribute attribute;
    uint8_t size;
    if (!dwarf_attr(unit, DW_AT_stmt_list, &attribute) ||
        dwarf_cu_info(unit->cu, NULL, NULL, NULL, NULL, NULL, NULL, &size) != 0)
        return false;
    if (attribute.form != DW_FORM_sec_offset)
        size = attribute.form == DW_FORM_data8 ? 8 : 4;
    return read_offset(attribute, size, table);
}

/* libdw would take DWARF 5's references to the shared file for offsets in the referring one. */
static bool follow(Dwarf_Attribute *reference, Dwarf_Die *entry) {
    if (reference->form != DW_FORM_ref_sup4 && reference->form != DW_FORM_ref_sup8)
        return dwarf_formref_die(reference, entry) != NULL;
    Dwarf *shared = dwarf_getalt(dwarf_cu_getdwarf(reference->cu));
    uint64_t offset;
    return shared &&
           read_offset(*reference, reference->form == DW_FORM_ref_sup8 ? 8 : 4, &offset) &&
           dwarf_offdie(shared, offset, entry);
}

static Dwarf_Attribute *inherited(Dwarf_Die entry, unsigned name, Dwarf_Attribute *attribute) {
    for (int i = 0; i < MAX_ORIGINS; i++) {
        if (dwarf_attr(&entry, name, attribute))
            return attribute;
        if ((!dwarf_attr(&entry, DW_AT_abstract_origin, attribute) &&
             !dwarf_attr(&entry, DW_AT_specification, attribute)) ||
            !follow(attribute, &entry))
            break;
    }
    return NULL;
}

const char *entry_linker_name(Dwarf_Die *function) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(inherited(*function, DW_AT_linkage_name, &attribute)
                                ?: inherited(*function, DW_AT_MIPS_linkage_name, &attribute));
}

const char *entry_source_name(Dwarf_Die *function) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(inherited(*function, DW_AT_name, &attribute));
}

DwarfDeclaration entry_declaration(Dwarf_Die *function, uint64_t table) {
    DwarfDeclaration declared = {.table = DWARF_UNKNOWN};
    Dwarf_Attribute attribute;
    Dwarf_Word line;
    Dwarf_Die unit;
    if (dwarf_formudata(inherited(*function, DW_AT_decl_line, &attribute), &line) == 0)
        declared.line = (uint32_t)line;
    if (dwarf_formudata(inherited(*function, DW_AT_decl_file, &attribute), &declared.file) != 0)
        return declared;
    if (attribute.cu == function->cu ||
        (dwarf_cu_getdwarf(attribute.cu) == dwarf_cu_getdwarf(function->cu) &&
         dwarf_cu_info(attribute.cu, NULL, NULL, &unit, NULL, NULL, NULL, NULL) == 0 &&
         entry_line_table(&unit, &table)))
        declared.table = table;
    return declared;
}
