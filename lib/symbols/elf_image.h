/* Reads an ELF file that someone else may change or truncate at any moment: by pread, never by
 * mmap, and in memory that follows its symbol tables, not its size. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/image.h"
#include "lib/symbols/index.h"

typedef struct ElfImage ElfImage;

/* Borrows `fd`. Reads the headers only. ERROR_UNSUPPORTED if it is no ELF file. */
ElfImage *elf_image_open(int fd, GError **error);
void elf_image_free(ElfImage *image);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ElfImage, elf_image_free)

/* The build ID, else the symbol tables, hashed with the executable segments. Stripping a file that
 * has a build ID does not change it. */
bool elf_image_identify(ElfImage *image, ImageId *id, GError **error);
SymbolCoverage elf_image_coverage(const ElfImage *image);
bool elf_image_has_dwarf(const ElfImage *image);
SymbolIndex *elf_image_read_index(ElfImage *image, GError **error);
