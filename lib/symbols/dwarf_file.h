/* Makes a debug file ready for libdw: only the sections that lines need, decompressed, a kernel
 * module's relocated, and with the file that dwz shares among several attached. */
#pragma once

#include <elfutils/libdw.h>

#include "lib/symbols/debug_files.h"

/* Of the sections that must be held in memory: compressed ones, and those of unmapped files. */
#define DWARF_MAX_LOADED_BYTES (4 * GIB)

typedef struct DwarfFile DwarfFile;
struct DwarfFile {
    Elf *elf;
    Dwarf *dwarf;
    char *folder;
    char *missing_shared; /* the path of a dwz file that was not found; or NULL */

    /* Private. */
    DebugFile *source;
    DwarfFile *shared;
    GPtrArray *buffers;
};

/* Takes `source`. */
DwarfFile *dwarf_file_open(DebugFile *source, DebugSearch *search, GError **error);
void dwarf_file_free(DwarfFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DwarfFile, dwarf_file_free)

/* Gives back the pages of a mapped file that have been read so far. They return when touched. */
void dwarf_file_release_pages(const DwarfFile *file);
