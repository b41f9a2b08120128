#include "lib/query/cgroups.h"

#include <glib.h>
#include <stdbool.h>

#define ID_LENGTH 64
#define LXC_PREFIX "lxc.payload."

/* "ID", "docker-ID.scope", "crio-ID" or "kubepods-pod1.slice:cri-containerd:ID". The cgroup of
 * conmon, which watches a container from outside, carries the id too. */
static char *container_of(const char *name) {
    if (g_str_has_prefix(name, LXC_PREFIX))
        return g_strdup(name + strlen(LXC_PREFIX));
    size_t length = strlen(name) - (g_str_has_suffix(name, ".scope") ? strlen(".scope") : 0);
    if (length < ID_LENGTH || strstr(name, "conmon-"))
        return NULL;
    const char *id = name + length - ID_LENGTH;
    if (strspn(id, "0123456789abcdef") != ID_LENGTH || (id > name && !strchr("-:", id[-1])))
        return NULL;
    return g_strndup(id, ID_LENGTH);
}

static bool is_unit(const char *name) {
    static const char *const suffixes[] = {".service", ".scope", ".slice", ".socket",
                                           ".mount",   ".swap",  NULL};
    const char *suffix = strrchr(name, '.');
    return suffix && g_strv_contains(suffixes, suffix);
}

char **cgroup_units(const char *path) {
    g_auto(GStrv) names = g_strsplit(path ? path : "", "/", -1);
    g_autoptr(GStrvBuilder) units = g_strv_builder_new();
    for (char **name = names; *name; name++) {
        /* systemd puts "_" before a name that could clash with one of the kernel's files. */
        if (is_unit(*name))
            g_strv_builder_add(units, *name + (**name == '_'));
        g_autofree char *container = container_of(*name);
        if (container)
            break;
    }
    return g_strv_builder_end(units);
}

char *cgroup_unit(const char *path) {
    g_auto(GStrv) units = cgroup_units(path);
    for (guint i = g_strv_length(units); i-- > 0;)
        if (!g_str_has_suffix(units[i], ".slice"))
            return g_strdup(units[i]);
    return NULL;
}

char *cgroup_container(const char *path) {
    g_auto(GStrv) names = g_strsplit(path ? path : "", "/", -1);
    char *container = NULL;
    for (guint i = g_strv_length(names); !container && i-- > 0;)
        container = container_of(names[i]);
    return container;
}
