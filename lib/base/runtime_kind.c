#include "lib/base/runtime_kind.h"

#include <glib.h>

#define FILE_NAMES_MAX 4

static const struct {
    const char *name;
    const char *files[FILE_NAMES_MAX]; /* how their names begin; a version may follow */
    bool needs_memory;
} kinds[N_RUNTIME_KINDS] = {
    [RUNTIME_NONE] = {"none", {NULL}, false},
    [RUNTIME_PYTHON] = {"python", {"python", "libpython"}, false},
    [RUNTIME_RUBY] = {"ruby", {"ruby", "libruby"}, false},
    [RUNTIME_PHP] = {"php", {"php", "php-fpm", "php-cgi", "libphp"}, false},
    [RUNTIME_JAVA] = {"java", {"libjvm"}, true},
    [RUNTIME_NODE] = {"node", {"node", "nodejs", "libnode", "electron"}, true},
};

const char *runtime_kind_name(RuntimeKind kind) {
    return kinds[kind].name;
}

bool runtime_kind_needs_memory(RuntimeKind kind) {
    return kinds[kind].needs_memory;
}

/* What follows `python` in python3.12, or `libruby` in libruby-3.1.so.3.1. */
static bool is_version_or_suffix(const char *rest) {
    return !rest[0] || g_ascii_isdigit(rest[rest[0] == '-']) || g_str_has_prefix(rest, ".so") ||
           g_str_equal(rest, " (deleted)");
}

RuntimeKind runtime_kind_of_path(const char *path) {
    const char *slash = strrchr(path, '/');
    for (RuntimeKind kind = RUNTIME_NONE + 1; slash && kind < N_RUNTIME_KINDS; kind++) {
        for (size_t i = 0; i < FILE_NAMES_MAX && kinds[kind].files[i]; i++) {
            const char *file = kinds[kind].files[i];
            if (slash[1] == file[0] && g_str_has_prefix(slash + 1, file) &&
                is_version_or_suffix(slash + 1 + strlen(file)))
                return kind;
        }
    }
    return RUNTIME_NONE;
}
