#include "lib/base/hash.h"

#include <stdint.h>
#include <sys/random.h>
#include <xxhash.h>

static uint64_t seed;

/* Early in a boot there may be no randomness yet, and none is worth waiting for. */
__attribute__((constructor)) static void choose_seed(void) {
    if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) < 0)
        seed = (uintptr_t)&seed;
}

guint hash_text(gconstpointer text) {
    return (guint)XXH3_64bits_withSeed(text, strlen(text), seed);
}

guint hash_uint64(gconstpointer number) {
    return (guint)XXH3_64bits_withSeed(number, sizeof(uint64_t), seed);
}

guint hash_id(gconstpointer id) {
    return (guint)XXH3_64bits_withSeed(id, 16, seed);
}

GHashTable *text_set_new(void) {
    return g_hash_table_new_full(hash_text, g_str_equal, g_free, NULL);
}

const char *text_set_intern(GHashTable *set, const char *text) {
    char *own = text ? g_hash_table_lookup(set, text) : NULL;
    if (text && !own)
        g_hash_table_add(set, own = g_strdup(text));
    return own;
}
