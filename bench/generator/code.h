/* The images of a generated host, and its programs' call trees. A *context* is a node of such a
 * tree, and is known by its program and its rank. Low ranks are sampled most. */
#pragma once

#include "lib/format/journal_record.h"

#define MOST_PROGRAMS 100
#define MOST_LIBRARIES 200
#define PATH_BYTES 32

typedef struct Code Code;

Code *code_new(uint32_t n_programs, uint32_t n_libraries);
void code_free(Code *code);

void code_program_path(uint32_t program, char path[PATH_BYTES]);
/* LANGUAGE_NATIVE, or the language of the functions among its frames. */
Language code_language(uint32_t program);

/* Images and frames go into this record from now on. */
void code_begin_record(Code *code, JournalRecord *record);
uint32_t code_draw_rank(uint64_t bits);
/* A count of one sample in that context, with no task. `bits` choose the instruction. */
RecordCount code_add_sample(Code *code, uint32_t program, uint32_t rank, uint64_t bits);

/* The first rank from `least` on whose function is in the image of that native program. */
uint32_t code_own_rank(const Code *code, uint32_t program, uint32_t least);
/* The names of a native program's context and its callers, outermost first, with ';' between. */
char *code_describe_stack(const Code *code, uint32_t program, uint32_t rank);

/* Every image's index, and a blank file of that size in place of kept binaries. */
bool code_save_images(const Code *code, int store_fd, uint64_t binaries_bytes, GError **error);
