#include "lib/select/index_merge.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "lib/base/hash.h"
#include "lib/base/order.h"

#define STORE_VOTES (1U << 30)
#define REMEDY "`everprof check` cannot tell which is right, so leave out the one that you doubt"

/* A function that some sources have. */
typedef struct {
    uint64_t key; /* a hash of the address and the name; 0 for a free slot */
    uint64_t address;
    const char *name;
    const char *source; /* the first */
    uint32_t size, votes;
    bool has_lost;
} Candidate;

/* The indexes that agree on where the image's code lies. */
typedef struct {
    SymbolIndex *model;
    const char *source;
    uint32_t votes;
    int whole_coverage, partial_coverage; /* the best of whole indexes; the worst of the others */
    /* Open addressing: every symbol of every archive comes through here. */
    Candidate *slots;
    size_t n_slots, n_candidates;
    GHashTable *unnamed; /* a set of Symbol */
} Party;

struct IndexMerge {
    GPtrArray *parties;
    GStringChunk *names;
    uint64_t seed; /* random, so that no archive can choose the keys */
};

static Candidate *slot_of(const Party *party, uint64_t key) {
    for (size_t i = key >> 1;; i++) {
        Candidate *slot = &party->slots[i & (party->n_slots - 1)];
        if (slot->key == key || slot->key == 0)
            return slot;
    }
}

static void make_room(Party *party, size_t n_more) {
    Party old = *party;
    size_t n_wanted = (party->n_candidates + n_more) * 4 / 3;
    if (n_wanted < party->n_slots)
        return;
    party->n_slots = (size_t)1 << g_bit_storage(n_wanted + 1);
    party->slots = g_new0(Candidate, party->n_slots);
    for (size_t i = 0; i < old.n_slots; i++)
        if (old.slots[i].key)
            *slot_of(party, old.slots[i].key) = old.slots[i];
    g_free(old.slots);
}

static void party_free(void *data) {
    Party *party = data;
    symbol_index_free(party->model);
    g_hash_table_unref(party->unnamed);
    g_free(party->slots);
    g_free(party);
}

IndexMerge *index_merge_new(void) {
    IndexMerge *merge = g_new(IndexMerge, 1);
    *merge = (IndexMerge){g_ptr_array_new_with_free_func(party_free), g_string_chunk_new(4096),
                          (uint64_t)g_random_int() << 32 | g_random_int()};
    return merge;
}

void index_merge_free(IndexMerge *merge) {
    if (!merge)
        return;
    g_ptr_array_unref(merge->parties);
    g_string_chunk_free(merge->names);
    g_free(merge);
}

/* All of this goes into the image's id. */
static bool same_layout(const SymbolIndex *a, const SymbolIndex *b) {
    guint n = a->segments->len;
    return a->machine == b->machine && n == b->segments->len &&
           (!n || memcmp(a->segments->data, b->segments->data, n * sizeof(ImageSegment)) == 0) &&
           (a->build_id && b->build_id ? g_bytes_equal(a->build_id, b->build_id)
                                       : a->build_id == b->build_id);
}

static guint bounds_hash(const void *bounds) {
    return hash_bytes(bounds, sizeof(Symbol));
}

static gboolean bounds_equal(const void *a, const void *b) {
    return memcmp(a, b, sizeof(Symbol)) == 0;
}

static Party *party_of(IndexMerge *merge, const SymbolIndex *index, const char *source) {
    for (guint i = 0; i < merge->parties->len; i++)
        if (same_layout(((Party *)merge->parties->pdata[i])->model, index))
            return merge->parties->pdata[i];
    Party *party = g_new(Party, 1);
    *party = (Party){
        .model = symbol_index_new_like(index),
        .source = source,
        .unnamed = g_hash_table_new_full(bounds_hash, bounds_equal, g_free, NULL),
        .whole_coverage = -1,
        .partial_coverage = SYMBOLS_FULL + 1,
    };
    g_ptr_array_add(merge->parties, party);
    return party;
}

void index_merge_add(IndexMerge *merge, const SymbolIndex *index, IndexOrigin origin) {
    uint32_t votes = origin.is_store ? STORE_VOTES : 1;
    Party *party = party_of(merge, index, origin.source);
    party->votes += votes;
    if (origin.has_all_symbols)
        party->whole_coverage = MAX(party->whole_coverage, (int)index->coverage);
    else
        party->partial_coverage = MIN(party->partial_coverage, (int)index->coverage);
    digests_merge(&party->model->digests, &index->digests);
    party->model->shares_build_id |= index->shares_build_id;
    for (guint i = 0; i < index->unnamed->len; i++)
        g_hash_table_add(party->unnamed,
                         g_memdup2(&g_array_index(index->unnamed, Symbol, i), sizeof(Symbol)));
    make_room(party, index->symbols->len);
    for (guint i = 0; i < index->symbols->len; i++) {
        const Symbol *symbol = &g_array_index(index->symbols, Symbol, i);
        const char *name = symbol_index_name(index, symbol);
        if (symbol->size == 0) /* it names nothing, and could vote many times */
            continue;
        uint64_t seed = XXH3_64bits_withSeed(&symbol->address, sizeof symbol->address, merge->seed);
        uint64_t key = XXH3_64bits_withSeed(name, strlen(name), seed) | 1;
        Candidate *candidate = slot_of(party, key);
        if (!candidate->key) {
            *candidate = (Candidate){.key = key,
                                     .address = symbol->address,
                                     .name = g_string_chunk_insert(merge->names, name),
                                     .source = origin.source};
            party->n_candidates++;
        }
        candidate->size = MAX(candidate->size, symbol->size);
        candidate->votes += votes;
    }
}

static int compare_candidates(const void *left, const void *right) {
    const Candidate *a = *(Candidate *const *)left, *b = *(Candidate *const *)right;
    return a->address == b->address ? strcmp(a->name, b->name) : a->address < b->address ? -1 : 1;
}

static char *describe_clash(const Candidate *a, const Candidate *b) {
    return g_strdup_printf(
        "%s and %s disagree on its functions ('%.80s' or '%.80s' at 0x%" G_GINT64_MODIFIER
        "x); a store's name is shown, else that of the most archives, else none; " REMEDY,
        a->source, b->source, a->name, b->name, b->address);
}

/* No source's functions overlap, so at most one of each is compared with any other. */
static void elect_symbols(Party *party, MergedIndex *merged) {
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    for (size_t i = 0; i < party->n_slots; i++)
        if (party->slots[i].key)
            g_ptr_array_add(all, &party->slots[i]);
    g_ptr_array_sort(all, compare_candidates);

    SymbolIndex *index = merged->index;
    for (guint i = 0; i < all->len; i++) {
        Candidate *a = all->pdata[i];
        for (guint j = i + 1; j < all->len; j++) {
            Candidate *b = all->pdata[j];
            if (b->address - a->address >= a->size)
                break;
            a->has_lost |= a->votes <= b->votes;
            b->has_lost |= b->votes <= a->votes;
            merged->dispute = merged->dispute ?: describe_clash(a, b);
        }
        size_t length = strlen(a->name) + 1;
        if (a->has_lost || index->symbols->len == INDEX_MAX_SYMBOLS ||
            index->names->len + length > INDEX_MAX_NAME_BYTES)
            continue;
        g_array_append_vals(index->symbols, &(Symbol){a->address, a->size, index->names->len}, 1);
        g_string_append_len(index->names, a->name, (gssize)length);
    }
}

static int compare_bounds(const void *a, const void *b) {
    return ORDER(((const Symbol *)a)->address, ((const Symbol *)b)->address);
}

/* Bounds on which sources disagree are left out. */
static void merge_unnamed(const Party *party, GArray *merged) {
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(Symbol));
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, party->unnamed);
    for (void *bounds; g_hash_table_iter_next(&iter, &bounds, NULL);)
        g_array_append_vals(all, bounds, 1);
    g_array_sort(all, compare_bounds);
    uint64_t reach = 0;
    for (guint i = 0; i < all->len && merged->len < INDEX_MAX_SYMBOLS; i++) {
        const Symbol *bounds = &g_array_index(all, Symbol, i);
        uint64_t end = bounds->address + bounds->size;
        if (bounds->address >= reach && (i + 1 == all->len || bounds[1].address >= end))
            g_array_append_vals(merged, bounds, 1);
        reach = MAX(reach, end);
    }
}

static int compare_parties(const void *left, const void *right) {
    const Party *a = *(Party *const *)left, *b = *(Party *const *)right;
    return (a->votes < b->votes) - (a->votes > b->votes);
}

MergedIndex index_merge_finish(IndexMerge *merge) {
    MergedIndex merged = {0};
    if (merge->parties->len == 0)
        return merged;
    g_ptr_array_sort(merge->parties, compare_parties);
    Party *party = merge->parties->pdata[0];
    if (merge->parties->len > 1) {
        const Party *second = merge->parties->pdata[1];
        bool is_tie = party->votes == second->votes;
        merged.dispute = g_strdup_printf(
            "%s and %s disagree on where its code lies, so %s; " REMEDY, party->source,
            second->source, is_tie ? "it has no names" : "the first is believed");
        if (is_tie)
            return merged;
    }
    bool has_partial = party->partial_coverage <= SYMBOLS_FULL;
    merged.index = g_steal_pointer(&party->model);
    merged.index->coverage = MAX(party->whole_coverage, has_partial ? party->partial_coverage : 0);
    merged.has_all_symbols = party->whole_coverage == (int)merged.index->coverage;
    elect_symbols(party, &merged);
    merge_unnamed(party, merged.index->unnamed);
    return merged;
}
