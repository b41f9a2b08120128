/* Tells whether an offset lies in a selected symbol, for readers that select counts before they
 * name them. The first question about an image opens its names and judges all its symbols. */
#pragma once

#include "lib/select/catalog.h"

/* `name` and `bounds` are NULL where they are unknown. */
FunctionFacts image_function_facts(const Image *image, const char *name, const Symbol *bounds);

typedef struct SymbolVerdicts SymbolVerdicts;

/* Borrows both. The filter must have met the sampled names already. NULL for a NULL filter. */
SymbolVerdicts *symbol_verdicts_new(const Filter *filter, const NameOptions *options);
void symbol_verdicts_free(SymbolVerdicts *verdicts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SymbolVerdicts, symbol_verdicts_free)

bool symbol_verdicts_keep(SymbolVerdicts *verdicts, const Image *image, uint64_t offset);
