#include "lib/symbols/index.h"

#include "lib/base/order.h"
#include "lib/base/radix_sort.h"

typedef struct {
    uint64_t address;
    uint32_t size; /* the most that it may have, unless `sized` */
    uint32_t name : 29, binding : 2, sized : 1;
} Entry;
G_STATIC_ASSERT(INDEX_MAX_NAME_BYTES < 1U << 29);
G_STATIC_ASSERT(sizeof(Entry) == sizeof(Symbol)); /* one array holds first these, then those */

struct SymbolList {
    GArray *entries;
    GString *names;
    bool overflowed;
};

SymbolIndex *symbol_index_new(void) {
    SymbolIndex *index = g_new0(SymbolIndex, 1);
    index->segments = g_array_new(FALSE, FALSE, sizeof(ImageSegment));
    index->symbols = g_array_new(FALSE, FALSE, sizeof(Symbol));
    index->unnamed = g_array_new(FALSE, FALSE, sizeof(Symbol));
    index->landmarks = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    index->names = g_string_new(NULL);
    return index;
}

SymbolIndex *symbol_index_new_like(const SymbolIndex *model) {
    SymbolIndex *index = symbol_index_new();
    index->machine = model->machine;
    index->build_id = model->build_id ? g_bytes_ref(model->build_id) : NULL;
    index->debuglink = g_strdup(model->debuglink);
    index->debuglink_crc = model->debuglink_crc;
    index->layout = model->layout;
    index->digests = model->digests;
    index->shares_build_id = model->shares_build_id;
    g_array_append_vals(index->segments, model->segments->data, model->segments->len);
    g_array_append_vals(index->landmarks, model->landmarks->data, model->landmarks->len);
    return index;
}

void symbol_index_free(SymbolIndex *index) {
    if (!index)
        return;
    g_bytes_unref(index->build_id);
    g_free(index->debuglink);
    g_array_unref(index->segments);
    g_array_unref(index->symbols);
    g_array_unref(index->unnamed);
    g_array_unref(index->landmarks);
    g_string_free(index->names, TRUE);
    g_free(index);
}

bool symbol_index_address(const SymbolIndex *index, uint64_t offset, uint64_t *address) {
    for (guint i = 0; i < index->segments->len; i++) {
        const ImageSegment *segment = &g_array_index(index->segments, ImageSegment, i);
        if (offset - segment->offset < segment->size) {
            *address = segment->address + (offset - segment->offset);
            return true;
        }
    }
    *address = offset;
    return index->segments->len == 0;
}

static const Symbol *find_in(const GArray *functions, uint64_t address) {
    const Symbol *symbols = (const Symbol *)functions->data;
    size_t n = COUNT_AT_MOST(symbols, functions->len, address, address);
    return n && address - symbols[n - 1].address < symbols[n - 1].size ? &symbols[n - 1] : NULL;
}

const Symbol *symbol_index_find(const SymbolIndex *index, uint64_t address) {
    return find_in(index->symbols, address);
}

const Symbol *symbol_index_find_unnamed(const SymbolIndex *index, uint64_t address) {
    return find_in(index->unnamed, address);
}

SymbolList *symbol_list_new(void) {
    SymbolList *list = g_new0(SymbolList, 1);
    list->entries = g_array_new(FALSE, FALSE, sizeof(Entry));
    list->names = g_string_new(NULL);
    return list;
}

void symbol_list_free(SymbolList *list) {
    if (!list)
        return;
    g_array_unref(list->entries);
    g_string_free(list->names, TRUE);
    g_free(list);
}

void symbol_list_expect(SymbolList *list, size_t n_symbols, size_t name_bytes) {
    guint n = list->entries->len;
    size_t length = list->names->len;
    g_array_set_size(list->entries, (guint)MIN(n + n_symbols, INDEX_MAX_SYMBOLS));
    g_array_set_size(list->entries, n);
    g_string_set_size(list->names, MIN(length + name_bytes, INDEX_MAX_NAME_BYTES));
    g_string_truncate(list->names, length);
}

void symbol_list_add(SymbolList *list, const char *name, uint64_t address, uint64_t size,
                     uint64_t limit, SymbolBinding binding) {
    if (list->overflowed || !*name || (size == 0 && limit <= address) || address + size < address)
        return;
    size_t length = strnlen(name, SYMBOL_MAX_NAME);
    if (list->entries->len == INDEX_MAX_SYMBOLS ||
        list->names->len + length >= INDEX_MAX_NAME_BYTES) {
        list->overflowed = true;
        return;
    }
    Entry entry = {.address = address,
                   .size = (uint32_t)MIN(size ? size : limit - address, UINT32_MAX),
                   .name = (uint32_t)list->names->len,
                   .binding = binding,
                   .sized = size > 0};
    g_array_append_val(list->entries, entry);
    char *copy = g_string_set_size(list->names, list->names->len + length + 1)->str + entry.name;
    memcpy(copy, name, length);
    copy[length] = '\0';
}

bool symbol_list_overflowed(const SymbolList *list) {
    return list->overflowed;
}

/* Go's own table shortens what .symtab spells out: "f[...]" for "f[int]", "f" for "f.abi0". */
static bool names_agree(const char *saved, const char *full) {
    for (; *saved && *saved == *full; saved++, full++)
        if (*saved == '[' && g_str_has_prefix(saved, "[...]"))
            return true;
    return *saved ? g_str_has_prefix(saved, "·") : !*full || g_str_equal(full, ".abi0");
}

bool symbol_list_confirms(const SymbolList *list, const SymbolIndex *index) {
    /* By name, since a function that holds another is in the index as two pieces. */
    g_autoptr(GHashTable) confirmed = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < list->entries->len; i++) {
        const Entry *entry = &g_array_index(list->entries, Entry, i);
        const Symbol *symbol = symbol_index_find(index, entry->address);
        if (symbol && symbol->address == entry->address &&
            names_agree(symbol_index_name(index, symbol), list->names->str + entry->name))
            g_hash_table_add(confirmed, index->names->str + symbol->name);
    }
    for (guint i = 0; i < index->symbols->len; i++) {
        const char *name = symbol_index_name(index, &g_array_index(index->symbols, Symbol, i));
        if (!g_hash_table_contains(confirmed, name) && !g_str_has_suffix(name, PLT_SUFFIX))
            return false;
    }
    return true;
}

/* The best first: `read` before `__read`, `free` before `cfree`. */
static int compare_aliases(const Entry *a, const Entry *b, const char *names) {
    if (a->sized != b->sized)
        return b->sized - a->sized;
    if (a->sized && a->size != b->size)
        return a->size > b->size ? -1 : 1;
    const char *a_name = names + a->name, *b_name = names + b->name;
    int order = (int)strspn(a_name, "_") - (int)strspn(b_name, "_");
    order = order ? order : b->binding - a->binding;
    order = order ? order : (int)strlen(a_name) - (int)strlen(b_name);
    return order ? order : strcmp(a_name, b_name);
}

static uint64_t address_of(const void *entry) {
    return ((const Entry *)entry)->address;
}

/* Keeps the best of each run of aliases, and drops labels. Returns how many of those that are left
 * begin inside another. */
static guint choose_entries(SymbolList *list) {
    Entry *entries = (void *)list->entries->data;
    guint n_kept = 0, n_nested = 0;
    uint64_t sized_end = 0;
    for (guint i = 0; i < list->entries->len;) {
        Entry best = entries[i++];
        for (; i < list->entries->len && entries[i].address == best.address; i++)
            if (compare_aliases(&entries[i], &best, list->names->str) < 0)
                best = entries[i];
        /* A label inside a function is no function, and the next symbol may have been left out. */
        if (!best.sized && (best.address < sized_end || list->overflowed))
            continue;
        n_nested += best.address < sized_end;
        if (best.sized)
            sized_end = MAX(sized_end, best.address + best.size);
        entries[n_kept++] = best;
    }
    g_array_set_size(list->entries, n_kept);
    return n_nested;
}

/* Cuts nested symbols into pieces that do not overlap; the inner one wins. */
typedef struct {
    GArray *pieces; /* Symbol; as long as it will need to be */
    guint n_pieces;
    Entry *open; /* those that have begun, the innermost last */
    guint n_open;
    uint64_t at; /* all below is done */
} Sweep;

static void sweep_to(Sweep *sweep, uint64_t address) {
    while (sweep->n_open > 0 && sweep->at < address) {
        const Entry *inner = &sweep->open[sweep->n_open - 1];
        uint64_t end = inner->address + inner->size, stop = MIN(end, address);
        if (stop > sweep->at) {
            Symbol piece = {sweep->at, (uint32_t)(stop - sweep->at), inner->name};
            memcpy(&g_array_index(sweep->pieces, Symbol, sweep->n_pieces++), &piece, sizeof piece);
            sweep->at = stop;
        }
        if (end <= address || !inner->sized)
            sweep->n_open--;
    }
    sweep->at = address;
}

void symbol_index_fill(SymbolIndex *index, SymbolList *list) {
    radix_sort(list->entries->data, list->entries->len, sizeof(Entry), address_of);
    guint n_nested = choose_entries(list), n = list->entries->len;
    /* Each nested symbol adds at most one piece. With a gap of that size before the entries, the
     * pieces overwrite only entries that have been read. */
    GArray *array = g_array_set_size(list->entries, n + n_nested);
    if (n_nested > 0)
        memmove(&g_array_index(array, Entry, n_nested), array->data, n * sizeof(Entry));
    g_autofree Entry *open = g_new(Entry, n); /* seldom more than the first page is touched */
    Sweep sweep = {.pieces = array, .open = open};
    for (guint i = n_nested; i < array->len; i++) {
        Entry entry = g_array_index(array, Entry, i);
        sweep_to(&sweep, entry.address);
        sweep.open[sweep.n_open++] = entry;
    }
    sweep_to(&sweep, UINT64_MAX);

    g_array_unref(index->symbols);
    g_string_free(index->names, TRUE);
    index->symbols = g_array_set_size(array, sweep.n_pieces);
    index->names = list->names;
    *list = (SymbolList){g_array_new(FALSE, FALSE, sizeof(Entry)), g_string_new(NULL), false};
}
