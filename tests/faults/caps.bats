#!/usr/bin/env bats
# Caps of docs/limits.md that take real programs to reach.

load ../daemon/profiling

@test "a stack of too many frames is cut to the cap, though the snapshot holds it all" {
    gcc -O1 -fomit-frame-pointer -x c -o deep - <<'END'
#include <time.h>
__attribute__((noinline)) int leaf(void) {
    while (clock() < CLOCKS_PER_SEC / 5)
        for (volatile int i = 0; i < 1000000; i++) {}
    return 0;
}
__attribute__((noinline)) int descend(int n) { return 1 + (n ? descend(n - 1) : leaf()); }
int main(void) { return !descend(1500); }
END
    start_sampling --stacks=unwind --rate=199 --app="$PWD/*"
    ./deep
    everprof dump
    everprof export --format folded --app "$PWD/deep" | grep ';leaf [0-9]*$' >stacks
    run -1 grep -vF ';[stack cut];descend;' stacks
    # The program, the mark and the innermost function are there too.
    local depth
    depth=$(awk -F ';' '{ print NF - 3 }' stacks | sort -n | tail -n 1)
    ((depth >= 1023 && depth <= 1024))
}
