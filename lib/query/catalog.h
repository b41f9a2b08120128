/* The images that a query met, one for each id across all parts and stores. */
#pragma once

#include "lib/query/filter.h"
#include "lib/query/tally.h"
#include "lib/store/manifest.h"
#include "lib/symbols/names.h"

typedef struct {
    ImageId id;
    ImageKind kind;
    const char *path; /* the one to show: the first that was asked for, else the first; or NULL */
    GPtrArray *paths; /* char *, in the order first seen */
    uint64_t samples; /* selected */
    uint64_t unnamed; /* of those, the ones that should have a symbol and do not */
    SymbolIndex *layout; /* with stacks: its segments and build ID, but no symbols; or NULL */
    uint32_t number;     /* in the catalog */
    bool in_stacks;      /* of the selected samples */

    /* Private to lib/query. */
    GPtrArray *sites; /* Site * */
    GHashTable *path_set;
    GPtrArray *stores; /* const char *: the stores that have it */
    enum {
        IMAGE_UNDECIDED,
        IMAGE_SELECTED,
        IMAGE_REJECTED
    } verdict;
    Tally tally;
} Image;

typedef struct {
    GPtrArray *images; /* Image *, in the order first seen */
    GHashTable *by_id;
} Catalog;

void catalog_init(Catalog *catalog);
void catalog_clear(Catalog *catalog);
/* `store` must outlive the catalog. */
Image *catalog_add(Catalog *catalog, const ImageEntry *entry, const char *store);
/* Makes image_is_selected() ask the filters again. */
void catalog_forget_verdicts(Catalog *catalog);

/* By any of its paths. `filters` is indexed by Selector. */
bool image_is_selected(Image *image, Filter *const *filters);

/* With the best index among its stores. NULL with no error for a kind that has no symbols. */
ImageNames *image_open_names(const Image *image, const NameOptions *options, GError **error);
SymbolCoverage image_saved_symbols(const Image *image);
int image_open_binary(const Image *image); /* the kept copy, or -1 */
