#include "lib/interpreters/ruby.h"

#include "lib/interpreters/ruby_code.h"
#include "lib/interpreters/ruby_layout.h"
#include "lib/interpreters/thread_storage.h"

static const struct {
    uint32_t major, minor;
    RubyVersion version;
} versions[] = {
    {3, 1, {64, 40, 120, 176, 169, 0x1000, 0, RUBY_NAME_IN_TABLE, true}},
    {3, 2, {64, 48, 112, 168, 169, 0x1000, 0, RUBY_NAME_IN_SHAPE, false}},
    {3, 3, {56, 48, 112, 168, 169, 0x1000, 128, RUBY_NAME_IN_FIELD, false}},
    {3, 4, {56, 48, 112, 168, 170, 0x2000, 128, RUBY_NAME_IN_FIELD, false}},
    {4, 0, {56, 48, 112, 176, 171, 0x2000, 136, RUBY_NAME_IN_FIELD, false}},
};

static bool find_version(const InterpreterFile *file, RubyVersion *version, GError **error) {
    uint64_t address = interpreter_file_symbol(file, "ruby_api_version").start;
    uint32_t numbers[2];
    if (address == 0 || interpreter_file_symbol(file, "ruby_init").end == 0 ||
        !interpreter_file_read(file, address, numbers, sizeof numbers))
        return FAIL(error, ERROR_NOT_FOUND, "it holds no Ruby");
    for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
        if (versions[i].major == numbers[0] && versions[i].minor == numbers[1]) {
            *version = versions[i].version;
            return true;
        }
    }
    return FAIL(error, ERROR_UNSUPPORTED, "Ruby %u.%u is not known; 3.1 to 4.0 are", numbers[0],
                numbers[1]);
}

/* From Ruby 3.3 the variable has no symbol in a stripped file, so the walker tries each word. */
static bool find_context(const InterpreterFile *file, RubyLayout *layout, GError **error) {
    uint64_t n_words = thread_storage_find(file, &layout->storage) / sizeof(uint64_t);
    CodeRange variable = interpreter_file_symbol(file, "ruby_current_ec");
    if (n_words == 0 || (variable.end == 0 && n_words > RUBY_STORAGE_WORDS_MAX))
        return FAIL(error, ERROR_UNSUPPORTED,
                    "this build of Ruby does not show where it keeps its current thread");
    layout->first_word = (uint32_t)(variable.start / sizeof(uint64_t));
    layout->n_words = variable.end != 0 ? 1 : (uint32_t)n_words;
    return true;
}

static bool inspect(InterpreterFile *file, InterpreterFacts *facts, GError **error) {
    RubyLayout layout = {0};
    if (!find_version(file, &layout.version, error) || !find_context(file, &layout, error))
        return false;
    CodeRange evaluator = ruby_code_find_evaluator(file);
    if (evaluator.end == 0)
        return FAIL(error, ERROR_UNSUPPORTED, "this build of Ruby does not show its evaluator");
    CodeRange loop = ruby_code_find_loop(file, evaluator);
    layout.loop_start = loop.start;
    layout.loop_size = loop.end != 0 ? loop.end - loop.start : UINT64_MAX;
    layout.symbols = ruby_code_find_symbols(file);
    memcpy(facts->build.layout, &layout, sizeof layout);
    interpreter_add_evaluator(facts, file, evaluator);
    return true;
}

static char *part_as_text(const Definition *definition, unsigned number) {
    DefinitionBytes part = definition_part(definition, number);
    return part.size > 0 ? g_strndup((const char *)part.bytes, part.size) : g_strdup("");
}

/* The class goes before the method's name, which ends a label such as "block in total". A class
 * inside an anonymous one has an address in its name, which would tell workers apart. */
static bool describe(const Definition *definition, GString *name, GString *file) {
    uint32_t constant = definition->header.numbers[RUBY_NUMBER_CONSTANT_LABEL];
    g_autofree char *label =
        constant
            ? g_strdup(constant == strlen(RUBY_MAIN_LABEL) ? RUBY_MAIN_LABEL : RUBY_REQUIRED_LABEL)
            : part_as_text(definition, RUBY_PART_LABEL);
    g_autofree char *path = part_as_text(definition, RUBY_PART_FILE);
    g_autofree char *class_name = part_as_text(definition, RUBY_PART_CLASS);
    const char *last_in = path[0] ? g_strrstr(label, " in ") : NULL;
    const char *method = last_in ? last_in + strlen(" in ") : label;
    g_string_append_len(name, label, method - label);
    if (class_name[0] && class_name[0] != '#')
        g_string_append_printf(name, "%s%c", class_name,
                               definition->header.numbers[RUBY_NUMBER_IS_SINGLETON] ? '.' : '#');
    g_string_append(name, method);
    g_string_append(file, path);
    return label[0] != '\0';
}

static uint32_t line(G_GNUC_UNUSED const Definition *definition, uint32_t position) {
    return position;
}

const Interpreter ruby_interpreter = {
    .language = LANGUAGE_RUBY,
    .has_jit = true,
    .inspect = inspect,
    .describe = describe,
    .line = line,
};
