# Programs and stores for the tests of the exports llvm and bolt.
# shellcheck shell=bash

# shellcheck disable=SC2034 # the tests use it
PROFILING=(-O2 -g -fdebug-info-for-profiling)

# Two files, each with a static function `step`. `mix` is inlined twice in one line.
write_sources() {
    cat >one.c <<'END'
volatile unsigned sink;
static inline unsigned mix(unsigned x) {
    return x * sink + 1;
}
__attribute__((noinline)) static void step(unsigned x) {
    sink = x & 1 ? mix(x) : mix(sink) + sink;
}
__attribute__((noinline)) void rare(void) {
    sink = 0;
}
void one(unsigned n) {
    for (unsigned i = 0; i < n; i++) {
        if (sink == 0x12345678)
            rare();
        step(i);
    }
}
END
    cat >two.c <<'END'
extern volatile unsigned sink;
void one(unsigned n);


__attribute__((noinline)) static void step(void) {
    for (int i = 0; i < 1000; i++)
        sink += i;
}
int main(int argc, char **argv) {
    for (int i = 0; i < 30000 * argc; i++) {
        one(1000);
        step();
    }
}
END
}

# instructions FILE FUNCTION: the file offset of each, in functions of that name.
instructions() {
    local address offset at
    objdump -dF --no-show-raw-insn "$1" |
        sed -nE "/^[0-9a-f]+ <$2> /,/^\$/ { s/^([0-9a-f]+) <.*Offset: (0x[0-9a-f]+).*/start \1 \2/p
                                            /nop|xchg +%ax,%ax|int3/d; s/^ +([0-9a-f]+):.*/at \1/p }" |
        while read -r kind address offset; do
            [[ $kind == at ]] && echo $((0x$address + at)) || at=$((offset - 0x$address))
        done
}

# counts FILE FUNCTION SAMPLES: that many for each instruction.
counts() {
    instructions "$1" "$2" | sed "s/.*/count task app & $3/"
}

# store_of FILE [LAST_LINE] <COUNTS
store_of() {
    make_store <<END
event cpu-clock
task task pid=1 app=$PWD/$1
image app elf=$PWD/$1
slice 2026-03-01T10:00:00Z
$(cat)
${2:-}
END
}
