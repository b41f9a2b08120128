/* The bytes of an image by link-time address, from a file that is proven to be that image. */
#pragma once

#include <sys/stat.h>

#include "lib/base/units.h"
#include "lib/select/catalog.h"

typedef struct {
    uint16_t machine;         /* EM_X86_64 and so on */
    const SymbolIndex *index; /* that of the names */
    int64_t built_ns;         /* when the image was written, or later */

    /* Private. */
    int fd;
    GArray *segments; /* ImageSegment, data too */
} Code;

/* Borrows `names`, which may be NULL. The error follows the image's path and a colon. */
Code *code_open(const Image *image, ImageNames *names, GError **error);
void code_free(Code *code);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Code, code_free)

/* Returns how many of the bytes there are; a segment's end cuts them short. */
size_t code_read(const Code *code, uint64_t address, void *buffer, size_t size);

static inline int64_t modified_ns(const struct stat *status) {
    return status->st_mtim.tv_sec * (int64_t)NS_PER_SECOND + status->st_mtim.tv_nsec;
}
