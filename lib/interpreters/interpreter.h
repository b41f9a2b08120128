/* What each interpreted language supplies outside the kernel: how to recognise a build, and how to
 * read the definitions that its walker sends (see walk_records.h). Every input may be forged. */
#pragma once

#include "lib/format/runtime_function.h"
#include "lib/interpreters/definition.h"
#include "lib/interpreters/interpreter_file.h"
#include "lib/runtimes/runtime_reader.h"

#define EVALUATOR_RANGES_MAX 8

typedef struct {
    InterpreterBuild build;
    /* The code of the evaluator: the native function that has one call for each run of frames. */
    CodeRange evaluator[EVALUATOR_RANGES_MAX];
    uint32_t n_evaluator;
} InterpreterFacts;

typedef struct {
    Language language;
    bool has_jit; /* whose code does not keep the position of the running frame up to date */
    bool has_frames_outside_evaluator; /* anywhere in a stack, so that no count can allow for one */
    /* Fills `build.layout` and the evaluator. Fails with ERROR_NOT_FOUND if the file holds no such
     * interpreter, and with ERROR_UNSUPPORTED if it cannot be walked; users see that message. */
    bool (*inspect)(InterpreterFile *file, InterpreterFacts *facts, GError **error);
    /* Appends the qualified name and the file. False if the definition makes no sense. */
    bool (*describe)(const Definition *definition, GString *name, GString *file);
    /* 0 if it is not known. */
    uint32_t (*line)(const Definition *definition, uint32_t position);
} Interpreter;

/* NULL unless that RuntimeKind is an interpreter. */
const Interpreter *interpreter_get(uint32_t kind);

/* The RuntimeReader of every interpreter. Its question is the kind, as a uint32_t. */
bool interpreter_read(const RuntimeSource *source, const void *question, size_t size,
                      GString *answer);

typedef struct {
    uint8_t is_usable;
    char refusal[160];      /* empty if the file holds no such interpreter */
    InterpreterFacts facts; /* all but the build's serial */
    uint64_t file_size;
} InterpreterAnswer;

/* Adds that function to the evaluator, with the part that the compiler set apart as cold. */
void interpreter_add_evaluator(InterpreterFacts *facts, InterpreterFile *file, CodeRange function);
