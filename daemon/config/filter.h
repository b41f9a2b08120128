/* The `image`, `app` and `cgroup` keys: what the daemon keeps detail for. Globs of one key are
 * alternatives, and a key with none keeps everything. A name that is unknown is NULL.
 * Only the collector's main thread may ask. */
#pragma once

#include "daemon/config/config.h"

#define LABEL_FILTERED "[other]"

/* Refuses a value that cannot match what it was surely meant to. */
bool filter_check_value(const char *value, GError **error);

/* From the values as they were typed. Reads the file system, to follow symbolic links. */
NameFilter *name_filter_new(const GPtrArray *values, bool is_cgroup);
NameFilter *name_filter_ref(NameFilter *filter);
void name_filter_unref(NameFilter *filter); /* takes NULL */

bool filter_keeps_image(const Config *config, const char *path);
bool filter_keeps_task(const Config *config, const char *app, const char *cgroup);

/* A sentence for each glob that nothing sampled has matched yet. */
GPtrArray *filter_describe_unmatched(const Config *config);
