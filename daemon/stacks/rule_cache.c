#include "daemon/stacks/rule_cache.h"

#include <xxhash.h>

#define GRANULE 256
#define FIRST_SLOTS 8192

/* A rule for part of one granule of one image. A granule may have several, in the same run. */
typedef struct {
    uint64_t key;
    uint32_t rule; /* from 1; 0 marks an empty slot */
    uint8_t first, last;
} Slot;

struct RuleCache {
    Slot *slots;
    size_t n_slots, n_used;
    GPtrArray *distinct; /* CfiRule *, each only as long as its steps */
    GHashTable *numbers;
};

static guint rule_hash(gconstpointer rule) {
    return (guint)XXH3_64bits(rule, cfi_rule_size(rule));
}

static gboolean rule_equal(gconstpointer a, gconstpointer b) {
    return cfi_rule_size(a) == cfi_rule_size(b) && memcmp(a, b, cfi_rule_size(a)) == 0;
}

RuleCache *rule_cache_new(void) {
    RuleCache *rules = g_new(RuleCache, 1);
    *rules = (RuleCache){g_new0(Slot, FIRST_SLOTS), FIRST_SLOTS, 0,
                         g_ptr_array_new_with_free_func(g_free),
                         g_hash_table_new(rule_hash, rule_equal)};
    return rules;
}

void rule_cache_free(RuleCache *rules) {
    if (!rules)
        return;
    g_free(rules->slots);
    g_hash_table_unref(rules->numbers);
    g_ptr_array_unref(rules->distinct);
    g_free(rules);
}

/* An id is a hash already, so 64 bits of it stand for the image. */
static uint64_t key_of(const ImageId *image, uint64_t offset) {
    uint64_t key;
    memcpy(&key, image->bytes, sizeof key);
    return key + offset / GRANULE * UINT64_C(0x9e3779b97f4a7c15);
}

/* The slot that has the offset, or else the empty one that ends the run. */
static Slot *probe(const RuleCache *rules, uint64_t key, unsigned within) {
    for (size_t i = key >> 32;; i++) {
        Slot *slot = &rules->slots[i & (rules->n_slots - 1)];
        if (slot->rule == 0 || (slot->key == key && slot->first <= within && within <= slot->last))
            return slot;
    }
}

const CfiRule *rule_cache_find(const RuleCache *rules, const ImageId *image, uint64_t offset) {
    const Slot *slot = probe(rules, key_of(image, offset), offset % GRANULE);
    return slot->rule ? rules->distinct->pdata[slot->rule - 1] : NULL;
}

void rule_cache_make_room(RuleCache *rules, size_t n) {
    size_t wanted = 2 * (rules->n_used + n);
    if (wanted > RULE_SLOTS_MAX || rules->distinct->len + n > DISTINCT_RULES_MAX) {
        memset(rules->slots, 0, rules->n_slots * sizeof(Slot));
        rules->n_used = 0;
        g_hash_table_remove_all(rules->numbers);
        g_ptr_array_set_size(rules->distinct, 0);
        wanted = 2 * n;
    }
    if (wanted <= rules->n_slots)
        return;
    Slot *old = rules->slots;
    size_t n_old = rules->n_slots;
    rules->n_slots = (size_t)1 << g_bit_storage(wanted - 1);
    rules->slots = g_new0(Slot, rules->n_slots);
    for (size_t i = 0; i < n_old; i++)
        if (old[i].rule)
            *probe(rules, old[i].key, GRANULE) = old[i];
    g_free(old);
}

static uint32_t number_of(RuleCache *rules, const CfiRule *rule) {
    uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(rules->numbers, rule));
    if (number)
        return number;
    CfiRule *own = g_memdup2(rule, cfi_rule_size(rule));
    g_ptr_array_add(rules->distinct, own);
    g_hash_table_insert(rules->numbers, own, GUINT_TO_POINTER(rules->distinct->len));
    return rules->distinct->len;
}

void rule_cache_add(RuleCache *rules, const ImageId *image, uint64_t offset, uint64_t end,
                    const CfiRule *rule) {
    uint64_t key = key_of(image, offset);
    unsigned first = offset % GRANULE;
    unsigned last = first + MIN(end - offset, GRANULE - first) - 1;
    if (probe(rules, key, first)->rule)
        return;
    /* If the same row was met further on, that slot only grows. */
    uint32_t number = number_of(rules, rule);
    Slot *slot = probe(rules, key, last);
    if (slot->rule == number) {
        slot->first = first;
        return;
    }
    *probe(rules, key, first) = (Slot){key, number, first, last};
    rules->n_used++;
}
