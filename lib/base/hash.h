/* Hashing for keys that a file chooses. The seed differs in each process, so that a file cannot be
 * made of keys that collide. So does the order of such a table: sort what is shown from one. */
#pragma once

#include <glib.h>

guint hash_text(gconstpointer text);
guint hash_uint64(gconstpointer number);
guint hash_id(gconstpointer id); /* of 16 bytes, as an image's or a run's */

/* Owns one copy of each text, so that equal texts are equal pointers. */
GHashTable *text_set_new(void);
const char *text_set_intern(GHashTable *set, const char *text); /* NULL for NULL */
