/* Saved ranges. STORE/saved/NAME/ holds a range of time and hard links to the sealed parts that
 * overlap it, which therefore outlive folding and removal. Only the store's writer changes them. */
#pragma once

#include "lib/store/reader.h"

#define SAVED_NAME_MAX 64
#define SAVED_MAX 256

typedef struct {
    int64_t since_ns, until_ns; /* slices that start in [since, until) */
} SavedRange;

/* ERROR_USAGE unless the name is letters, digits and ".-_", and starts with a letter or digit. */
bool saved_check_name(const char *name, GError **error);
/* Sorted; empty if there are none. */
GPtrArray *saved_list(int store_fd, GError **error);
/* ERROR_NOT_FOUND names those that there are. `path` is the store's, for messages. */
Store *saved_open(int store_fd, const char *path, const char *name, SavedRange *range,
                  GError **error);

bool saved_overlaps(SavedRange range, const Part *part);
/* Fails if the name is taken. */
bool saved_create(const Store *store, const char *name, SavedRange range, GError **error);
bool saved_forget(int store_fd, const char *path, const char *name, GError **error);
