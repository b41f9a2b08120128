/* Which functions never return. The code after a call to one is whatever the compiler put there. */
#pragma once

#include "tools/analysis/code.h"

typedef struct Callees Callees;

Callees *callees_new(const Code *code); /* borrows it */
void callees_free(Callees *callees);

/* True only for a function that is known for it by name, or whose code has no way out. */
bool callee_never_returns(Callees *callees, uint64_t address);
