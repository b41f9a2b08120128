/* The `image`, `app` and `cgroup` keys: what the daemon keeps detail for. Globs of one key are
 * alternatives, and a key with none keeps everything. A name that is unknown is NULL. */
#pragma once

#include "daemon/config.h"

#define LABEL_FILTERED "[other]"

bool filter_keeps_image(const Config *config, const char *path);
bool filter_keeps_task(const Config *config, const char *app, const char *cgroup);
