/* Removes a store's oldest epochs. Only the store's writer may do so. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

typedef struct {
    int64_t oldest_ns; /* epochs that end before this go */
    uint64_t max_bytes;
} Retention;

typedef struct {
    uint64_t bytes;         /* allocated, for everything in the store */
    int64_t from_ns, to_ns; /* both 0 if it has no slice */
} StoreExtent;

/* Tells what is left. The newest part is never removed for its size. */
bool retention_apply(int store_fd, const char *path, const Retention *limits, StoreExtent *extent,
                     GError **error);
