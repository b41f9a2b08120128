#!/usr/bin/env bats

load ../reading
load ../functions
load ../stacks

need_pprof() {
    command -v go >/dev/null || skip "needs golang-go, which make test-all installs"
}

# top OPTION...: pprof's functions, as "flat cumulative name|...".
top() {
    go tool pprof -top -nodefraction=0 -sample_index=samples "$@" out |
        sed -nE 's/^ *([0-9]+) +[0-9.]+% +[0-9.]+% +([0-9]+) +[0-9.]+%  /\1 \2 /p' | paste -sd'|'
}

@test "pprof's flat and cumulative totals are those of the reports" {
    need_pprof
    stack_store
    everprof export --format pprof -o out
    same "$(top)" "470 620 parse|320 320 memcpy|80 80 schedule|70 190 query|60 860 main|0 80 [db]|\
0 70 [stack cut]|0 30 [stack failed]|0 50 ns::scan(char const*)"
    run -0 go tool pprof -top out
    contains "$output" "Duration: 30s, Total samples = 1000us"
    contains "$output" "Stacks: 7.0% cut, 3.0% failed"
}

@test "pprof selects by labels" {
    need_pprof
    stack_store
    everprof export --format pprof -o out
    same "$(top -tagfocus=tid=8)" "150 150 memcpy|0 150 main|0 150 parse"
    same "$(top -tagfocus=container="$CONTAINER")" "$(top -tagfocus=app=/usr/bin/db)"
    contains "$(top -tagfocus=unit=app@1.service)" "470 620 parse|200 200 memcpy|"
}

@test "pprof selects by job and by rank, even rank 0" {
    need_pprof
    make_store <<END
$(declarations)
task first pid=20 job=41 rank=0
task second pid=21 job=41 rank=1
task other pid=22 job=solo
slice 2026-03-01T10:00:00Z
count first app parse 5
count second libc memcpy 3
count other db query 2
count main kernel schedule 1
END
    everprof export --format pprof -o out
    same "$(top -tagfocus=rank=0)" "5 5 parse"
    same "$(top -tagfocus=rank=1)" "3 3 memcpy"
    same "$(top -tagfocus=job=solo)" "2 2 query"
    same "$(top -tagfocus='job=^41$')" "5 5 parse|3 3 memcpy"
}

@test "pprof gets mappings, build IDs, lines and inlined frames, and needs no binary" {
    need_pprof
    inlined_store
    everprof export --format pprof -o out
    cp /bin/true nest
    contains "$(go tool pprof -raw out)" "$PWD/nest 1234abcd [FN][FL][LN][IN]"
    same "$(top -lines)" "70 70 leaf $PWD/nest.c:1|30 100 inner $PWD/nest.c:2 (inline)|\
0 100 main $PWD/nest.c:5|0 100 middle $PWD/nest.c:3 (inline)|0 100 outer $PWD/nest.c:4"
}

# fields: the mappings, locations and functions of `out` in the file's order, as "KIND ID", and for
# a function also its name and start line.
fields() {
    python3 - <<'END'
import gzip

def parse(data):
    stream = iter(data)
    def number(byte):
        return byte if byte < 128 else byte - 128 + 128 * number(next(stream))
    for byte in stream:
        key, value = number(byte), number(next(stream))
        yield key >> 3, bytes(next(stream) for _ in range(value)) if key & 7 == 2 else value

parts = list(parse(gzip.open("out").read()))
strings = [value.decode() for key, value in parts if key == 6]
for key, value in parts:
    if key in (3, 4, 5):
        field = dict(parse(value))
        more = [strings[field[2]], field.get(5, 0)] if key == 5 else []
        print(["mapping", "location", "function"][key - 3], field[1], *more)
END
}

start_lines() {
    fields | awk '$1 == "function" { print $3 "=" $4 }' | sort | xargs
}

@test "ids count up from 1 in the file's order" {
    stack_store
    for selection in "" --app=db --symbol=memcpy; do
        everprof export --format pprof ${selection:+"$selection"} -o out
        fields >listed
        same "$(cut -d' ' -f1 listed | sort -u | xargs)" "function location mapping"
        same "$(awk '$2 != ++n[$1]' listed)" ""
    done
}

@test "functions have their start lines, inlined or not, also from an archive" {
    inlined_store
    everprof export --format pprof -o out
    same "$(start_lines)" "inner=2 leaf=1 main=5 middle=3 outer=4"
    everprof export --format pprof --no-inline -o out
    same "$(start_lines)" "leaf=1 main=5 outer=4"
    everprof archive -o all.epa
    rm nest
    everprof export --format pprof --store all.epa -o out
    same "$(start_lines)" "inner=2 leaf=1 main=5 middle=3 outer=4"
}

@test "a Go function has its start line" {
    need_pprof
    printf '%s\n' 'package main' '' 'func main() {' 'println(1)' 'println(2)' '}' >p.go
    go build -o p p.go
    make_store <<END
event cpu-clock
task p pid=1
image p elf=$PWD/p
slice 2026-03-01T10:00:00Z
count p p main.main 1
count p p main.main+32 1
END
    everprof export --format pprof -o out
    same "$(start_lines)" main.main=3
}

@test "DWARF that cannot be read gets a notice where only inlined frames were asked for" {
    inlined_store
    objcopy --remove-section .debug_abbrev nest
    contains "$(everprof export --format folded 2>&1)" "$PWD/nest: the DWARF in $PWD/nest is damaged"
    contains "$(everprof archive -o all.epa 2>&1)" "$PWD/nest: the DWARF in $PWD/nest is damaged"
}

@test "each event has its samples and its count" {
    need_pprof
    make_store <<END
$(declarations)
event faults period=7
slice 2026-03-01T10:00:00Z
count main app parse 5
count main libc memcpy 3 event=faults
END
    everprof export --format pprof -o out
    same "$(top -sample_index=cpu-clock-samples)" "5 5 parse"
    same "$(top -sample_index=faults)" "21 21 memcpy"
}

@test "awkward names reach pprof as text, and an empty profile is valid" {
    need_pprof
    awkward_stack_store
    everprof export --format pprof -o out
    same "$(top | tr -s x)" '4 6 bad�\x01|3 10 (7) x;y\x0afn=z 5|2 2 </script>") |1 1 x'
    everprof export --format pprof --app none --allow-empty -o out
    contains "$(go tool pprof -raw out)" "Samples: 0 selected of 10"
}

@test "the profile is gzip, and a failed write is a failure" {
    stack_store
    everprof export --format pprof | gzip -t
    refused 1 "No space left" export --format pprof -o /dev/full
}

@test "pprof has the functions of runtimes, with their lines and first lines" {
    need_pprof
    function_store
    everprof export --format pprof -o out
    contains "$(top)" "220 250 com.acme.Orders.price"
    contains "$(top)" "0 450 Cart.total|"
    run -0 go tool pprof -raw out
    [[ $output =~ Cart.total\ /srv/shop/cart.py:12(:0)?\ s=10 ]]
}
