#include "lib/lines/line_set.h"

#include "lib/base/hash.h"

struct LineSet {
    GHashTable *entries; /* a set of AddressLines, by address */
    GHashTable *strings;
    bool has_disputes;
};

LineSet *line_set_new(void) {
    LineSet *set = g_new0(LineSet, 1);
    set->entries = g_hash_table_new_full(hash_uint64, g_int64_equal, g_free, NULL);
    set->strings = text_set_new();
    return set;
}

void line_set_free(LineSet *set) {
    if (!set)
        return;
    g_hash_table_unref(set->entries);
    g_hash_table_unref(set->strings);
    g_free(set);
}

const char *line_set_intern(LineSet *set, const char *text) {
    return text_set_intern(set->strings, text);
}

/* A host that lacked a dwz or split file has the line, and not the functions. */
static bool agree(const AddressLines *entry, const SourceLine *frames, size_t n) {
    bool compares_functions = entry->frames[0].function && frames[0].function;
    if (compares_functions && n != entry->n_frames)
        return false;
    for (size_t i = 0; i < (compares_functions ? n : 1); i++)
        if (entry->frames[i].file != frames[i].file || entry->frames[i].line != frames[i].line ||
            (compares_functions && entry->frames[i].function != frames[i].function))
            return false;
    return true;
}

void line_set_add(LineSet *set, uint64_t address, const SourceLine *frames, size_t n) {
    AddressLines *entry = g_hash_table_lookup(set->entries, &address);
    if (entry && entry->n_frames && !agree(entry, frames, n)) {
        entry->n_frames = 0;
        set->has_disputes = true;
    }
    if (entry && (!entry->n_frames || entry->frames[0].function || !frames[0].function))
        return;
    entry = g_malloc(sizeof *entry + n * sizeof *frames);
    entry->address = address;
    entry->n_frames = (uint32_t)n;
    memcpy(entry->frames, frames, n * sizeof *frames);
    g_hash_table_add(set->entries, entry);
}

void line_set_learn(LineSet *set, ImageNames *names, uint64_t address) {
    if (line_set_find(set, address))
        return;
    SourceLine frames[LINE_MAX_FRAMES];
    size_t n = image_names_inlined(names, address, frames, LINE_MAX_FRAMES);
    if (n == 0) {
        frames[0] = image_names_line(names, address);
        n = frames[0].file != NULL;
    }
    for (size_t i = 0; i < n; i++) {
        frames[i].file = line_set_intern(set, frames[i].file);
        frames[i].function = line_set_intern(set, frames[i].function);
    }
    if (n > 0)
        line_set_add(set, address, frames, n);
}

const AddressLines *line_set_find(const LineSet *set, uint64_t address) {
    return g_hash_table_lookup(set->entries, &address);
}

bool line_set_has_disputes(const LineSet *set) {
    return set->has_disputes;
}

static int compare_entries(const void *left, const void *right) {
    const AddressLines *a = *(AddressLines *const *)left, *b = *(AddressLines *const *)right;
    return (a->address > b->address) - (a->address < b->address);
}

GPtrArray *line_set_entries(const LineSet *set) {
    GPtrArray *entries = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, set->entries);
    for (void *entry; g_hash_table_iter_next(&iterator, &entry, NULL);)
        if (((AddressLines *)entry)->n_frames)
            g_ptr_array_add(entries, entry);
    g_ptr_array_sort(entries, compare_entries);
    return entries;
}
