#include "daemon/runtimes/node_places.h"

#include "daemon/slice/slice_function.h"
#include "lib/base/order.h"
#include "lib/v8/v8_protocol.h"

#define ANONYMOUS "(anonymous)"

typedef struct {
    char *file;
    int64_t first_line;
    uint32_t n_lines; /* 0 if they are unknown */
    uint32_t starts[];
} Script;

typedef struct {
    SliceFunction *function;
    uint32_t caller, call_line;
} Site;

typedef struct {
    uint32_t offset, site, line;
} Range;

struct NodePlaces {
    Range *ranges;
    uint32_t n_ranges, n_sites;
    Site sites[];
};

static void script_free(void *data) {
    Script *script = data;
    g_free(script->file);
    g_free(script);
}

GHashTable *node_scripts_new(void) {
    return g_hash_table_new_full(NULL, NULL, NULL, script_free);
}

static char *text_of(Cursor span) {
    return g_strndup((const char *)span.at, cursor_left(&span));
}

size_t node_scripts_add(GHashTable *scripts, Cursor in, size_t room) {
    size_t bytes = 0;
    while (cursor_left(&in) > 0 && bytes <= room) {
        uint32_t id = cursor_below(&in, INT32_MAX);
        Cursor file = cursor_span(&in);
        int32_t first_line = (int32_t)cursor_signed(&in);
        size_t n_lines = cursor_below(&in, cursor_left(&in) + 1);
        size_t size = sizeof(Script) + n_lines * sizeof(uint32_t);
        Script *script = g_malloc(size);
        *script = (Script){text_of(file), first_line, n_lines};
        for (size_t i = 0; i < n_lines; i++)
            script->starts[i] = i > 0 ? script->starts[i - 1] + cursor_varint(&in) : 0;
        if (in.failed || g_hash_table_contains(scripts, GUINT_TO_POINTER(id))) {
            script_free(script);
            continue;
        }
        g_hash_table_insert(scripts, GUINT_TO_POINTER(id), script);
        bytes += size + cursor_left(&file) + 64;
    }
    return bytes;
}

static uint32_t line_of(const Script *script, uint64_t after_position) {
    if (!script || script->n_lines == 0 || after_position == 0)
        return 0;
    uint32_t low = 0;
    for (uint32_t high = script->n_lines; high - low > 1;) {
        uint32_t middle = low + (high - low) / 2;
        *(script->starts[middle] < after_position ? &low : &high) = middle;
    }
    return MAX(script->first_line + low, 0);
}

static void read_sites(NodePlaces *places, Cursor *in, GHashTable *scripts,
                       const Script **script_of) {
    for (uint32_t i = 0; i < places->n_sites; i++) {
        g_autofree char *name = text_of(cursor_span(in));
        const Script *script = script_of[i] =
            g_hash_table_lookup(scripts, GUINT_TO_POINTER(cursor_varint(in)));
        uint32_t first_line = line_of(script, cursor_varint(in));
        Site *site = &places->sites[i];
        site->function =
            script ? slice_function_get(&(RuntimeFunction){
                         LANGUAGE_JAVASCRIPT, *name ? name : ANONYMOUS, script->file, first_line})
                   : slice_function_ref(slice_function_unnamed(LANGUAGE_JAVASCRIPT));
        site->caller = cursor_below(in, MAX(i, 1));
        site->call_line = line_of(script_of[site->caller], cursor_varint(in));
    }
}

/* Of ranges with one offset the last counts, and neighbours on one line become one. */
static void read_ranges(NodePlaces *places, Cursor *in, const Script **script_of) {
    size_t n = cursor_count(in);
    Range *ranges = g_new(Range, n), range = {0};
    uint32_t kept = 0;
    for (size_t i = 0; i < n && !in->failed; i++) {
        range.offset += cursor_below(in, NODE_OFFSET_UNKNOWN - range.offset);
        range.site = cursor_below(in, places->n_sites);
        range.line = line_of(script_of[range.site], cursor_varint(in));
        kept -= kept > 0 && ranges[kept - 1].offset == range.offset;
        if (kept == 0 || ranges[kept - 1].site != range.site || ranges[kept - 1].line != range.line)
            ranges[kept++] = range;
    }
    places->ranges = g_renew(Range, ranges, kept);
    places->n_ranges = kept;
}

NodePlaces *node_places_new(Cursor in, GHashTable *scripts, size_t *bytes) {
    uint32_t n_sites = cursor_count(&in);
    if (n_sites == 0 || n_sites > V8_SITES_MAX)
        return NULL;
    g_autofree const Script **script_of = g_new(const Script *, n_sites);
    size_t size = sizeof(NodePlaces) + n_sites * sizeof(Site);
    NodePlaces *places = g_malloc0(size);
    places->n_sites = n_sites;
    read_sites(places, &in, scripts, script_of);
    read_ranges(places, &in, script_of);
    if (in.failed || !script_of[0]) {
        node_places_free(places);
        return NULL;
    }
    *bytes += size + places->n_ranges * sizeof(Range);
    for (uint32_t i = 0; i < n_sites; i++)
        *bytes += slice_function_bytes(places->sites[i].function);
    return places;
}

void node_places_free(NodePlaces *places) {
    if (!places)
        return;
    for (uint32_t i = 0; i < places->n_sites; i++)
        slice_function_unref(places->sites[i].function);
    g_free(places->ranges);
    g_free(places);
}

void node_places_add_frames(const NodePlaces *places, uint32_t at_offset, Unwind *unwind) {
    size_t n_before = at_offset == NODE_OFFSET_UNKNOWN
                          ? 0
                          : COUNT_AT_MOST(places->ranges, places->n_ranges, offset, at_offset);
    Range at = n_before > 0 ? places->ranges[n_before - 1] : (Range){0};
    for (bool is_inlined = true; is_inlined;) {
        const Site *site = &places->sites[at.site];
        is_inlined = at.site != 0;
        unwind_add_frame(
            unwind, open_slice_function_frame(unwind->slice, site->function, at.line, is_inlined));
        at = (Range){.site = site->caller, .line = site->call_line};
    }
}
