#include "lib/symbols/index.h"

typedef struct {
    uint64_t address;
    uint32_t size; /* the most that it may have, unless `sized` */
    uint32_t name : 29, binding : 2, sized : 1;
} Entry;
G_STATIC_ASSERT(INDEX_MAX_NAME_BYTES < 1U << 29);

struct SymbolList {
    GArray *entries;
    GString *names;
    bool overflowed;
};

SymbolIndex *symbol_index_new(void) {
    SymbolIndex *index = g_new0(SymbolIndex, 1);
    index->segments = g_array_new(FALSE, FALSE, sizeof(ImageSegment));
    index->symbols = g_array_new(FALSE, FALSE, sizeof(Symbol));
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

const Symbol *symbol_index_find(const SymbolIndex *index, uint64_t address) {
    guint low = 0, high = index->symbols->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        const Symbol *symbol = &g_array_index(index->symbols, Symbol, middle);
        if (address < symbol->address)
            high = middle;
        else if (address - symbol->address >= symbol->size)
            low = middle + 1;
        else
            return symbol;
    }
    return NULL;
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
    g_string_append_len(list->names, name, (gssize)length);
    g_string_append_c(list->names, '\0');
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

/* By address, and among aliases the best first: `read` before `__read`, `free` before `cfree`. */
static int compare_entries(const void *left, const void *right, void *names) {
    const Entry *a = left, *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    if (a->sized != b->sized)
        return b->sized - a->sized;
    if (a->sized && a->size != b->size)
        return a->size > b->size ? -1 : 1;
    const char *a_name = (char *)names + a->name, *b_name = (char *)names + b->name;
    int order = (int)strspn(a_name, "_") - (int)strspn(b_name, "_");
    order = order ? order : b->binding - a->binding;
    order = order ? order : (int)strlen(a_name) - (int)strlen(b_name);
    return order ? order : strcmp(a_name, b_name);
}

/* kallsyms comes in order of address, and then only each run of aliases needs sorting. */
static void sort_entries(SymbolList *list) {
    Entry *entries = (void *)list->entries->data;
    guint n = list->entries->len, rising = 1;
    while (rising < n && entries[rising - 1].address <= entries[rising].address)
        rising++;
    for (guint first = 0, end; first < n; first = end) {
        end = rising < n ? n : first + 1;
        while (end < n && entries[end].address == entries[first].address)
            end++;
        if (end - first > 1)
            g_qsort_with_data(entries + first, (int)(end - first), sizeof(Entry), compare_entries,
                              list->names->str);
    }
}

/* Cuts nested symbols into pieces that do not overlap; the inner one wins. */
typedef struct {
    GArray *symbols;
    GArray *open; /* Entry: those that have begun, the innermost last */
    uint64_t at;  /* all below is done */
} Sweep;

static void sweep_to(Sweep *sweep, uint64_t address) {
    while (sweep->open->len > 0 && sweep->at < address) {
        const Entry *inner = &g_array_index(sweep->open, Entry, sweep->open->len - 1);
        uint64_t end = inner->address + inner->size, stop = MIN(end, address);
        if (stop > sweep->at) {
            Symbol piece = {sweep->at, (uint32_t)(stop - sweep->at), inner->name};
            g_array_append_val(sweep->symbols, piece);
            sweep->at = stop;
        }
        if (end <= address || !inner->sized)
            g_array_set_size(sweep->open, sweep->open->len - 1);
    }
    sweep->at = address;
}

void symbol_index_fill(SymbolIndex *index, SymbolList *list) {
    sort_entries(list);
    g_array_unref(index->symbols);
    index->symbols = g_array_sized_new(FALSE, FALSE, sizeof(Symbol), list->entries->len);

    g_autoptr(GArray) open = g_array_new(FALSE, FALSE, sizeof(Entry));
    Sweep sweep = {.symbols = index->symbols, .open = open};
    uint64_t sized_end = 0;
    for (guint i = 0; i < list->entries->len; i++) {
        const Entry *entry = &g_array_index(list->entries, Entry, i);
        if (i > 0 && entry->address == entry[-1].address)
            continue;
        /* A label inside a function is no function, and the next symbol may have been left out. */
        if (!entry->sized && (entry->address < sized_end || list->overflowed))
            continue;
        sweep_to(&sweep, entry->address);
        g_array_append_val(open, *entry);
        if (entry->sized)
            sized_end = MAX(sized_end, entry->address + entry->size);
    }
    sweep_to(&sweep, UINT64_MAX);

    g_string_free(index->names, TRUE);
    index->names = list->names;
    list->names = g_string_new(NULL);
    g_array_set_size(list->entries, 0);
    list->overflowed = false;
}
