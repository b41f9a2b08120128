/* The DWARF sections of a debug file: decompressed, a kernel module's relocated, and with the file
 * that dwz shares among several attached. Each is read only once it is needed. */
#pragma once

#include <elfutils/libdw.h>

#include "lib/lines/debug_files.h"

/* Of the sections that must be held in memory: compressed ones, and those of unmapped files. */
#define DWARF_MAX_LOADED_BYTES (4 * GIB)
#define DWARF_MAX_LINE_TABLE_BYTES GIB

typedef struct DwarfFile DwarfFile;
struct DwarfFile {
    Elf *elf;
    const char *path; /* for messages */
    char *folder;
    uint64_t lines_size;  /* of .debug_line */
    char *missing_shared; /* the path of a dwz file that was not found; or NULL */

    /* Private. */
    DebugFile *source;
    DebugSearch *search;
    Dwarf *dwarf;
    DwarfFile *shared;
    GPtrArray *buffers;
    uint64_t budget;
    const Elf_Data *lines; /* NULL if they are read from the file, at `lines_at` */
    uint64_t lines_at;
    const Elf_Data *strings[2];
    bool strings_sought[2];
};

/* Takes `source`, and borrows `search`. */
DwarfFile *dwarf_file_open(DebugFile *source, DebugSearch *search, GError **error);
void dwarf_file_free(DwarfFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DwarfFile, dwarf_file_free)

/* Replaces `bytes` by a part of .debug_line, which must lie within `lines_size`. */
bool dwarf_file_read_lines(const DwarfFile *file, uint64_t at, uint64_t size, GByteArray *bytes,
                           GError **error);
/* From .debug_line_str, or else .debug_str. NULL if there is none. It lasts as long as `file`. */
const char *dwarf_file_string(DwarfFile *file, bool of_lines, uint64_t offset);

/* Gives libdw the sections that describe units and functions. Call it once; `file` owns the result.
 */
Dwarf *dwarf_file_begin_units(DwarfFile *file, GError **error);
/* Gives back the pages of a mapped file that have been read so far. They return when touched. */
void dwarf_file_release_pages(const DwarfFile *file);
