/* The input is the memory of a process of CPython. It begins with the layout, since that comes from
 * a file that may be forged too. */
#include "tests/fuzz/walking.h"

#include "kernel-interface/bpf/programs/python_walker.h"

/* Where the seeds have their objects. */
enum {
    HEAD = 128,
    INTERPRETER = 136,
    THREAD = 160,
    CFRAME = 208,
    ROOT_CFRAME = 224,
    FRAME = 240,
    ENTRY = 272,
    CODE = 304,
    STRING = 360,
    TABLE = 416,
    SEED_BYTES = 456,
    THREAD_POINTER = 0x20000,
    CODE_TYPE = 0x30000,
};

G_STATIC_ASSERT(sizeof(PythonLayout) <= HEAD);

/* The walker is always inlined, so no pointer can lead to it. */
static void walk_thread(Walker *walker) {
    python_walk(walker);
}

static unsigned walk(const uint8_t *data, size_t size) {
    InterpreterBuild build = {.kind = RUNTIME_PYTHON};
    memcpy(build.layout, data, MIN(size, sizeof(PythonLayout)));
    return walk_input(walk_thread, &build, THREAD_POINTER, data, size);
}

static void seed(uint16_t minor) {
    bool has_cframes = minor == 11 || minor == 12;
    PythonLayout layout = {
        .interpreters_address = WALKED_START + HEAD,
        .code_type_address = CODE_TYPE,
        .minor_version = minor,
        .interpreter_threads = 8,
        .thread_id = 24,
        .thread_frame = 32,
        .cframe_previous = has_cframes ? 8 : 0,
        .frame_bytes = 32,
        .frame_previous = 8,
        .frame_position = 16,
        .frame_entry = 24,
        .object_type = 8,
        .code_bytes = 56,
        .code_first_line = 24,
        .code_file = 32,
        .code_name = 40,
        .code_line_table = 48,
        .code_bytecode = 56,
        .code_version = minor >= 12 ? 16 : 0,
        .string_kind_bit = 2,
        .ascii_data = 40,
        .compact_data = 48,
    };
    uint64_t words[SEED_BYTES / 8] = {
        [HEAD / 8] = WALKED_START + INTERPRETER,
        [INTERPRETER / 8 + 1] = WALKED_START + THREAD,
        [THREAD / 8 + 2] = WALKED_START + INTERPRETER,
        THREAD_POINTER,
        WALKED_START + (has_cframes ? CFRAME : FRAME),
        [CFRAME / 8] = WALKED_START + FRAME,
        WALKED_START + ROOT_CFRAME,
        [FRAME / 8] = WALKED_START + CODE,
        minor >= 12 ? WALKED_START + ENTRY : 0,
        minor >= 11 ? WALKED_START + CODE + 58 : 2,
        minor == 11,
        [ENTRY / 8 + 3] = PYTHON_OWNED_BY_C_STACK,
        [CODE / 8 + 1] = CODE_TYPE,
        8,
        7,
        WALKED_START + STRING,
        WALKED_START + STRING,
        WALKED_START + TABLE,
        [STRING / 8 + 2] = 2,
        0,
        2 << 2 | 1 << 5,
        0,
        0x8a085408,
        [TABLE / 8 + 2] = 6,
        0,
        0x02e902e804d8,
    };
    memcpy(words, &layout, sizeof layout);
    require(walk((const uint8_t *)words, sizeof words) == 1);
    fuzz_seed(words, sizeof words);
}

void fuzz_prepare(void) {
    for (uint16_t minor = 9; minor <= 13; minor++)
        seed(minor);
}

void fuzz_one(const uint8_t *data, size_t size) {
    walk(data, size);
}
