/* Finds what stripping hides in Ruby, from the machine code of the functions that it exports. */
#pragma once

#include "lib/interpreters/interpreter_file.h"

/* Each gives zeros if the code is not as expected. */

/* vm_exec(), which has one call for each frame that C code has called. */
CodeRange ruby_code_find_evaluator(InterpreterFile *file);
/* vm_exec_core(), which the evaluator calls to run instructions. */
CodeRange ruby_code_find_loop(InterpreterFile *file, CodeRange evaluator);
/* ruby_global_symbols, the table with the names of methods. */
uint64_t ruby_code_find_symbols(const InterpreterFile *file);
