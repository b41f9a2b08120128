/* What the in-kernel helper needs of the host, as far as that shows without loading it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernel-interface/bpf/helper_files.h"

/* What is missing without it. */
#define HELPER_GIVES "deep stacks, the functions of Python, Ruby and PHP, and waits"

/* `capabilities` has a bit for each CAP_* of the process that would load it. */
bool helper_requirements_met(uint64_t capabilities, HelperRefusal *refusal);
