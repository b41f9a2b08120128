/* What Ruby's walker must know of a build, and what its definitions hold. BPF programs include this
 * file too. */
#pragma once

#include "lib/interpreters/thread_storage_layout.h"

#define RUBY_STORAGE_WORDS_MAX 64

/* Where a class keeps its name. */
typedef enum {
    RUBY_NAME_IN_TABLE, /* among its instance variables, which are a hash table */
    RUBY_NAME_IN_SHAPE, /* among those, which are an array that its shape describes */
    RUBY_NAME_IN_FIELD,
} RubyNamePlace;

/* What differs between versions. */
typedef struct {
    uint16_t frame_size;
    uint16_t thread_context;    /* in a thread, the offset of its execution context */
    uint16_t lines, local_code; /* in the body of an instruction sequence */
    uint16_t last_operator_id;
    uint16_t singleton_flag;
    uint16_t attached_object; /* in a singleton class, if names are in a field */
    uint8_t name_place;       /* a RubyNamePlace */
    uint8_t has_small_values; /* the first line is a Fixnum; a short string's length is in flags */
} RubyVersion;

typedef struct {
    RubyVersion version;
    /* The thread's execution context is one of these words of the thread's storage. */
    ThreadStorageLayout storage;
    uint32_t first_word, n_words;
    uint64_t symbols;               /* ruby_global_symbols; 0 if it was not found */
    uint64_t loop_start, loop_size; /* vm_exec_core(), which runs the instructions */
} RubyLayout;

/* A frame's position is its line. A method that is written in C has no file. */
enum {
    RUBY_PART_LABEL,
    RUBY_PART_FILE,
    RUBY_PART_CLASS,
    N_RUBY_PARTS,
};

/* Of a definition's numbers. */
#define RUBY_NUMBER_IS_SINGLETON 0
#define RUBY_NUMBER_CONSTANT_LABEL \
    1 /* the length of one of these, which stands for the label; or 0 */

#define RUBY_MAIN_LABEL "<main>"
#define RUBY_REQUIRED_LABEL "<top (required)>"
