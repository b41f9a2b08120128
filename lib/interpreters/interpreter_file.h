/* Reads the symbols, code and initial data of a 64-bit ELF file that may hold an interpreter. All
 * addresses are as linked. */
#pragma once

#include "lib/symbols/elf_sections.h"

typedef struct {
    uint64_t start, end;
} CodeRange;

typedef struct InterpreterFile InterpreterFile;

/* Borrows `elf`. ERROR_NOT_FOUND unless it is a 64-bit ELF file. */
InterpreterFile *interpreter_file_open(Elf *elf, GError **error);
void interpreter_file_free(InterpreterFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(InterpreterFile, interpreter_file_free)

Elf *interpreter_file_elf(const InterpreterFile *file);
/* As in InterpreterBuild. */
void interpreter_file_find_code(const InterpreterFile *file, uint64_t *start, uint64_t *shift);

/* Where the file defines a symbol, by .dynsym or .symtab. All zeros if it does not. */
CodeRange interpreter_file_symbol(const InterpreterFile *file, const char *name);
/* Reads bytes as the file has them, before any relocation. */
bool interpreter_file_read(const InterpreterFile *file, uint64_t address, void *to, size_t size);

/* From the start of the function that holds the address to the start of the next, by the unwind
 * tables, which stripping leaves. All zeros if they do not say. */
CodeRange interpreter_file_function_at(InterpreterFile *file, uint64_t address);
/* The seldom run part that GCC splits from a function on x86-64. All zeros if there is none. */
CodeRange interpreter_file_cold_part(InterpreterFile *file, CodeRange function);
