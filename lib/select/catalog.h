/* The images that a query met, one for each id across all parts and stores. */
#pragma once

#include "lib/base/user_files.h"
#include "lib/format/runtime_function.h"
#include "lib/lines/names.h"
#include "lib/select/filter.h"
#include "lib/store/archive.h"

/* A store or an archive. */
typedef struct {
    char *path;
    Archive *archive;   /* NULL for a store */
    GHashTable *images; /* a set of Image *: those that list it */
} ImageHolder;

typedef struct {
    ImageId id;
    ImageKind kind;
    Language language; /* native, but for the label that holds a language's functions */
    const char *path;  /* the one to show: the first that was asked for, else the first; or NULL */
    GPtrArray *paths;  /* char *: those that belong to the selection; see shown_paths.h */
    UserSet users;     /* those of this machine who are known to have run it, in the selection */
    uint64_t samples;  /* selected */
    uint64_t unnamed;  /* of those, the ones that should have a symbol and do not */
    Span seen;         /* from its first selected sample to its last, as finely as that is stored */
    SymbolIndex *layout; /* with stacks: its segments and build ID, but no symbols; or NULL */
    uint32_t number;     /* in the catalog */
    bool in_stacks;      /* of the selected samples */

    /* Private to lib/select and lib/query. */
    bool kinds_differ;    /* among its sources, which only forgery can bring about */
    GPtrArray *all_paths; /* char *, in the order first seen; to select it and to find its files */
    GHashTable *path_set; /* a key for each of those; its value is NULL until it is shown */
    const char *asked_path; /* the first of them that --image matches */
    GPtrArray *holders;     /* ImageHolder *, each once */
    enum {
        IMAGE_UNDECIDED,
        IMAGE_SELECTED,
        IMAGE_REJECTED
    } verdict;
} Image;

typedef struct {
    GPtrArray *images; /* Image *, in the order first seen */
    GHashTable *by_id;
    GHashTable *holders; /* by path */
    uint64_t path_bytes; /* the memory of all paths */
    Image *languages[N_LANGUAGES];
} Catalog;

/* The image's place in an array that is numbered as the catalog. The array grows by NULLs. */
static inline void **image_slot(GPtrArray *array, const Image *image) {
    if (image->number >= array->len)
        g_ptr_array_set_size(array, (int)image->number + 1);
    return &array->pdata[image->number];
}

void catalog_init(Catalog *catalog);
void catalog_clear(Catalog *catalog);
/* Says that the store at its path is that archive. Does nothing for NULL. */
void catalog_note_archive(Catalog *catalog, Archive *archive);
Image *catalog_add(Catalog *catalog, const ImageEntry *entry, const char *store);
/* The label, such as "[python]", that stands as the image of that language's functions. */
Image *catalog_language_image(Catalog *catalog, Language language);
bool image_id_is_language(const ImageId *id); /* whether it is that of such an image */
/* Whether it is code that a process generated, whether named or not. */
bool image_is_generated(const Image *image);
/* Adds to `paths`. A file's stand-in gives way to a real path. `asked` may be NULL. */
void image_show_path(Image *image, const char *path, const Filter *asked);
/* Makes image_is_selected() ask the filters again. */
void catalog_forget_verdicts(Catalog *catalog);

/* By any of its paths. `filters` is indexed by Selector. */
bool image_is_selected(Image *image, Filter *const *filters);

typedef enum {
    NAMES_OF_SAMPLES,  /* and of their stacks */
    NAMES_OF_ALL_CODE, /* if only archives have the image, a file with the others is sought */
} NameUse;

/* With the best index among its stores, and all that its archives add. NULL with no error for a
 * kind that has no symbols. `warnings` may be NULL. The image must outlive the names. */
ImageNames *image_open_names_for(const Image *image, NameUse use, const NameOptions *options,
                                 GPtrArray *warnings, GError **error);
/* The same, of all its code. */
ImageNames *image_open_names(const Image *image, const NameOptions *options, GError **error);
SymbolCoverage image_saved_symbols(const Image *image);
/* The store whose index will name the image, whatever other sources and debug files are found
 * later. NULL if that is still open. */
const char *image_final_store(const Image *image);
int image_open_binary(const Image *image); /* a store's kept copy, or -1 */
bool image_has_binary(const Image *image); /* in a store or an archive */
/* Adds `text` after the image's path. Does nothing if `warnings` or `text` is NULL. */
void image_warn(GPtrArray *warnings, const Image *image, const char *text);
