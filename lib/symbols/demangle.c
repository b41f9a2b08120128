#include "lib/symbols/demangle.h"

#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

#include "lib/symbols/index.h"

/* Go escapes the dots in the last part of a package's path: "gopkg.in/yaml%2ev3.Unmarshal". */
static char *go_unescape(const char *name) {
    char *plain = strstr(name, "%2e") ? g_uri_unescape_string(name, NULL) : NULL;
    return plain ? plain : g_strdup(name);
}

char *symbol_demangle(const char *name) {
    if (name[0] != '_')
        return go_unescape(name);
    /* ThinLTO's suffix only makes a local name unique, and differs from build to build. */
    const char *suffix = g_str_has_suffix(name, PLT_SUFFIX) ? PLT_SUFFIX : "";
    const char *unique = strstr(name, ".llvm.");
    g_autofree char *mangled =
        g_strndup(name, unique ? (size_t)(unique - name) : strlen(name) - strlen(suffix));
    /* Rust is tried before C++, and without DMGL_VERBOSE it loses its hash. */
    char *plain = cplus_demangle(mangled, DMGL_PARAMS | DMGL_ANSI |
                                              (name[1] == 'D' ? DMGL_DLANG : DMGL_AUTO));
    char *result = plain ? g_strconcat(plain, suffix, NULL) : g_strdup(name);
    free(plain);
    return result;
}

char *symbol_without_clone(const char *name) {
    static const char *const clones[] = {" [clone ", ".isra.",     ".constprop.",
                                         ".part.",   ".lto_priv.", ".llvm."};
    if (!name)
        return NULL;
    size_t length = strlen(name) - (g_str_has_suffix(name, ".cold") ? strlen(".cold") : 0);
    for (size_t i = 0; i < G_N_ELEMENTS(clones); i++) {
        const char *found = strstr(name, clones[i]);
        if (found && (i == 0 || g_ascii_isdigit(found[strlen(clones[i])])))
            length = MIN(length, (size_t)(found - name));
    }
    return g_strndup(name, length);
}
