#include "tools/push/sites.h"

#include "lib/base/text.h"
#include "lib/format/stack_tree.h"
#include "lib/query/named_stacks.h"
#include "tools/cli/cli.h"
#include "tools/formats/json.h"

struct Sites {
    StackTree *places; /* frames with no caller */
    SiteNames *names;
    GStringChunk *strings;
};

Sites *sites_new(void) {
    Sites *sites = g_new(Sites, 1);
    *sites = (Sites){.places = stack_tree_new(), .strings = g_string_chunk_new(64 * KIB)};
    return sites;
}

void sites_free(Sites *sites) {
    if (!sites)
        return;
    stack_tree_free(sites->places);
    g_string_chunk_free(sites->strings);
    g_free(sites->names);
    g_free(sites);
}

uint32_t sites_add(Sites *sites, uint32_t image, uint64_t offset) {
    return stack_tree_add(sites->places, &(Frame){offset, image, 0});
}

uint64_t sites_offset(const Sites *sites, uint32_t number) {
    return stack_tree_frame(sites->places, number)->offset;
}

const SiteNames *sites_names(const Sites *sites, uint32_t number) {
    return &sites->names[number];
}

/* One image being named. */
typedef struct {
    Sites *sites;
    const Image *image;
    ImageNames *names;  /* or NULL */
    GHashTable *quoted; /* a linker's name, by its pointer -> its JSON */
} Naming;

/* With no name, the image stands in for the function. */
static const char *quote(const Naming *naming, const char *name) {
    char *quoted = g_hash_table_lookup(naming->quoted, name);
    if (quoted)
        return quoted;
    g_autofree char *plain =
        name ? symbol_demangle(name) : place_name(&(Place){.image = naming->image});
    g_autofree char *printable = text_printable(plain);
    g_autoptr(json_object) string = json_object_new_string(printable);
    quoted = g_string_chunk_insert_const(naming->sites->strings, json_text(string));
    g_hash_table_insert(naming->quoted, (char *)name, quoted);
    return quoted;
}

/* The frames are those that `export --format folded` gives. */
static SiteNames name_site(const Naming *naming, uint64_t offset) {
    const SymbolIndex *index = naming->names ? image_names_index(naming->names) : NULL;
    uint64_t address;
    const Symbol *symbol = symbol_index_at_offset(index, offset, &address);
    if (!symbol)
        return (SiteNames){"\"\"", quote(naming, NULL)};

    const char *function = quote(naming, symbol_index_name(index, symbol));
    SourceLine lines[LINE_MAX_FRAMES];
    size_t n = image_names_expand_frame(naming->names, symbol, address, lines);
    if (n <= 1)
        return (SiteNames){function, function};
    g_autoptr(GString) frames = g_string_new(function);
    for (size_t i = n - 1; i-- > 0;)
        g_string_append(g_string_append_c(frames, ','), quote(naming, lines[i].function));
    return (SiteNames){function, g_string_chunk_insert_const(naming->sites->strings, frames->str)};
}

static int compare_places(const void *a, const void *b, void *places) {
    const Frame *x = stack_tree_frame(places, *(const uint32_t *)a);
    const Frame *y = stack_tree_frame(places, *(const uint32_t *)b);
    return ORDER(x->image, y->image) ?: ORDER(x->offset, y->offset);
}

void sites_name(Sites *sites, Image *const *images, const NameOptions *options) {
    uint32_t n = stack_tree_size(sites->places);
    sites->names = g_new0(SiteNames, (size_t)n + 1);
    g_autofree uint32_t *order = g_new(uint32_t, n);
    for (uint32_t i = 0; i < n; i++)
        order[i] = i + 1;
    g_qsort_with_data(order, (gint)n, sizeof *order, compare_places, sites->places);

    for (uint32_t i = 0; i < n;) {
        uint32_t index = stack_tree_frame(sites->places, order[i])->image;
        g_autoptr(GError) failure = NULL;
        g_autoptr(ImageNames) names = image_open_names(images[index], options, &failure);
        if (failure)
            cli_warning("%s is sent without names: %s", images[index]->path ?: UNKNOWN_NAME,
                        failure->message);
        g_autoptr(GHashTable) quoted = g_hash_table_new(NULL, NULL);
        Naming naming = {sites, images[index], names, quoted};
        for (; i < n && stack_tree_frame(sites->places, order[i])->image == index; i++)
            sites->names[order[i]] = name_site(&naming, sites_offset(sites, order[i]));
        if (names && image_names_fault(names))
            cli_warning("%s: %s", images[index]->path ?: UNKNOWN_NAME, image_names_fault(names));
    }
}
