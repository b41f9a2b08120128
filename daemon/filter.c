#include "daemon/filter.h"

#include <fnmatch.h>

static bool matches(const char *glob, const char *name, int flags) {
    return g_str_equal(glob, name) || fnmatch(glob, name, flags) == 0;
}

static bool keeps(const GPtrArray *globs, const char *path, bool is_cgroup) {
    for (guint i = 0; path && i < globs->len; i++) {
        /* A file goes by its path or base name; a cgroup by any run of its path, with all below. */
        int flags = is_cgroup ? FNM_LEADING_DIR : 0;
        if (matches(globs->pdata[i], path, flags))
            return true;
        for (const char *slash = is_cgroup ? strchr(path, '/') : strrchr(path, '/'); slash;
             slash = strchr(slash + 1, '/'))
            if (matches(globs->pdata[i], slash + 1, flags))
                return true;
    }
    return globs->len == 0;
}

bool filter_keeps_image(const Config *config, const char *path) {
    return keeps(config->images, path, false);
}

bool filter_keeps_task(const Config *config, const char *app, const char *cgroup) {
    return keeps(config->apps, app, false) && keeps(config->cgroups, cgroup, true);
}
