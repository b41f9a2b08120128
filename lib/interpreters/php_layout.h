/* What PHP's walker must know of a build, and what its definitions hold. BPF programs include this
 * file too. */
#pragma once

#include <stdint.h>

/* The offsets that differ between versions. */
typedef struct {
    uint16_t current_frame;                        /* in executor_globals */
    uint16_t n_opcodes, opcodes, file, first_line; /* in a function that is written in PHP */
    uint16_t handler;                              /* in a built-in function */
} PhpOffsets;

typedef struct {
    uint64_t executor_globals;
    PhpOffsets offsets;
} PhpLayout;

/* Any of them may be empty. A frame's position is its line. */
enum {
    PHP_PART_NAME,
    PHP_PART_CLASS,
    PHP_PART_FILE,
};
