/* The places in an epoch's images that its selected samples and their callers are at, each with its
 * names as JSON. Add all of them, and then name them; one image's symbols are open at a time. */
#pragma once

#include "lib/select/catalog.h"

typedef struct {
    const char *symbol; /* a string; empty if unknown */
    const char *frames; /* strings with commas between: the function, then those inlined in it */
} SiteNames;

typedef struct Sites Sites;

Sites *sites_new(void);
void sites_free(Sites *sites);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sites, sites_free)

/* The site's number, from 1; a new one only for a new place. `image` is a manifest's index. */
uint32_t sites_add(Sites *sites, uint32_t image, uint64_t offset);
uint64_t sites_offset(const Sites *sites, uint32_t number);

/* `images` has one for each of the manifest's. Warns of those whose symbols cannot be read. */
void sites_name(Sites *sites, Image *const *images, const NameOptions *options);
const SiteNames *sites_names(const Sites *sites, uint32_t number);
