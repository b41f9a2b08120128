/* CPython 3.8 to 3.14. A build is known by its symbols, and from 3.13 by the offsets that it
 * publishes for debuggers. */
#pragma once

#include "lib/interpreters/interpreter.h"

extern const Interpreter python_interpreter;
