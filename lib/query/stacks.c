#include "lib/query/stacks.h"

void stacks_free(Stacks *stacks) {
    if (!stacks)
        return;
    g_ptr_array_unref(stacks->frames);
    g_array_unref(stacks->nodes);
    g_array_unref(stacks->counts);
    g_free(stacks);
}

char *place_name(const Place *place) {
    const char *path = place->image->path;
    if (place->function)
        return g_strdup(function_name(place->function));
    if (path && *path != '[')
        return g_strdup_printf("[%s]", path_base(path));
    return g_strdup(path ?: UNKNOWN_NAME);
}
