/* Threads that wait, and the looks at them. It writes what the waits program would, and chooses by
 * that program's own budget, from a fixed sequence of random numbers. */
#pragma once

#include "tests/simulation/kernel/line.h"

extern const Command look_commands[];
