/* GLib, and stand-ins for the little that everprof wants from versions after 2.68. They are used
 * whatever GLib is installed, so that every system runs the same code. */
#pragma once

#include <glib.h>
#include <stdlib.h>

#undef G_OPTION_ENTRY_NULL
#define G_OPTION_ENTRY_NULL \
    { 0 }

#define g_steal_fd compat_steal_fd
static inline int compat_steal_fd(int *fd) {
    int stolen = *fd;
    *fd = -1;
    return stolen;
}

#define g_strv_builder_addv compat_strv_builder_addv
static inline void compat_strv_builder_addv(GStrvBuilder *builder, const char **texts) {
    for (; *texts; texts++)
        g_strv_builder_add(builder, *texts);
}

/* Puts a NULL after the last item, without counting it. Adding an item overwrites it. */
static inline GPtrArray *ptr_array_terminate(GPtrArray *array) {
    g_ptr_array_add(array, NULL);
    array->len--;
    return array;
}
