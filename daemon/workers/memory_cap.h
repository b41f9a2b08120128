/* Caps the memory of a worker, whose input is other users' files. */
#pragma once

#include "lib/base/units.h"

#define WORKER_MEMORY_BYTES_MAX (384 * MIB)

/* Limits this process's heap and other private memory. If GLib then cannot allocate, `on_full` is
 * called, and the process exits. Does nothing under AddressSanitizer, whose own tables count. */
void memory_cap_apply(void (*on_full)(void *data), void *data);
