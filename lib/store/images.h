/* STORE/images/<id>/: an image's symbol index, and its binary where that is kept. Files appear by
 * rename, so several processes may save at once. Saving frees space as names_share.h says, and if
 * that is not enough, fails as image_quota.h says. */
#pragma once

#include <sys/types.h>

#include "lib/format/block.h"
#include "lib/symbols/index.h"

#define STORE_IMAGES_MAX 32768U
#define IMAGE_INDEX_FILE "index"
#define IMAGE_UNWIND_FILE "unwind"
#define IMAGE_BINARY_FILE "binary"
#define IMAGE_LEASE_NS (10 * NS_PER_MINUTE)

/* Keeps retention from collecting the image for IMAGE_LEASE_NS, as saving and offering do. False if
 * the store does not have it. */
bool store_image_touch(int store_fd, const ImageId *id);

SymbolIndex *store_index_header(int store_fd, const ImageId *id); /* no symbols; or NULL */
/* Reads the header of every index. */
bool store_build_id_has_other_image(int store_fd, GBytes *build_id, const ImageId *id);
/* Cheap: reads no symbols. False if there is no sound index. */
bool store_index_coverage(int store_fd, const ImageId *id, SymbolCoverage *coverage);
size_t store_index_count_symbols(int store_fd,
                                 const ImageId *id); /* as cheap; 0 if there is none */
SymbolIndex *store_index_load(int store_fd, const ImageId *id, GError **error);
/* Replaces any index that is there, but leaves one that a newer everprof has added to. */
bool store_index_save(int store_fd, const ImageId *id, const SymbolIndex *index, GError **error);

/* An index as blocks, wherever they lie. A reader's message follows the file's name. */
bool index_encode(const SymbolIndex *index, const ImageId *id, GString *out, GError **error);
SymbolIndex *index_read(Extent extent, const ImageId *id, bool with_symbols, GError **error);

/* Saves the index of an ELF file unless the store has one as good. An unstripped twin replaces an
 * index only if it agrees with it. `id` is from elf_image_identify(). */
typedef struct ElfImage ElfImage;
bool store_index_offer(int store_fd, const ImageId *id, ElfImage *image, GError **error);

/* The file's id in this store: the plain one, unless that is taken by a program with the same code
 * and other names or lines. */
bool store_image_identify(int store_fd, ElfImage *image, ImageId *id, GError **error);

/* For a file that is known to have been image `id`: whether that id is still its own. */
bool store_image_reclaim(int store_fd, ElfImage *image, const ImageId *id);

/* Copies the file for the user who ran it, and publishes the copy only if it has that id.
 * Clears `*fd` as soon as it has been read.
 * Where all copies together would pass `quota_bytes`, the oldest of users who have more than this
 * one would are removed; ERROR_NO_SPACE if that is not enough. */
bool store_binary_keep(int store_fd, const ImageId *id, int *fd, uid_t user, uint64_t quota_bytes,
                       GError **error);
/* Removes copies, those of the users who have most first, until all are within the quota. */
bool store_binaries_trim(int store_fd, uint64_t quota_bytes, GError **error);
int store_binary_open(int store_fd, const ImageId *id); /* -1 if none is kept */
/* The user whom a kept copy is charged to, and its size. False if none is kept. */
bool store_binary_charge(int store_fd, const ImageId *id, uid_t *user, uint64_t *bytes);

/* Opens a file in an image's folder. -1 with errno set. */
int store_image_file(int store_fd, const ImageId *id, const char *name);
