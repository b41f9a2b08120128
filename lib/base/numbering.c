#include "lib/base/numbering.h"

#include "lib/base/hash.h"

typedef struct {
    const void *key; /* follows the entry, except in a probe */
    uint32_t size, number;
} Entry;

struct Numbering {
    uint32_t key_size;
    GHashTable *set;
    GPtrArray *entries;
};

static guint entry_hash(const void *data) {
    const Entry *entry = data;
    return hash_bytes(entry->key, entry->size);
}

static gboolean entry_equal(const void *a, const void *b) {
    const Entry *x = a, *y = b;
    return memcmp(x->key, y->key, x->size) == 0;
}

Numbering *numbering_new(size_t key_size) {
    Numbering *numbering = g_new(Numbering, 1);
    *numbering = (Numbering){(uint32_t)key_size, g_hash_table_new(entry_hash, entry_equal),
                             g_ptr_array_new_with_free_func(g_free)};
    return numbering;
}

void numbering_free(Numbering *numbering) {
    if (!numbering)
        return;
    g_hash_table_unref(numbering->set);
    g_ptr_array_unref(numbering->entries);
    g_free(numbering);
}

uint32_t numbering_add(Numbering *numbering, const void *key) {
    uint32_t size = numbering->key_size;
    Entry *entry = g_hash_table_lookup(numbering->set, &(Entry){key, size, 0});
    if (!entry) {
        entry = g_malloc(sizeof *entry + size);
        *entry = (Entry){memcpy(entry + 1, key, size), size, numbering->entries->len + 1};
        g_ptr_array_add(numbering->entries, entry);
        g_hash_table_add(numbering->set, entry);
    }
    return entry->number;
}

uint32_t numbering_size(const Numbering *numbering) {
    return numbering->entries->len;
}

const void *numbering_key(const Numbering *numbering, uint32_t number) {
    return ((const Entry *)numbering->entries->pdata[number - 1])->key;
}
