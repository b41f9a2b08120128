/* Finds where an ELF file's thread-local variables will lie, with glibc or musl. */
#pragma once

#include "lib/interpreters/interpreter_file.h"
#include "lib/interpreters/thread_storage_layout.h"

/* Returns the size of the variables; 0 if the file has none, or is for an unknown machine. */
uint64_t thread_storage_find(const InterpreterFile *file, ThreadStorageLayout *layout);
