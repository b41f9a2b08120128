/* STORE/marks/: what is known of an image whether or not it has its files. A mark is an empty file
 * named IMAGE-ID.WORD, so it takes no block. Marks go when nothing refers to their image. */
#pragma once

#include <sys/types.h>

#include "lib/base/image.h"

#define MARK_DROPPED "dropped" /* its index was evicted, or did not fit */
#define MARK_DUE "due"         /* it was dropped and has had samples since; it may evict once */
#define MARK_LOST "lost"       /* someone removed its index */

bool mark_exists(int store_fd, const ImageId *id, const char *word);
bool mark_set(int store_fd, const ImageId *id, const char *word);   /* false with errno set */
bool mark_clear(int store_fd, const ImageId *id, const char *word); /* whether it was set */
/* The word of a file's name, or NULL if it is no mark. */
const char *mark_parse(const char *name, ImageId *id);

/* The image's index and unwind data count toward that user's share. Root has those of no user. */
void mark_user(int store_fd, const ImageId *id, uid_t user);
bool mark_parse_user(const char *word, uid_t *user);

/* Twins are files with the same code but different function names, so they compute the same id.
 * Once that id has samples, no other twin may take it, even while it has no index. So the first
 * twin is marked as its owner, by `names`, which is a hash of its symbol table.
 *
 * Returns whether the id is the caller's. `is_proven` says that this is known in another way. */
bool mark_claim(int store_fd, const ImageId *id, const ImageId *names, bool is_proven);
/* The same for a stripped copy, of which any number may share an id. It has no claim to one whose
 * index has gone, unless it had that id before. */
bool mark_claim_stripped(int store_fd, const ImageId *id, const ImageId *names, bool is_proven);
bool mark_is_claimed(int store_fd, const ImageId *id);
