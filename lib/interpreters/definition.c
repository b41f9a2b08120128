#include "lib/interpreters/definition.h"

#include <glib.h>

static size_t part_offset(const DefinitionHeader *header, unsigned number) {
    size_t offset = 0;
    for (unsigned i = 0; i < number; i++)
        offset += (header->parts[i].size + 7U) & ~7U;
    return offset;
}

Definition *definition_parse(const void *record, size_t size) {
    DefinitionHeader header;
    if (size < sizeof header)
        return NULL;
    memcpy(&header, record, sizeof header);
    if (header.n_parts > DEFINITION_PARTS_MAX)
        return NULL;
    size_t needed = sizeof header + part_offset(&header, header.n_parts);
    return needed <= size ? g_memdup2(record, needed) : NULL;
}

size_t definition_size(const Definition *definition) {
    return sizeof *definition + part_offset(&definition->header, definition->header.n_parts);
}

DefinitionBytes definition_part(const Definition *definition, unsigned number) {
    const DefinitionHeader *header = &definition->header;
    if (number >= header->n_parts)
        return (DefinitionBytes){.bytes = definition->bytes};
    const DefinitionPart *part = &header->parts[number];
    return (DefinitionBytes){definition->bytes + part_offset(header, number), part->size, part->tag,
                             part->is_cut};
}
