/* A function's definition as a walker sent it, checked so that each part lies inside it. */
#pragma once

#include <stddef.h>

#include "lib/interpreters/walk_records.h"

typedef struct {
    DefinitionHeader header;
    uint8_t bytes[];
} Definition;

typedef struct {
    const uint8_t *bytes; /* aligned to 8 */
    size_t size;
    uint8_t tag;
    bool is_cut;
} DefinitionBytes;

/* Copies a record, which need not be aligned, into one block for g_free(). NULL if it is unsound.
 */
Definition *definition_parse(const void *record, size_t size);
size_t definition_size(const Definition *definition);
/* Empty if there is no such part. */
DefinitionBytes definition_part(const Definition *definition, unsigned number);
