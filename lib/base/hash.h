/* Hashing for keys that come from untrusted files. The seed differs in each process, so that nobody
 * can prepare a file of keys that collide. The order of a table then differs too, so sort whatever
 * is shown from one. */
#pragma once

#include <glib.h>
#include <stdint.h>

extern uint64_t hash_seeds[2];

/* For the tables that are written out by hand. Take its upper bits. */
static inline uint64_t hash_pair(uint64_t a, uint64_t b) {
    unsigned __int128 product = (unsigned __int128)(a ^ hash_seeds[0]) * (b ^ hash_seeds[1]);
    return ((uint64_t)product ^ (uint64_t)(product >> 64)) * UINT64_C(0x9e3779b97f4a7c15);
}

guint hash_bytes(const void *bytes, size_t size);
guint hash_text(gconstpointer text);
guint hash_uint64(gconstpointer number);
guint hash_id(gconstpointer id); /* of 16 bytes, as an image's or a run's */

/* Owns one copy of each text, so that equal texts are equal pointers. */
GHashTable *text_set_new(void);
const char *text_set_intern(GHashTable *set, const char *text); /* NULL for NULL */
