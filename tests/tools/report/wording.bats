#!/usr/bin/env bats
# Names that are pasted from one command into another, and slips of the hand.

load ../reading
load ../functions

# Two builds of one program, a library with a version, and copies that a compiler made.
builds_store() {
    make_store <<END
event cpu-clock period=100000000
task main pid=7 comm=app app=/opt/app
image old path=/opt/app
symbol old match.lto_priv.0 0x401000 0x100
symbol old match.lto_priv.0.cold 0x401100 0x100
symbol old matcher 0x401200 0x100
image new path=/opt/app
symbol new other 0x401000 0x100
image ssl path=/lib/libssl.so.3
symbol ssl encrypt 0x401000 0x100
slice 2026-03-01T10:00:00Z
count main old match.lto_priv.0 100
count main old match.lto_priv.0.cold 20
count main old matcher 30
seal
slice 2026-03-01T11:00:00Z
count main new other 40
count main ssl encrypt 10
END
}

selected() {
    everprof report --format json "$@" | jq .selected
}

@test "the names that diff prints select the same samples in report" {
    builds_store
    everprof diff --base-until 2026-03-01T10:30:00Z --since 2026-03-01T10:30:00Z >text
    grep -E 'app +match$' text
    grep -E 'libssl.so +encrypt$' text
    same "$(selected --symbol match) $(selected --function match) $(selected libssl.so)" '120 120 10'
    same "$(selected --symbol match.lto_priv.0)" 100
}

@test "an image can be pasted with the build that text puts after it" {
    builds_store
    local label
    label=$(everprof report | sed -nE 's/.*(app \([0-9a-f]{8}\)) +other$/\1/p')
    same "$(selected "$label") $(selected --symbol 'matcher (inlined)')" '40 30'
}

@test "--by time gives the CPUs in use, and list says when each build was seen" {
    builds_store
    everprof report --by time --step 1h >text
    grep -E ' 150 +1\.50 +2026-03-01 10:00:00' text
    grep -E ' 50 +0\.50 +2026-03-01 11:00:00' text
    everprof list >text
    grep -E '^ +150 .* 2026-03-01 10:00 +2026-03-01 10:00 +/opt/app$' text
    grep -E '^ +40 .* 2026-03-01 11:00 +2026-03-01 11:00 +/opt/app$' text
    same "$(everprof list --pid 7 --format json libssl.so.3 | jq -r '.images[] | .from, .to' | xargs)" \
        '2026-03-01T11:00:00Z 2026-03-01T11:00:10Z'
}

@test "the ending of the file of -o chooses the format" {
    builds_store
    everprof report -o out.json
    jq -e '.selected == 200' out.json
    everprof export -o out.html
    grep -qi '<!doctype html>' out.html
    everprof report --format csv -o csv.json
    grep -q '^event,' csv.json
    run -2 everprof report -o report.html
    contains "$output" 'everprof export --format html'
}

@test "likely slips get the right suggestion" {
    local slip
    for slip in '--last 5m=--since' '--from 5m=--since' '--json=--format json' '-p 7=--pid' \
        '-n 5=--top' '--sinse 5m=--since'; do
        # shellcheck disable=SC2086 # an option and its value
        run -2 everprof report ${slip%=*}
        contains "$output" "did you mean ${slip#*=}?"
    done
    run -2 everprof flamegraph
    contains "$output" "did you mean 'export -o profile.html'?"
    run -2 everprof export --format flamegraph
    contains "$output" '--format html'
}

@test "a runtime's function can be pasted with its file and line" {
    function_store
    local label='<module> (shop/main.py:1)'
    contains "$(everprof report --by line,function)" "$label"
    same "$(selected --function "$label") $(selected --function '<module> (lib/main.py:1)')" '40 50'
    same "$(selected --function 'Cart.total (cart.py)')" "$(selected --function Cart.total)"
    same "$(everprof report --callees "$label" --format json | jq '.focus[0].samples')" \
        "$(everprof export --format folded 2>/dev/null | grep -F "$label" | awk '{ n += $NF } END { print n }')"
    refused 1 "no function matches" report --function '<module> (hop/main.py:1)'
}

@test "in text, --inclusive leaves out the frames that only start the program" {
    make_store <<END
event cycles
task t pid=7 app=/opt/app
image app path=/opt/app
symbol app _start 0x401000 0x100
symbol app main 0x401100 0x100
symbol app serve 0x401200 0x100
image libc path=/lib/libc.so.6
symbol libc __libc_start_main 0x401000 0x100
symbol libc write 0x401100 0x100
symbol libc copy 0x401200 0x100
slice 2026-03-01T10:00:00Z stacks=1
count t libc copy 100 from=app:_start,libc:__libc_start_main,app:main,app:serve,libc:write
END
    everprof report --inclusive >text
    grep -E '^Outer +3 frames' text
    same "$(awk '/^ *100.0%/ { print $NF }' text | xargs)" 'copy write serve'
    same "$(everprof report --inclusive --top 0 | grep -c '^ *100.0%')" 6
    same "$(everprof report --inclusive --format json | jq '.rows | length')" 6
}

@test "a process, a thread and a container can be pasted as text shows them" {
    local id=3f1c2a9b7d103f1c2a9b7d103f1c2a9b7d103f1c2a9b7d103f1c2a9b7d101234
    make_store <<END
event cycles
task one pid=7 tid=8 comm=app cgroup=/docker/$id container=shop
task two pid=9 comm=app
image app path=/opt/app
symbol app main 0x401000 0x100
slice 2026-03-01T10:00:00Z
count one app main 30
count two app main 5
END
    contains "$(everprof report --by thread,container)" 'app (7/8)  shop (3f1c2a9b7d10)'
    same "$(selected --pid 'app (7)') $(selected --tid 'app (7/8)') $(selected --pid 'app (7/8)')" '30 30 30'
    same "$(selected --container 'shop (3f1c2a9b7d10)')" 30
}
