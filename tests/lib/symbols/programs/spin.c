/* A static function between fillers. -DHOT renames it, and -DSTEP changes its code. */
#include <stdlib.h>

#ifndef HOT
#define HOT hot
#endif
#ifndef STEP
#define STEP 3
#endif

volatile long sink;

long before(long n);
long after(long n);

__attribute__((noinline)) long before(long n) {
    return sink + n;
}

/* On one line, whatever order a compiler gives its instructions. */
/* clang-format off */
__attribute__((noinline)) static void HOT(long n) { while (n--) sink += n * STEP; } /* line: hot */
/* clang-format on */

__attribute__((noinline)) long after(long n) {
    return sink - n;
}

int main(int argc, char **argv) {
    HOT(before(argc > 1 ? strtol(argv[1], NULL, 10) : 0));
    return (int)after(sink);
}
