#include "lib/interpreters/interpreter.h"

#include "lib/interpreters/php.h"
#include "lib/interpreters/python.h"
#include "lib/interpreters/ruby.h"

static const Interpreter *const interpreters[N_RUNTIME_KINDS] = {
    [RUNTIME_PYTHON] = &python_interpreter,
    [RUNTIME_RUBY] = &ruby_interpreter,
    [RUNTIME_PHP] = &php_interpreter,
};

const Interpreter *interpreter_get(uint32_t kind) {
    return kind < N_RUNTIME_KINDS ? interpreters[kind] : NULL;
}

static bool inspect(uint32_t kind, Elf *elf, InterpreterFacts *facts, GError **error) {
    g_autoptr(InterpreterFile) file = interpreter_file_open(elf, error);
    if (!file)
        return false;
    facts->build.kind = kind;
    interpreter_file_find_code(file, &facts->build.code_start, &facts->build.code_shift);
    return interpreters[kind]->inspect(file, facts, error);
}

bool interpreter_read(const RuntimeSource *source, const void *question, size_t size,
                      GString *answer) {
    const uint32_t *kind = question;
    if (size != sizeof *kind || !interpreter_get(*kind) || !source->elf)
        return false;
    InterpreterAnswer found;
    memset(&found, 0, sizeof found);
    g_autoptr(GError) error = NULL;
    found.file_size = source->file_size;
    found.is_usable = inspect(*kind, source->elf, &found.facts, &error);
    if (!found.is_usable && !error_is(error, ERROR_NOT_FOUND))
        g_strlcpy(found.refusal, error->message, sizeof found.refusal);
    g_string_append_len(answer, (const char *)&found, sizeof found);
    return true;
}

static void add_range(InterpreterFacts *facts, CodeRange range) {
    if (range.start < range.end && facts->n_evaluator < EVALUATOR_RANGES_MAX)
        facts->evaluator[facts->n_evaluator++] = range;
}

void interpreter_add_evaluator(InterpreterFacts *facts, InterpreterFile *file, CodeRange function) {
    add_range(facts, function);
    add_range(facts, interpreter_file_cold_part(file, function));
}
