/* Numbers distinct keys from 1, in the order met. Keys are of one size and compared as bytes, so
 * they must have no padding. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct Numbering Numbering;

Numbering *numbering_new(size_t key_size);
void numbering_free(Numbering *numbering);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Numbering, numbering_free)

uint32_t numbering_add(Numbering *numbering, const void *key);
uint32_t numbering_size(const Numbering *numbering);
/* Lasts as long as the numbering. */
const void *numbering_key(const Numbering *numbering, uint32_t number);
