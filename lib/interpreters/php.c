#include "lib/interpreters/php.h"

#include "lib/interpreters/php_layout.h"

/* A build's id is such as "API20220829,NTS". The date changes with each minor version. */
#define ID_START "API20"
#define ID_DATE_END (sizeof "API20220829" - 1)
#define ID_MAX 40

static const struct {
    const char *id;
    PhpOffsets offsets;
} versions[] = {
    {"API20200930,NTS", {488, 68, 72, 144, 152, 56}},  /* 8.0 */
    {"API20210902,NTS", {488, 68, 72, 144, 152, 56}},  /* 8.1 */
    {"API20220829,NTS", {488, 80, 88, 152, 160, 72}},  /* 8.2 */
    {"API20230831,NTS", {488, 76, 80, 144, 152, 72}},  /* 8.3 */
    {"API20240924,NTS", {488, 96, 104, 168, 176, 88}}, /* 8.4 */
    {"API20250925,NTS", {512, 96, 104, 168, 176, 88}}, /* 8.5 */
};

/* NULL if the file's constants hold none. */
static char *find_build_id(const InterpreterFile *file) {
    Section section;
    Elf_Data *data = section_named(interpreter_file_elf(file), ".rodata", &section)
                         ? section_read(&section, NULL)
                         : NULL;
    if (!data || !data->d_buf)
        return NULL;
    const char *end = (const char *)data->d_buf + data->d_size;
    for (const char *at = data->d_buf;
         (at = memmem(at, (size_t)(end - at), ID_START, strlen(ID_START))); at++) {
        size_t room = MIN((size_t)(end - at), ID_MAX), length = strnlen(at, room);
        if (length < room && length > ID_DATE_END && at[ID_DATE_END] == ',')
            return g_strcanon(g_strdup(at), G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS ",", '?');
    }
    return NULL;
}

static bool inspect(InterpreterFile *file, InterpreterFacts *facts, GError **error) {
    CodeRange evaluator = interpreter_file_symbol(file, "execute_ex");
    if (evaluator.end == 0)
        return FAIL(error, ERROR_NOT_FOUND, "it holds no PHP");
    if (interpreter_file_symbol(file, "executor_globals_id").end != 0)
        return FAIL(error, ERROR_UNSUPPORTED, "thread-safe (ZTS) builds of PHP are not supported");
    g_autofree char *id = find_build_id(file);
    PhpLayout layout = {interpreter_file_symbol(file, "executor_globals").start, {0}};
    size_t row = 0;
    while (row < G_N_ELEMENTS(versions) && g_strcmp0(id, versions[row].id) != 0)
        row++;
    if (row == G_N_ELEMENTS(versions) || layout.executor_globals == 0)
        return FAIL(error, ERROR_UNSUPPORTED,
                    "this build of PHP (%s) is not known; release builds of 8.0 to 8.5 are",
                    id ? id : "with no API number");
    layout.offsets = versions[row].offsets;
    memcpy(facts->build.layout, &layout, sizeof layout);
    interpreter_add_evaluator(facts, file, evaluator);
    return true;
}

/* An anonymous class has a NUL in its name, and then its place, which PHP does not show either. */
static void append_part(GString *text, const Definition *definition, unsigned number) {
    DefinitionBytes part = definition_part(definition, number);
    if (part.size > 0)
        g_string_append_len(text, (const char *)part.bytes,
                            (gssize)strnlen((const char *)part.bytes, part.size));
}

static bool describe(const Definition *definition, GString *name, GString *file) {
    g_autoptr(GString) own_name = g_string_new(NULL);
    append_part(own_name, definition, PHP_PART_NAME);
    append_part(file, definition, PHP_PART_FILE);
    if (own_name->len == 0) {
        g_string_append(name, "{main}");
        return file->len > 0;
    }
    /* A closure's name has had its namespace, and from PHP 8.4 has the function around it. */
    bool is_closure = g_str_has_suffix(own_name->str, "{closure}");
    if (definition_part(definition, PHP_PART_CLASS).size > 0 &&
        !g_str_has_prefix(own_name->str, "{closure:")) {
        append_part(name, definition, PHP_PART_CLASS);
        g_string_append(name, "::");
        if (is_closure)
            g_string_assign(own_name, "{closure}");
    }
    g_string_append(name, own_name->str);
    return true;
}

static uint32_t line(G_GNUC_UNUSED const Definition *definition, uint32_t position) {
    return position;
}

const Interpreter php_interpreter = {
    .language = LANGUAGE_PHP,
    .has_jit = true,
    .inspect = inspect,
    .describe = describe,
    .line = line,
};
