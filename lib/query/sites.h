/* A site is an offset in an image that some stack has. Each is named once, as a run of frames: its
 * function, and then the functions that are inlined there. Add all sites, and then name them. */
#pragma once

#include "lib/query/named_stacks.h"

typedef struct {
    uint64_t offset;
    uint32_t number; /* from 1 */
    bool is_leaf;
    bool is_function; /* of a runtime */
    bool selected;    /* as a leaf; set while naming */
    uint32_t n_frames;
    uint32_t first_frame; /* private */
} Site;

typedef struct {
    GPtrArray *all;    /* Site *, by number - 1 */
    GPtrArray *frames; /* NamedFrame *, each once */

    /* Private. */
    StackTree *index;    /* frames with no caller, numbered as the sites */
    GPtrArray *by_image; /* an array of Site * or NULL, as the catalog numbers images */
    GHashTable *frame_set;
    GPtrArray *runs; /* NamedFrame *, site after site */
} Sites;

Sites *sites_new(void);
void sites_free(Sites *sites);

/* Makes a new site only for a new place. */
Site *sites_add(Sites *sites, const Image *image, uint64_t offset);
/* Site *, which the caller may sort; NULL if the image has none. */
GPtrArray *sites_of_image(const Sites *sites, const Image *image);

/* A site's frames must be added together, outermost first. */
void sites_add_frame(Sites *sites, Site *site, const Place *place, bool inlined,
                     uint32_t start_line);

static inline const NamedFrame *site_frame(const Sites *sites, const Site *site, uint32_t index) {
    return sites->runs->pdata[site->first_frame + index];
}

/* Whether `site` is generated code, and its caller the function that it is code of. A name from a
 * perf map would only repeat that of a JavaScript function, and is kept under any other. */
static inline bool site_is_code_of(const Sites *sites, const Site *site, const Site *caller) {
    const Place *place =
        caller->is_function && site->n_frames == 1 ? &site_frame(sites, site, 0)->place : NULL;
    if (!place || !image_is_generated(place->image))
        return false;
    const Function *function =
        caller->n_frames > 0 ? site_frame(sites, caller, 0)->place.function : NULL;
    return !place->function || !function ||
           (function->language == LANGUAGE_JAVASCRIPT && function->first_line > 0);
}
