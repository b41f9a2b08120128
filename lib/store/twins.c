/* Which id a file has in a store. Twins have one build ID and the same code, and so one plain id. A
 * stripped copy shares it; a build with other names or lines is set apart. */
#include "lib/store/images.h"

#include "lib/base/files.h"
#include "lib/store/marks.h"
#include "lib/symbols/elf_image.h"

/* An index of format 1 has none, but the binary that was kept with it does. */
static Digests known_digests(int store_fd, const ImageId *id, const SymbolIndex *saved) {
    auto_fd int fd = digests_are_empty(&saved->digests) ? store_binary_open(store_fd, id) : -1;
    g_autoptr(ElfImage) kept = fd >= 0 ? elf_image_open(fd, NULL) : NULL;
    return kept ? *elf_image_digests(kept) : saved->digests;
}

/* Once two builds have had the id, a stripped copy may be of either. */
static bool digests_agree(const Digests *known, const Digests *own, bool is_shared) {
    if (is_shared)
        return memcmp(known, own, sizeof *own) == 0;
    bool in_other_form = (known->of[DIGEST_DWARF] && own->of[DIGEST_PACKED_DWARF]) ||
                         (known->of[DIGEST_PACKED_DWARF] && own->of[DIGEST_DWARF]);
    return !in_other_form && !digests_conflict(known, own);
}

static bool agrees(int store_fd, const ImageId *id, const SymbolIndex *saved, ElfImage *image) {
    Digests known = known_digests(store_fd, id, saved);
    SymbolCoverage coverage = elf_image_coverage(image);
    if (!digests_agree(&known, elf_image_digests(image), saved->shares_build_id) ||
        (saved->shares_build_id && coverage != saved->coverage))
        return false;
    if (coverage != SYMBOLS_FULL || saved->coverage != SYMBOLS_FULL)
        return true;
    g_autoptr(SymbolIndex) agreeing = elf_image_improve_index(image, saved, NULL);
    return agreeing != NULL;
}

/* Gives the file's plain id, if that is its own, and otherwise the one that sets it apart. */
static bool identify(int store_fd, ElfImage *image, bool had_plain_id, ImageId *id,
                     GError **error) {
    if (!elf_image_identify(image, id, error))
        return false;
    if (!elf_image_build_id(image))
        return true;
    ImageId apart = *id;
    if (!elf_image_set_apart(image, &apart, error))
        return false;
    bool has_names = elf_image_coverage(image) == SYMBOLS_FULL;
    g_autoptr(SymbolIndex) saved =
        has_names ? store_index_load(store_fd, id, NULL) : store_index_header(store_fd, id);
    if (saved && !agrees(store_fd, id, saved, image)) {
        g_autoptr(SymbolIndex) whole =
            saved->shares_build_id ? NULL : store_index_load(store_fd, id, NULL);
        if (whole) {
            whole->digests = known_digests(store_fd, id, whole);
            whole->shares_build_id = true;
            store_index_save(store_fd, id, whole, NULL);
        }
        *id = apart;
        return true;
    }
    bool is_proven = (saved && saved->coverage == SYMBOLS_FULL) ||
                     (had_plain_id && !mark_is_claimed(store_fd, id));
    if (has_names ? !mark_claim(store_fd, id, &apart, is_proven)
                  : !mark_claim_stripped(store_fd, id, &apart, saved || had_plain_id))
        *id = apart;
    return true;
}

bool store_image_identify(int store_fd, ElfImage *image, ImageId *id, GError **error) {
    return identify(store_fd, image, false, id, error);
}

bool store_image_reclaim(int store_fd, ElfImage *image, const ImageId *id) {
    ImageId own;
    bool has_id;
    if (!elf_image_has_id(image, id, &has_id, NULL) || !has_id ||
        !elf_image_identify(image, &own, NULL))
        return false;
    return !image_id_equal(&own, id) ||
           (identify(store_fd, image, true, &own, NULL) && image_id_equal(&own, id));
}
