#include "lib/select/patterns.h"

#include <fnmatch.h>

#include "lib/select/cgroups.h"
#include "lib/select/filter.h"
#include "lib/symbols/demangle.h"

Match match_name(const Pattern *pattern, const char *name) {
    if (g_str_equal(pattern->text, name))
        return MATCH_EXACT;
    return fnmatch(pattern->text, name, 0) == 0 ? MATCH_LOOSE : MATCH_NONE;
}

/* The better of `match` and the match of the first `length` bytes of `name`. */
static Match or_start(Match match, const Pattern *pattern, const char *name, size_t length) {
    g_autofree char *start = g_strndup(name, length);
    Match other = match_name(pattern, start);
    return MAX(match, other);
}

/* Such as libssl.so, which stands for libssl.so.3 where no file has that very name. */
bool is_library_stem(const Pattern *pattern) {
    return g_str_has_suffix(pattern->text, ".so");
}

Match match_path(const Pattern *pattern, const char *path) {
    if (g_strcmp0(pattern->resolved, path) == 0)
        return MATCH_EXACT;
    Match match =
        or_start(match_name(pattern, path), pattern, path_base(path), strlen(path_base(path)));
    bool was_started = pattern->programs && g_hash_table_contains(pattern->programs, path);
    bool is_version = is_library_stem(pattern) &&
                      g_str_has_prefix(path_base(path), pattern->text) &&
                      path_base(path)[strlen(pattern->text)] == '.';
    return was_started || is_version ? MAX(match, MATCH_LOOSE) : match;
}

/* A command goes by its whole text, and by the base name of each of its words. */
Match match_command(const Pattern *pattern, const char *command) {
    Match match = match_name(pattern, command);
    g_auto(GStrv) words = g_strsplit(command, " ", -1);
    for (char **word = words; *word; word++)
        match = or_start(match, pattern, path_base(*word), strlen(path_base(*word)));
    return match;
}

/* "cycles" stands for "cycles:u" where there is no plain "cycles". */
Match match_event(const Pattern *pattern, const char *name) {
    if (g_ascii_strcasecmp(pattern->text, name) == 0)
        return MATCH_EXACT;
    bool near = or_start(match_name(pattern, name), pattern, name, strcspn(name, ":"));
    return near ? MATCH_LOOSE : MATCH_NONE;
}

Match match_prefix(const Pattern *pattern, const char *id) {
    bool starts = g_ascii_strncasecmp(id, pattern->text, strlen(pattern->text)) == 0;
    Match match = match_name(pattern, id);
    return match == MATCH_NONE && starts ? MATCH_LOOSE : match;
}

Match match_number(const Pattern *pattern, const char *name) {
    bool inside = g_ascii_string_to_unsigned(name, 10, pattern->low, pattern->high, NULL, NULL);
    return inside ? MATCH_EXACT : MATCH_NONE;
}

/* A cgroup holds those below it. */
Match match_cgroup(const Pattern *pattern, const char *path) {
    size_t length = strlen(pattern->resolved);
    if (g_str_has_prefix(path, pattern->resolved) &&
        (length == 1 || path[length] == '/' || !path[length]))
        return MATCH_EXACT;
    Match match = match_name(pattern, path);
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        match = or_start(match, pattern, path, (size_t)(slash - path));
    return match;
}

Match match_unit(const Pattern *pattern, const char *cgroup) {
    g_auto(GStrv) units = cgroup_units(cgroup);
    g_autofree char *own = cgroup_unit(cgroup);
    Match match = own ? MATCH_NONE : match_name(pattern, UNKNOWN_NAME);
    for (char **unit = units; *unit; unit++) {
        const char *suffix = strrchr(*unit, '.');
        int stem = (int)MIN(strcspn(*unit, "@"), (size_t)(suffix - *unit));
        g_autofree char *without_instance = g_strdup_printf("%.*s%s", stem, *unit, suffix);
        match = or_start(match, pattern, *unit, strlen(*unit));
        match = or_start(match, pattern, *unit, (size_t)(suffix - *unit));
        match = or_start(match, pattern, without_instance, strlen(without_instance));
        match = or_start(match, pattern, without_instance, (size_t)stem);
    }
    return match;
}

/* A pod goes by its name, and by NAMESPACE/NAME. */
Match match_pod(const Pattern *pattern, const char *pod) {
    return or_start(match_name(pattern, pod), pattern, path_base(pod), strlen(path_base(pod)));
}

/* A function goes by its linker's name, by its author's, and by that without the parameters. A
 * compiler's copy of a function goes by the original's name too. */
Match match_symbol(const Pattern *pattern, const char *name) {
    g_autofree char *demangled = symbol_demangle(name), *plain = symbol_without_clone(demangled);
    Match match = or_start(match_name(pattern, name), pattern, demangled, strlen(demangled));
    match = or_start(match, pattern, plain, strlen(plain));
    int depth = 0;
    for (const char *at = strrchr(plain, ')'); at && at > plain; at--)
        if ((depth += (*at == ')') - (*at == '(')) == 0)
            return or_start(match, pattern, plain, (size_t)(at - plain));
    return match;
}
