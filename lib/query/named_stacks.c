#include "lib/query/named_stacks.h"

void stacks_free(Stacks *stacks) {
    if (!stacks)
        return;
    g_ptr_array_unref(stacks->frames);
    g_array_unref(stacks->nodes);
    g_array_unref(stacks->counts);
    g_free(stacks);
}

static int compare_origins(const void *a, const void *b) {
    const StackCount *x = *(StackCount *const *)a, *y = *(StackCount *const *)b;
    return ORDER(x->origin->number, y->origin->number);
}

GPtrArray *stacks_counts_by_origin(const Stacks *stacks) {
    GPtrArray *counts = g_ptr_array_sized_new(stacks->counts->len);
    for (guint i = 0; i < stacks->counts->len; i++)
        g_ptr_array_add(counts, (void *)stacks_count(stacks, i));
    g_ptr_array_sort(counts, compare_origins);
    return counts;
}

char *place_name(const Place *place) {
    const char *path = place->image->path;
    if (place->function)
        return g_strdup(function_label(place->function));
    if (path && *path != '[')
        return g_strdup_printf("[%s]", path_base(path));
    return g_strdup(path ?: UNKNOWN_NAME);
}
