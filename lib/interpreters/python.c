#include "lib/interpreters/python.h"

#include "lib/interpreters/python_layout.h"
#include "lib/interpreters/python_lines.h"

#define MINOR_VERSION_MIN 8
#define MINOR_VERSION_PUBLISHING 13
#define MINOR_VERSION_MAX 14
#define CODE_VERSION_AFTER_FIRST_LINE 24 /* bytes; no version publishes it */
#define RELEASE_LEVEL_CANDIDATE 0xc      /* structures may still change in alphas and betas */

G_STATIC_ASSERT(sizeof(PythonLayout) <= sizeof((InterpreterBuild *)NULL)->layout);

/* A version that does not publish its offsets. Its address of interpreters is within _PyRuntime. */
typedef struct {
    uint64_t code_type_size; /* shows a build whose objects have other headers */
    PythonLayout layout;
} FixedVersion;

#define BEFORE_3_11                                                                             \
    .interpreters_address = 32, .interpreter_threads = 8, .thread_id = 176, .thread_frame = 24, \
    .frame_previous = 24, .frame_code = 32, .code_first_line = 40, .code_file = 104,            \
    .code_name = 112, .code_line_table = 120, .ascii_data = 48, .compact_data = 72
#define IN_3_11_AND_3_12                                                                    \
    .interpreters_address = 40, .thread_frame = 56, .frame_position = 56, .code_file = 112, \
    .code_name = 128, .code_line_table = 136

static const FixedVersion fixed_versions[MINOR_VERSION_PUBLISHING] = {
    [8] = {176, {BEFORE_3_11, .frame_position = 104}},
    [9] = {176, {BEFORE_3_11, .frame_position = 104}},
    [10] = {176, {BEFORE_3_11, .frame_position = 96}},
    [11] = {184,
            {IN_3_11_AND_3_12, .interpreter_threads = 16, .thread_id = 152, .cframe_frame = 8,
             .cframe_previous = 16, .frame_previous = 48, .frame_code = 32, .frame_entry = 68,
             .function_version = 128, .code_first_line = 72, .code_bytecode = 184, .ascii_data = 48,
             .compact_data = 72}},
    [12] = {192,
            {IN_3_11_AND_3_12, .interpreter_threads = 72, .thread_id = 136, .cframe_frame = 0,
             .cframe_previous = 8, .frame_previous = 8, .frame_code = 0, .frame_entry = 70,
             .code_first_line = 68, .code_bytecode = 192, .ascii_data = 40, .compact_data = 56}},
};

/* _PyRuntime begins with _Py_DebugOffsets, whose own layout differs between minor versions. */
#define PUBLISHED_BYTES 648
#define PUBLISHED_COOKIE "xdebugpy"
#define PUBLISHED_FREE_THREADED 16
#define PUBLISHED_INTERPRETERS 40
#define FIELD(name) offsetof(PythonLayout, name)

static const struct {
    size_t field;
    uint16_t place[2]; /* in 3.13 and 3.14; 0 if it is not there */
} published_fields[] = {
    {FIELD(interpreter_next), {64, 64}},  {FIELD(interpreter_threads), {72, 72}},
    {FIELD(thread_frame), {184, 208}},    {FIELD(thread_id), {192, 216}},
    {FIELD(frame_previous), {232, 256}},  {FIELD(frame_code), {240, 264}},
    {FIELD(frame_position), {248, 272}},  {FIELD(frame_entry), {264, 288}},
    {FIELD(frame_copy_index), {0, 304}},  {FIELD(code_file), {280, 320}},
    {FIELD(code_name), {296, 336}},       {FIELD(code_line_table), {304, 344}},
    {FIELD(code_first_line), {312, 352}}, {FIELD(code_bytecode), {344, 384}},
    {FIELD(code_copies), {0, 392}},       {FIELD(object_type), {360, 408}},
    {FIELD(ascii_data), {560, 640}},
};

static bool defines(const InterpreterFile *file, const char *name) {
    return interpreter_file_symbol(file, name).start != 0;
}

/* As PY_VERSION_HEX. Before 3.11, the functions that each version added tell which it is. */
static uint32_t find_version(const InterpreterFile *file) {
    uint64_t address = interpreter_file_symbol(file, "Py_Version").start;
    uint32_t version;
    if (address)
        return interpreter_file_read(file, address, &version, sizeof version) ? version : 0;
    uint32_t minor = defines(file, "PyGC_IsEnabled")              ? 10
                     : defines(file, "PyFrame_GetBack")           ? 9
                     : defines(file, "PyConfig_InitPythonConfig") ? 8
                                                                  : 0;
    return minor ? 3U << 24 | minor << 16 | 0xf0 : 0;
}

static bool take_fixed_layout(const InterpreterFile *file, uint64_t code_type, unsigned minor,
                              PythonLayout *layout) {
    const uint64_t type_basic_size = 32;
    *layout = fixed_versions[minor].layout;
    layout->object_type = 8;
    layout->string_kind_bit = 2;
    uint64_t size;
    return interpreter_file_read(file, code_type + type_basic_size, &size, sizeof size) &&
           size == fixed_versions[minor].code_type_size;
}

static bool read_published_layout(const InterpreterFile *file, uint64_t runtime, unsigned minor,
                                  PythonLayout *layout) {
    uint64_t words[PUBLISHED_BYTES / sizeof(uint64_t)];
    if (!interpreter_file_read(file, runtime, words, sizeof words) ||
        memcmp(words, PUBLISHED_COOKIE, sizeof words[0]) != 0)
        return false;
    *layout = (PythonLayout){.interpreters_address = words[PUBLISHED_INTERPRETERS / 8]};
    for (size_t i = 0; i < G_N_ELEMENTS(published_fields); i++) {
        unsigned place = published_fields[i].place[minor - MINOR_VERSION_PUBLISHING];
        uint64_t offset = place ? words[place / 8] : 0;
        if (offset > UINT16_MAX)
            return false;
        G_STRUCT_MEMBER(uint16_t, layout, published_fields[i].field) = (uint16_t)offset;
    }
    layout->compact_data = layout->ascii_data + 2 * sizeof(uint64_t);
    layout->string_kind_bit = minor >= 14 && words[PUBLISHED_FREE_THREADED / 8] ? 8 : 2;
    return true;
}

/* The fields that lie last are the same in every version. */
static bool set_sizes(PythonLayout *layout) {
    unsigned frame_bytes = MAX(layout->frame_position + 8U, layout->frame_entry + 1U);
    unsigned code_bytes = MAX(layout->code_line_table, layout->code_copies) + 8U;
    layout->frame_bytes = (uint16_t)frame_bytes;
    layout->code_bytes = (uint16_t)code_bytes;
    return frame_bytes <= PYTHON_OBJECT_BYTES && code_bytes <= PYTHON_OBJECT_BYTES;
}

static bool inspect_python(InterpreterFile *file, InterpreterFacts *facts, GError **error) {
    uint64_t code_type = interpreter_file_symbol(file, "PyCode_Type").start;
    if (!code_type || !defines(file, "PyEval_EvalCode"))
        return FAIL(error, ERROR_NOT_FOUND, "it is not CPython");
    uint32_t version = find_version(file);
    unsigned major = version >> 24, minor = version >> 16 & 0xff;
    if (version == 0)
        return FAIL(error, ERROR_UNSUPPORTED, "its CPython is older than 3.%d", MINOR_VERSION_MIN);
    if (major != 3 || minor < MINOR_VERSION_MIN || minor > MINOR_VERSION_MAX)
        return FAIL(error, ERROR_UNSUPPORTED,
                    "it is CPython %u.%u, and only 3.%d to 3.%d are known", major, minor,
                    MINOR_VERSION_MIN, MINOR_VERSION_MAX);
    if ((version >> 4 & 0xf) < RELEASE_LEVEL_CANDIDATE)
        return FAIL(error, ERROR_UNSUPPORTED, "it is an alpha or a beta of CPython 3.%u", minor);

    uint64_t runtime = interpreter_file_symbol(file, "_PyRuntime").start;
    CodeRange evaluator = interpreter_file_symbol(file, "_PyEval_EvalFrameDefault");
    PythonLayout layout;
    if (!runtime || !evaluator.start ||
        !(minor < MINOR_VERSION_PUBLISHING
              ? take_fixed_layout(file, code_type, minor, &layout)
              : read_published_layout(file, runtime, minor, &layout)) ||
        !set_sizes(&layout))
        return FAIL(error, ERROR_UNSUPPORTED,
                    "its structures are not those of an ordinary build of CPython 3.%u", minor);
    layout.interpreters_address += runtime;
    layout.code_type_address = code_type;
    layout.code_version = minor >= 12 ? layout.code_first_line + CODE_VERSION_AFTER_FIRST_LINE : 0;
    layout.minor_version = (uint16_t)minor;
    memcpy(facts->build.layout, &layout, sizeof layout);
    interpreter_add_evaluator(facts, file, evaluator);
    return true;
}

/* Python keeps a byte of a path that is not UTF-8 as a surrogate from U+DC80 on. That byte is put
 * back. Other surrogates and NUL, which a C string cannot hold, are written as Python writes them.
 */
static void append_character(GString *text, uint32_t character, bool is_path) {
    if (is_path && character >= 0xdc80 && character <= 0xdcff)
        g_string_append_c(text, (char)(character & 0xff));
    else if (character == 0)
        g_string_append(text, "\\x00");
    else if (g_unichar_validate(character))
        g_string_append_unichar(text, character);
    else
        g_string_append_printf(text, "\\u%04x", character);
}

static bool append_string(GString *text, DefinitionBytes string, bool is_path) {
    if (string.is_cut || (string.tag != 1 && string.tag != 2 && string.tag != 4))
        return false;
    for (size_t i = 0; i + string.tag <= string.size; i += string.tag) {
        uint32_t character = 0;
        memcpy(&character, string.bytes + i, string.tag);
        append_character(text, GUINT32_FROM_LE(character), is_path);
    }
    return true;
}

static bool describe_python(const Definition *definition, GString *name, GString *file) {
    return append_string(name, definition_part(definition, PYTHON_PART_NAME), false) &&
           append_string(file, definition_part(definition, PYTHON_PART_FILE), true);
}

static uint32_t python_line(const Definition *definition, uint32_t position) {
    DefinitionBytes part = definition_part(definition, PYTHON_PART_LINE_TABLE);
    PythonLineTable table = {definition->header.numbers[0], definition->header.first_line,
                             part.bytes, part.size, part.is_cut};
    return python_line_at(&table, (int32_t)position);
}

const Interpreter python_interpreter = {
    .language = LANGUAGE_PYTHON,
    .has_frames_outside_evaluator = true, /* generators that pass on a throw() */
    .inspect = inspect_python,
    .describe = describe_python,
    .line = python_line,
};
