/* PHP 8.0 to 8.5, in builds without thread safety. Functions are named as in PHP's own backtraces:
 * Shop\total, Shop\Cart::total, {closure}, and {main} for code outside any function. */
#pragma once

#include "lib/interpreters/interpreter.h"

extern const Interpreter php_interpreter;
