#!/usr/bin/env bats

load ../reading
load ../stacks

# annotated READER OPTION...: the reader's totals and functions, as "10 file:name|...".
annotated() {
    "$1" --auto=no "${@:2}" out >annotated.out 2>annotated.err || return
    cat annotated.err
    # Since Valgrind 3.21 cg_annotate has two tables. The second has rows of "> 10 name:file".
    sed -nE '/^-- File:function/,/^-- Function:file/d; s/\( *[0-9.]+%(, *[0-9.]+%)?\)//g
        s/^> (( *[0-9][0-9,]* )+) *(.*):\?\?\?$/\1???:\3/
        s/ \[(\/.*|\?\?\?|\[.*\])\]$//; s/([0-9]),([0-9])/\1\2/g
        s/ \([0-9a-f]{8}\)$//; s/ +/ /g; s/^ ?([0-9]+ .*)/\1/p' annotated.out | paste -sd'|'
}

@test "cg_annotate reads the flat counts" {
    stack_store
    everprof export --format cachegrind -o out
    same "$(annotated cg_annotate)" \
        "1000 PROGRAM TOTALS|470 ???:parse|320 ???:memcpy|80 ???:schedule|70 ???:query|60 ???:main"
}

@test "callgrind_annotate reads the flat counts" {
    stack_store
    everprof export --format callgrind -o out
    same "$(annotated callgrind_annotate)" "1000 PROGRAM TOTALS|470 ???:parse|320 ???:memcpy|\
80 ???:schedule|70 ???:query|60 ???:main in /opt/app/bin/app"
    contains "$(<annotated.out)" "Stacks: 7.0% cut, 3.0% failed"
}

@test "callgrind_annotate's inclusive costs are exact, with recursion and missing stacks" {
    stack_store
    everprof export --format callgrind -o out
    contains "$(annotated callgrind_annotate --inclusive=yes --threshold=100)" \
        "1000 ???:[all]|660 ???:main in /opt/app/bin/app|620 ???:parse|320 ???:memcpy|\
200 ???:main in /usr/bin/db|190 ???:query|"
}

@test "both readers put the samples beside their source lines" {
    inlined_store
    everprof export --format cachegrind -o out
    cg_annotate out | grep -E '^ *70 \(70\.0+%\) +volatile int sink;'
    everprof export --format callgrind -o out
    contains "$(callgrind_annotate out)" "void inner(void) { leaf(); }
70 (70.00%)  => nest.c:leaf (70x)"
}

@test "each event is a column, with another for its count if the period varied" {
    stack_store
    make_store <<END
$(declarations)
event cpu-clock period=2000
event cycles:u period=7
slice 2026-03-01T10:01:00Z stacks=1
count main app parse 5
count main app parse 3 event=cycles:u
END
    everprof export --format cachegrind -o out
    contains "$(annotated cg_annotate)" "1005 3 1010000 21 PROGRAM TOTALS|475 3 480000 21 ???:parse"
    everprof export --format callgrind -o out
    contains "$(annotated callgrind_annotate)" "1005 3 1010000 21 PROGRAM TOTALS|475 3 480000 21 "
    contains "$(<annotated.out)" "cpu_clock cycles_u cpu_clock_count cycles_u_count"
}

@test "names that look like the format's own syntax stay names" {
    awkward_stack_store
    local expected='10 PROGRAM TOTALS|4 ???:bad�\x01|3 ???:(7) x;y\x0afn=z 5|2 ???:</script>") |1 ???:x'
    everprof export --format cachegrind -o out
    same "$(annotated cg_annotate | tr -s x)" "$expected"
    everprof export --format callgrind -o out
    same "$(annotated callgrind_annotate | tr -s x)" "$expected"
}

@test "functions of one name in two images stay apart" {
    make_store <<END
$(declarations)
symbol db parse 0x401200 0x100
slice 2026-03-01T10:00:00Z stacks=1
count main app parse 5
count db db parse 3
count db db query 2
END
    local expected="10 PROGRAM TOTALS|5 ???:parse in /opt/app/bin/app|3 ???:parse in /usr/bin/db|2 ???:query"
    everprof export --format cachegrind -o out
    same "$(annotated cg_annotate)" "$expected"
    everprof export --format callgrind -o out
    same "$(annotated callgrind_annotate)" "$expected"
}
