#include "daemon/tracking/mapping_kinds.h"

#include <glib.h>

bool mapping_is_anonymous(const TaskRecord *record) {
    static const char *const disguises[] = {"//", "/dev/zero", "/anon_hugepage", "/SYSV"};
    for (size_t i = 0; i < G_N_ELEMENTS(disguises); i++)
        if (g_str_has_prefix(record->text, disguises[i]))
            return true;
    /* Runtimes map a memfd twice, to write code and to run it. A loader maps privately. */
    return record->text[0] != '/' || record->map.inode == 0 ||
           (record->map.shared && g_str_has_prefix(record->text, "/memfd:"));
}

MappedFileKind mapped_file_kind(const char *path, bool shared) {
    static const char *const runtimes[] = {"/ld-linux",  "/ld-musl",       "/ld-2.",
                                           "/libjvm.so", "/libcoreclr.so", "/libclrjit.so",
                                           "/libnode.so"};
    const char *name = strrchr(path, '/');
    if (shared || !name || !strstr(name, ".so"))
        return FILE_NO_LIBRARY;
    if (g_str_has_prefix(name, "/libc.so") || g_str_has_prefix(name, "/libc-2."))
        return FILE_LIBC;
    for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++)
        if (g_str_has_prefix(name, runtimes[i]))
            return FILE_RUNTIME;
    return FILE_LIBRARY;
}
