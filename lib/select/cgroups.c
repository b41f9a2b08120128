#include "lib/select/cgroups.h"

#include <glib.h>

#define ID_LENGTH 64
#define LXC_PREFIX "lxc.payload."

static bool is_unit(const char *name) {
    static const char *const suffixes[] = {".service", ".scope", ".slice", ".socket",
                                           ".mount",   ".swap",  NULL};
    const char *suffix = strrchr(name, '.');
    return suffix && g_strv_contains(suffixes, suffix);
}

/* "ID", "docker-ID.scope", "crio-ID" or "kubepods-pod1.slice:cri-containerd:ID". The cgroup of
 * conmon, which watches a container from outside, carries the id too. */
static char *id_in(const char *name) {
    size_t length = strlen(name) - (g_str_has_suffix(name, ".scope") ? strlen(".scope") : 0);
    if (length < ID_LENGTH || strstr(name, "conmon-"))
        return NULL;
    const char *id = name + length - ID_LENGTH;
    if (strspn(id, "0123456789abcdef") != ID_LENGTH || (id > name && !strchr("-:", id[-1])))
        return NULL;
    return g_strndup(id, ID_LENGTH);
}

/* "web-1" for "systemd-nspawn@web-1.service" and for "machine-web\x2d1.scope". */
static char *machine_name(const char *name) {
    if (!is_unit(name))
        return g_strdup(name);
    const char *instance = strchr(name, '@'), *end = strrchr(name, '.');
    const char *start = instance                             ? instance + 1
                        : g_str_has_prefix(name, "machine-") ? name + strlen("machine-")
                                                             : name;
    GString *text = g_string_new_len(start, end - start);
    g_string_replace(text, "\\x2d", "-", 0);
    return g_string_free(text, FALSE);
}

static bool is_machine(char *const *names, size_t i) {
    return g_str_has_prefix(names[i], "systemd-nspawn@") ||
           g_str_has_prefix(names[i], "machine-") || g_str_equal(names[i - 1], "machine.slice");
}

/* The container whose cgroups start at names[i], if the way to it tells. names[0] is empty. */
static char *named_container(char *const *names, size_t i) {
    const char *name = names[i], *parent = names[i - 1];
    if (g_str_has_prefix(name, LXC_PREFIX))
        return g_strdup(name + strlen(LXC_PREFIX));
    if (g_str_equal(parent, "lxc") || g_str_equal(parent, "lxc.payload"))
        return g_strdup(name);
    if (g_str_equal(name, "payload") && is_unit(parent) && is_machine(names, i - 1))
        return machine_name(parent);
    bool is_openvz = g_str_equal(parent, "machine.slice") && !strchr(name, '.') && *name;
    return id_in(name) ?: is_openvz ? g_strdup(name) : NULL;
}

/* A systemd makes these only at the top of its tree. A user's systemd makes the last two as well.
 */
static bool is_top_unit(const char *name, const char *parent) {
    return g_str_equal(name, "system.slice") ||
           ((g_str_equal(name, "init.scope") || g_str_equal(name, "user.slice")) &&
            !g_str_has_prefix(parent, "user@"));
}

typedef struct {
    char *container;  /* the innermost, or NULL */
    GPtrArray *units; /* char *, outermost first */
    size_t inside_at; /* where the path goes on within that container */
} CgroupPath;

static void cgroup_path_clear(CgroupPath *path) {
    g_free(path->container);
    g_clear_pointer(&path->units, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CgroupPath, cgroup_path_clear)

static void add_unit(CgroupPath *path, const char *name) {
    /* systemd puts "_" before a name that could clash with one of the kernel's files. */
    name += *name == '_';
    g_autofree char *owner = path->container ? container_short_name(path->container) : NULL;
    g_ptr_array_add(path->units, owner ? g_strconcat(owner, "/", name, NULL) : g_strdup(name));
}

static void enter_container(CgroupPath *path, char *container, size_t inside_at) {
    g_free(path->container);
    path->container = container;
    path->inside_at = inside_at;
}

static CgroupPath cgroup_path_parse(const char *text) {
    CgroupPath path = {.units = g_ptr_array_new_with_free_func(g_free)};
    g_auto(GStrv) names = g_strsplit(text ?: "", "/", -1);
    bool in_service = false; /* or in a scope, of the innermost systemd so far */
    for (size_t i = 1, at = 0; names[0] && names[i]; at += strlen(names[i++]) + 1) {
        if (in_service && is_top_unit(names[i], names[i - 1])) {
            bool is_generic =
                g_str_equal(names[i - 1], "payload") || g_str_equal(names[i - 1], "libvirt");
            size_t owner = i > 2 && is_generic ? i - 2 : i - 1;
            enter_container(&path, machine_name(names[owner]), at);
            in_service = false;
        }
        if (is_unit(names[i])) {
            add_unit(&path, names[i]);
            in_service |= !g_str_has_suffix(names[i], ".slice");
        }
        char *container = named_container(names, i);
        if (container) {
            enter_container(&path, container, at + strlen(names[i]) + 1);
            in_service = false;
        }
    }
    return path;
}

char **cgroup_units(const char *path) {
    g_auto(CgroupPath) parsed = cgroup_path_parse(path);
    g_ptr_array_add(parsed.units, NULL);
    return (char **)g_ptr_array_free(g_steal_pointer(&parsed.units), FALSE);
}

char *cgroup_unit(const char *path) {
    g_auto(GStrv) units = cgroup_units(path);
    for (guint i = g_strv_length(units); i-- > 0;)
        if (!g_str_has_suffix(units[i], ".slice"))
            return g_strdup(units[i]);
    return NULL;
}

char *cgroup_container(const char *path) {
    g_auto(CgroupPath) parsed = cgroup_path_parse(path);
    return g_steal_pointer(&parsed.container);
}

char *cgroup_inside_container(const char *path) {
    g_auto(CgroupPath) parsed = cgroup_path_parse(path);
    const char *inside = parsed.container ? path + parsed.inside_at : "";
    for (const char *slash = inside; (slash = strchr(slash, '/')); slash++) {
        g_autofree char *name = g_strndup(slash + 1, strcspn(slash + 1, "/"));
        if (is_unit(name))
            return g_strdup(slash);
    }
    return NULL;
}

bool container_is_id(const char *container) {
    return strspn(container, "0123456789abcdef") == ID_LENGTH;
}

char *container_short_name(const char *container) {
    enum {
        SHORT_ID_LENGTH = 12
    };
    return container_is_id(container) ? g_strndup(container, SHORT_ID_LENGTH) : g_strdup(container);
}
