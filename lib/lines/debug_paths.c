#include "lib/lines/debug_paths.h"

#include <glob.h>

/* How far below lib/modules/RELEASE a module may lie, as in kernel/drivers/net/ethernet/A/B/C. */
#define MODULE_DEPTH 8

void debug_paths_by_build_id(GPtrArray *out, char *const *dirs, GBytes *build_id) {
    size_t size;
    const uint8_t *bytes = g_bytes_get_data(build_id, &size);
    g_autoptr(GString) name = g_string_new(NULL);
    for (size_t i = 0; i < size; i++)
        g_string_append_printf(name, i == 0 ? "%02x/" : "%02x", bytes[i]);
    for (; *dirs; dirs++)
        g_ptr_array_add(out, g_strdup_printf("%s/.build-id/%s.debug", *dirs, name->str));
}

static void add_file_paths(GPtrArray *out, char *const *dirs, const char *path,
                           const char *debuglink) {
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *base = g_path_get_basename(path);
    g_autofree char *usual = g_strconcat(base, ".debug", NULL);
    g_autofree char *link = g_path_get_basename(debuglink ? debuglink : usual);
    /* A link proves more than a twin does, whose build ID may have been set by hand. */
    if (!debuglink)
        g_ptr_array_add(out, g_strdup(path));
    g_ptr_array_add(out, g_build_filename(folder, link, NULL));
    g_ptr_array_add(out, g_build_filename(folder, ".debug", link, NULL));
    const char *names[] = {link, usual, base};
    for (; *dirs; dirs++) {
        for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
            g_ptr_array_add(out, g_build_filename(*dirs, folder, names[i], NULL));
            g_ptr_array_add(out, g_build_filename(*dirs, names[i], NULL));
        }
    }
    g_ptr_array_add(out, g_strdup(path));
}

static void add_matches(GPtrArray *out, const char *dir, const char *below, const char *name) {
    g_autoptr(GString) pattern = g_string_new(NULL);
    for (; *dir; dir++)
        g_string_append_printf(pattern, strchr("*?[\\", *dir) ? "\\%c" : "%c", *dir);
    g_string_append_printf(pattern, "/%s%s", below, name);
    glob_t matches = {0};
    if (glob(pattern->str, 0, NULL, &matches) == 0)
        for (size_t i = 0; i < matches.gl_pathc; i++)
            g_ptr_array_add(out, g_strdup(matches.gl_pathv[i]));
    globfree(&matches);
}

/* `label` is "[name]". The kernel writes the dashes of a module's file name as underscores. */
static void add_module_paths(GPtrArray *out, const char *dir, const char *label) {
    g_autoptr(GString) name = g_string_new(NULL);
    for (; *label; label++) {
        if (g_ascii_isalnum(*label))
            g_string_append_c(name, *label);
        else if (*label == '_' || *label == '-')
            g_string_append(name, "[-_]");
    }
    g_string_append(name, ".ko*");
    add_matches(out, dir, "", name->str);
    g_autoptr(GString) below = g_string_new("lib/modules/*/");
    for (int depth = 0; depth <= MODULE_DEPTH; depth++, g_string_append(below, "*/"))
        add_matches(out, dir, below->str, name->str);
}

void debug_paths_by_name(GPtrArray *out, char *const *dirs, ImageKind kind, const char *path,
                         const char *debuglink) {
    if (kind == IMAGE_FILE && g_path_is_absolute(path))
        add_file_paths(out, dirs, path, debuglink);
    for (; *dirs; dirs++) {
        if (kind == IMAGE_KERNEL) {
            add_matches(out, *dirs, "", "vmlinux*");
            add_matches(out, *dirs, "boot/", "vmlinux-*");
            add_matches(out, *dirs, "lib/modules/*/", "vmlinux");
        } else if (kind == IMAGE_MODULE) {
            add_module_paths(out, *dirs, path);
        }
    }
}
