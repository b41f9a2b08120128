/* Encodes rows as one layer of a thinned file. Private to lib/retention. */
#pragma once

#include "lib/format/stack_tree.h"
#include "lib/retention/draw.h"

typedef struct {
    const Manifest *buckets; /* those of their samples that no row has count as lost */
    const Manifest *tables;  /* the tasks and images that rows and frames refer to */
    const StackTree *stacks; /* NULL for a layer of totals */
    bool is_thinnest;
} LayerSource;

typedef struct {
    GString *bytes;
    size_t summary_at;
} EncodedLayer;

/* Sorts `rows`, an array of CountRow, and sums those of one place. The layer has only the tasks,
 * images and frames that they use. */
EncodedLayer layer_encode(const LayerSource *source, GArray *rows);
void encoded_layer_clear(EncodedLayer *layer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(EncodedLayer, encoded_layer_clear)
