/* Finds an interpreter that a program of any name has linked into itself, as uWSGI may have. */
#pragma once

#include <gelf.h>

#include "lib/base/runtime_kind.h"

RuntimeKind embedded_runtime(Elf *elf);
