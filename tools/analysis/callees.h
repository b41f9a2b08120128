/* Which functions never return. The code after a call to one is whatever the compiler put there. */
#pragma once

#include "tools/analysis/instructions.h"

typedef struct Callees Callees;

Callees *callees_new(const Code *code, ImageNames *names); /* borrows both; `names` may be NULL */
void callees_free(Callees *callees);

/* True only if the callee is known for it by name, has no way out, or is declared so in DWARF. */
bool call_never_returns(Callees *callees, const Instruction *call);
