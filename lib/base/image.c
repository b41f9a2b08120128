#include "lib/base/image.h"

#include <xxhash.h>

ImageIdText image_id_text(const ImageId *id) {
    static const char digits[] = "0123456789abcdef";
    ImageIdText hex = {0};
    for (size_t i = 0; i < sizeof id->bytes; i++) {
        hex.text[2 * i] = digits[id->bytes[i] >> 4];
        hex.text[2 * i + 1] = digits[id->bytes[i] & 15];
    }
    return hex;
}

bool image_id_parse(const char *text, ImageId *id) {
    if (strlen(text) != 2 * sizeof id->bytes)
        return false;
    for (size_t i = 0; i < sizeof id->bytes; i++) {
        int high = g_ascii_xdigit_value(text[2 * i]), low = g_ascii_xdigit_value(text[2 * i + 1]);
        if (high < 0 || low < 0)
            return false;
        id->bytes[i] = (uint8_t)(high << 4 | low);
    }
    return true;
}

ImageId image_id_derive(ImageKind kind, const void *data, size_t size) {
    XXH128_canonical_t digest;
    XXH128_canonicalFromHash(&digest, XXH3_128bits_withSeed(data, size, kind));
    ImageId id;
    memcpy(id.bytes, digest.digest, sizeof id.bytes);
    return id;
}

guint image_id_hash(gconstpointer id) {
    guint hash;
    memcpy(&hash, id, sizeof hash);
    return hash;
}

gboolean image_id_equal(gconstpointer a, gconstpointer b) {
    return memcmp(a, b, sizeof(ImageId)) == 0;
}
