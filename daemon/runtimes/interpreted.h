/* The collector's half of every runtime whose frames the in-kernel helper reads: CPython, Ruby and
 * PHP. What differs between them is in lib/interpreters, and in their walkers. */
#pragma once

#include "daemon/runtimes/runtime.h"

extern const Runtime interpreted_runtime;
