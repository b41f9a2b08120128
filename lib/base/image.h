/* An image is a piece of code by its content, wherever it was mapped from. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint8_t bytes[16];
} ImageId;

/* The values are stored. */
typedef enum {
    IMAGE_FILE = 0,   /* offsets are file offsets */
    IMAGE_KERNEL = 1, /* offsets from _text */
    IMAGE_MODULE = 2, /* a kernel module, or the BPF programs; offsets from its base */
    IMAGE_VDSO = 3,
    IMAGE_JIT = 4,        /* a process's generated code; offsets into its index */
    IMAGE_UNVERIFIED = 5, /* a file whose content could not be read: a path and file offsets */
    IMAGE_LABEL = 6,      /* only a path: "[anonymous]", "[overflow]", "[kernel] (restricted)" */
    IMAGE_UNKNOWN = 7,    /* no mapping held the address; has no path */
} ImageKind;

#define LABEL_ANONYMOUS "[anonymous]"
#define LABEL_OVERFLOW "[overflow]" /* what went past a cap */

/* Whether the id stands for content, and the store has a symbol index under it. */
static inline bool image_kind_has_index(ImageKind kind) {
    return kind <= IMAGE_JIT;
}

typedef struct {
    char text[33];
} ImageIdText;

ImageIdText image_id_text(const ImageId *id);
bool image_id_parse(const char *text, ImageId *id);
/* For images that are not ELF files: the hash of `data`, apart from that of any other kind. */
ImageId image_id_derive(ImageKind kind, const void *data, size_t size);

guint image_id_hash(gconstpointer id);
gboolean image_id_equal(gconstpointer a, gconstpointer b);
