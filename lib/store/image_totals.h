/* The images that a store's history and its saved ranges refer to. Reads every manifest. */
#pragma once

#include "lib/store/reader.h"

typedef struct {
    ImageId id;
    ImageKind kind;
    uint64_t samples;
    bool is_saved; /* a saved range refers to it */
} ImageTotal;

/* From ImageId to ImageTotal. Damaged parts are left out. */
GHashTable *image_totals_read(const Store *store, GError **error);
