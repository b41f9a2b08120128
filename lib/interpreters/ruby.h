/* Ruby 3.1 to 4.0. In every version, methods are named as in the backtraces of Ruby 3.4:
 * Cart#total, Cart.empty, "block in Cart#total" and <main>. */
#pragma once

#include "lib/interpreters/interpreter.h"

extern const Interpreter ruby_interpreter;
