/* Appends an ELF file of unwind data to a descriptor, a section at a time. After a failure, later
 * calls do nothing and cfi_writer_finish() reports it. */
#pragma once

#include <elf.h>

#include "lib/base/error.h"

/* A part of an image's file, and the address at which it is loaded. */
typedef struct {
    uint64_t offset, address, size;
} FilePart;

typedef struct {
    int fd;
    uint64_t origin, size; /* where the ELF file begins in the descriptor, and its size so far */
    GArray *segments, *sections; /* Elf64_Phdr and Elf64_Shdr */
    GString *names;
    GError *error;
} CfiWriter;

CfiWriter cfi_writer_begin(int fd, uint64_t origin);
void cfi_writer_clear(CfiWriter *writer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CfiWriter, cfi_writer_clear)

/* Begins a section, which the appended bytes then belong to. Returns its offset in the ELF file. */
uint64_t cfi_writer_open_section(CfiWriter *writer, const char *name, uint64_t address);
void cfi_writer_append(CfiWriter *writer, const void *bytes, size_t size);
void cfi_writer_append_part(CfiWriter *writer, int fd, FilePart part);
/* Counts bytes that another writer has appended. */
void cfi_writer_skip(CfiWriter *writer, uint64_t size);
/* A whole section, unless the array is empty. */
void cfi_writer_add_array(CfiWriter *writer, const char *name, uint64_t address, GArray *array);
/* Takes back the sections that were opened last. */
void cfi_writer_drop_sections(CfiWriter *writer, guint n);
/* May be called while a section is open. Marks past CFI_MARKS_MAX are left out. */
void cfi_writer_add_mark(CfiWriter *writer, const char *name, uint64_t address, uint64_t size);

bool cfi_writer_finish(CfiWriter *writer, GError **error);
