#include "tools/doctor/packages.h"

void packages_clear(Packages *packages) {
    g_strfreev(packages->known);
}

/* The lines that a program prints; none if it fails, or is not there. */
static char **lines_of(const char *const *argv) {
    g_autofree char *output = NULL;
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "LC_ALL", "C", TRUE);
    int status;
    bool ran = g_spawn_sync(NULL, (char **)argv, environment,
                            G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL, &output,
                            NULL, &status, NULL);
    return g_strsplit(ran && status == 0 ? output : "", "\n", -1);
}

/* dpkg takes the path for a glob, and tells of diversions too: only "OWNER: PATH" counts. */
static char *owner_of(const char *path) {
    g_auto(GStrv) lines = lines_of((const char *[]){"dpkg-query", "--search", "--", path, NULL});
    for (char **line = lines; *line; line++) {
        const char *separator = strstr(*line, ": ");
        if (separator && g_str_equal(separator + 2, path) &&
            !g_str_has_prefix(*line, "diversion ") && !g_str_has_prefix(*line, "local "))
            return g_strndup(*line, MIN(strcspn(*line, ","), (size_t)(separator - *line)));
    }
    return NULL;
}

static bool apt_knows(Packages *packages, const char *name) {
    if (!packages->known)
        packages->known = lines_of((const char *[]){"apt-cache", "pkgnames", NULL});
    return g_strv_contains((const char *const *)packages->known, name);
}

char *packages_find_debug(Packages *packages, const char *path, bool *is_available) {
    g_autofree char *owner = owner_of(path);
    /* Where /lib is a link into /usr, dpkg still knows some files by the shorter path. */
    if (!owner && g_str_has_prefix(path, "/usr/"))
        owner = owner_of(path + strlen("/usr"));
    if (!owner)
        return NULL;
    g_auto(GStrv) facts = lines_of(
        (const char *[]){"dpkg-query", "--show",
                         "--showformat=${Package}\n${source:Package}\n${Version}\n", owner, NULL});
    if (g_strv_length(facts) < 3)
        return NULL;

    /* Debian makes a -dbgsym for most packages; some older ones have a -dbg in its place. */
    g_autofree char *automatic = g_strconcat(facts[0], "-dbgsym", NULL);
    g_autofree char *own = g_strconcat(facts[0], "-dbg", NULL);
    g_autofree char *of_source = g_strconcat(facts[1], "-dbg", NULL);
    const char *name = apt_knows(packages, automatic)   ? automatic
                       : apt_knows(packages, own)       ? own
                       : apt_knows(packages, of_source) ? of_source
                                                        : NULL;
    *is_available = name != NULL;
    return g_strconcat(name ?: automatic, "=", facts[2], NULL);
}
