/* Reads an ELF file that someone else may change or truncate at any moment: by pread, never by
 * mmap, and in memory that follows its symbol tables, not its size. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/image.h"
#include "lib/base/units.h"
#include "lib/symbols/index.h"

/* Past these, and past the caps of an index, a file is refused with ERROR_UNSUPPORTED. */
#define ELF_MAX_CODE_BYTES (2 * GIB)
#define ELF_MAX_TABLE_BYTES (256 * MIB) /* of one table of symbols, names or relocations */

typedef struct ElfImage ElfImage;

/* Borrows `fd`. Reads the headers only. ERROR_UNSUPPORTED if it is no ELF file. */
ElfImage *elf_image_open(int fd, GError **error);
void elf_image_free(ElfImage *image);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ElfImage, elf_image_free)

/* The build ID hashed with the executable segments, so that stripping does not change it. Without a
 * build ID, all that names and lines come from is hashed instead. */
bool elf_image_identify(ElfImage *image, ImageId *id, GError **error);
/* Linkers leave .symtab out of the build ID, and a build ID that is set by hand covers nothing. So
 * builds that differ only in names or lines share an id. This derives another id, for the build
 * that the store meets second. */
bool elf_image_set_apart(ElfImage *image, ImageId *id, GError **error);
/* Whether `id` is either of the two, or what store format 1 made of this file. */
bool elf_image_has_id(ElfImage *image, const ImageId *id, bool *has, GError **error);
const Digests *elf_image_digests(ElfImage *image);
/* Reads now all that its ids and its index need, and `with_code` its unwind data too. The
 * descriptor may then be closed, and the checksum can no longer be had. False if it cannot be
 * detached. */
bool elf_image_detach(ElfImage *image, bool with_code);
int elf_image_fd(const ElfImage *image); /* the copy's, once it is detached */
SymbolCoverage elf_image_coverage(const ElfImage *image);
bool elf_image_has_dwarf(const ElfImage *image);
SymbolIndex *elf_image_read_index(ElfImage *image, GError **error);
/* The index of a twin that has more symbols than `saved`. ERROR_CHANGED if they contradict it. */
SymbolIndex *elf_image_improve_index(ElfImage *image, const SymbolIndex *saved, GError **error);

/* As in SymbolIndex; the build ID is borrowed. */
GBytes *elf_image_build_id(const ElfImage *image);
uint64_t elf_image_layout(const ElfImage *image);
uint64_t elf_image_code_end(const ElfImage *image); /* as an offset in the file */
/* False for a separate debug file. */
bool elf_image_has_code(const ElfImage *image);
/* The checksum of the whole file that .gnu_debuglink states. */
bool elf_image_crc(ElfImage *image, uint32_t *crc, GError **error);
/* Whether the file's size and time of modification are as when it was opened: ERROR_CHANGED. */
bool elf_image_unchanged(const ElfImage *image, GError **error);
