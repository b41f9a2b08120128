#!/usr/bin/env bats
# Counts of many addresses are summed by function as they are read. That changes no answer, and
# --by address, which cannot be summed so, is the witness.

load ../../tools/reading

# `outer` has 0x3000 bytes, of which the second 0x1000 are `inner`. Then come 0x400 in no function,
# and the 0x800 of `hidden`. Only `outer` is exported.
build_library() {
    cat >code.s <<END
.text
.globl outer
.type outer, %function; .type inner, %function; .type hidden, %function
outer: .skip 0x1000
inner: .skip 0x2000
.size outer, 0x3000; .size inner, 0x1000
.skip 0x400
hidden: .skip 0x800
.size hidden, 0x800
END
    cc -shared -nostdlib -Wl,--build-id -o full.so code.s
    strip -o stripped.so full.so
    start=$((0x$(objdump -h full.so | awk '$2 == ".text" {print $6}')))
    id=$(readelf -n full.so | awk '/Build ID/ {print $3}')
    mkdir -p "debug/.build-id/${id:0:2}"
    objcopy --only-keep-debug full.so "debug/.build-id/${id:0:2}/${id:2}.debug"
}

# wide_store STORE FILE [LAST_LINE]: in each of two slices, a sample at every other byte, by two
# tasks in turn. The second has them as another event too.
wide_store() {
    awk -v start="$start" -v file="$2" -v last="${3:-}" 'BEGIN {
        print "task a pid=1 app=/a\ntask b pid=2 app=/b\nimage lib path=/gone.so elf=" file
        for (slice = 0; slice < 2; slice++) {
            print "event cycles period=" 1000 + slice "\nevent faults period=7"
            print "slice 2026-03-01T10:00:" slice "0Z"
            for (at = 0; at < 15360; at += 2) {
                print "count", at % 4 ? "a" : "b", "lib", start + at, 1, "event=cycles"
                if (slice && at % 16 == 0)
                    print "count a lib", start + at, 3, "event=faults"
            }
            print slice ? last : "seal"
        }
    }' | make_store "$1"
}

# sums KEYS ARGUMENT...: the report, with the rows that differ only in their address as one.
sums() {
    everprof report --format json --by "$@" 2>/dev/null | jq -cS '{selected, unnamed, events, rows:
        (.rows | group_by([.event, .app, .time, .symbol]) | map((.[0] | {event, app, time, symbol})
            + {samples: map(.samples) | add, count: map(.count) | add}))}'
}

# agrees KEYS ARGUMENT...
agrees() {
    local expected
    expected=$(sums "$1,address" "${@:2}")
    contains "$expected" '"symbol":"' && same "$(sums "$@")" "$expected"
}

# Not by --event, for which every store would be surveyed before any counts are read.
cycles() {
    everprof report --format json --by symbol "$@" 2>/dev/null |
        jq -r '[.rows[] | select(.event == "cycles") | "\(.symbol) \(.samples)"] | join("|")'
}

ALL_NAMES='outer 8192|inner 4096|hidden 2048|null 1024'

@test "an image with all its symbols has the same rows as by address" {
    build_library
    wide_store store full.so
    same "$(cycles)" "$ALL_NAMES"
    agrees symbol
    agrees app,symbol
    agrees symbol --app a
    agrees symbol --symbol inner
    same "$(everprof report --by app --format json --event cycles | jq .unnamed)" 1024
}

@test "so has a folded day, whose periods varied" {
    build_library
    wide_store store full.so 'thin'
    same "$(cycles)" "$ALL_NAMES"
    agrees symbol
}

@test "a debug file still divides and names the functions of a stripped image" {
    build_library
    wide_store store stripped.so
    same "$(cycles)" 'outer 12288|null 3072'
    same "$(cycles --debug-dir debug)" "$ALL_NAMES"
    agrees symbol --debug-dir debug
}

@test "so does another store that has all the symbols, whichever is read first" {
    build_library
    wide_store store stripped.so
    make_store other <<END
host other
event faults
task t pid=1
image lib path=/gone.so elf=full.so
slice 2026-03-01T10:00:00Z
count t lib $start 1
END
    same "$(cycles --store store --store other)" "$ALL_NAMES"
    same "$(cycles --store other --store store)" "$ALL_NAMES"
}
