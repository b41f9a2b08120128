#include "lib/base/hash.h"

#include <sys/random.h>
#include <xxhash.h>

uint64_t hash_seeds[2] = {UINT64_C(0x9e3779b97f4a7c15), UINT64_C(0xd6e8feb86659fd93)};

/* Early in a boot there may be no randomness yet, and none is worth waiting for. */
__attribute__((constructor)) static void choose_seeds(void) {
    if (getrandom(hash_seeds, sizeof hash_seeds, GRND_NONBLOCK) < 0)
        hash_seeds[0] ^= (uintptr_t)hash_seeds;
}

guint hash_bytes(const void *bytes, size_t size) {
    return (guint)XXH3_64bits_withSeed(bytes, size, hash_seeds[0]);
}

guint hash_text(gconstpointer text) {
    return hash_bytes(text, strlen(text));
}

guint hash_uint64(gconstpointer number) {
    return hash_bytes(number, sizeof(uint64_t));
}

guint hash_id(gconstpointer id) {
    return hash_bytes(id, 16);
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
