/* The demanglers allocate through these. libiberty's own call exit() when memory runs out, which
 * would run the program's exit handlers in the middle of a call; these abort, as all else does. */
#include <glib.h>
#if __has_include(<libiberty/libiberty.h>)
#include <libiberty/libiberty.h>
#else
#include <libiberty.h>
#endif

void *xmalloc(size_t size) {
    return g_malloc(MAX(size, 1));
}

void *xrealloc(void *old, size_t size) {
    return g_realloc(old, MAX(size, 1));
}
