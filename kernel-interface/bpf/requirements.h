/* What the in-kernel helper needs of the host, as far as that shows without loading it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernel-interface/bpf/helper_files.h"

/* `capabilities` has a bit for each CAP_* of the process that would load it. */
bool helper_requirements_met(uint64_t capabilities, HelperRefusal *refusal);
