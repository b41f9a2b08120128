/* Where one build of CPython keeps what its walker reads. BPF programs include this file too. */
#pragma once

#include <stdint.h>

/* The walker reads that much of an object at most, so its fields must lie within. */
#define PYTHON_OBJECT_BYTES 256

/* Numbers without a unit are the offsets of fields. */
typedef struct {
    uint64_t interpreters_address; /* of the head of their list */
    uint64_t code_type_address;
    uint16_t minor_version;

    uint16_t interpreter_next, interpreter_threads;
    uint16_t thread_id;
    /* In 3.11 and 3.12 this leads to a cframe, which each call of the evaluator has on the stack.
     */
    uint16_t thread_frame;
    uint16_t cframe_frame, cframe_previous; /* both 0 in other versions */

    uint16_t frame_bytes, frame_previous, frame_code, frame_position;
    uint16_t frame_entry; /* is_entry in 3.11, and owner after it */
    /* Free-threaded 3.14 has copies of the bytecode for threads. Both are 0 in other builds. */
    uint16_t frame_copy_index, code_copies;

    uint16_t object_type; /* a length follows it in code, bytes and strings */
    uint16_t code_bytes, code_first_line, code_file, code_name, code_line_table, code_bytecode;
    /* Code has a number of its own from 3.12. In 3.11 a function gets one when it is called often.
     */
    uint16_t code_version, function_version; /* 0 where there is none */
    uint16_t string_kind_bit;                /* in its state */
    uint16_t ascii_data, compact_data;
} PythonLayout;

/* The parts of a definition. A string's tag is the size of its characters. `numbers[0]` is the
 * minor version, and a frame's position is in bytes of bytecode, or negative before the first. */
enum {
    PYTHON_PART_NAME,
    PYTHON_PART_FILE,
    PYTHON_PART_LINE_TABLE,
};

#define PYTHON_POSITION_UNKNOWN INT32_MAX
