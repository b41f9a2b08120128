#!/usr/bin/env bats
# diff by other keys, with callees counted in, and of waits.

load ../reading
load ../waits

RANGES=(--since 2026-03-01T10:01:00Z --until 2026-03-01T10:02:00Z)

# changes FIELDS OPTION...: those fields of the significant rows, in the default base.
changes() {
    everprof diff "${RANGES[@]}" --format json "${@:2}" |
        jq -r "[.rows[] | select(.significant) | [$1] | map(tostring) | join(\" \")] | join(\"|\")"
}

cpu_store() {
    make_store <<END
$(wait_declarations)
slice 2026-03-01T09:59:00Z seconds=60 stacks=1
count db db query 50000
slice 2026-03-01T10:00:00Z seconds=60 stacks=1
count main libc memcpy 2000 from=app:main,app:parse
count main libc memcpy 2000 from=app:main,app:park
count db db query 6000
slice 2026-03-01T10:01:00Z seconds=60 stacks=1
count main libc memcpy 2000 from=app:main,app:parse
count main libc memcpy 2000 from=app:main,app:park
count main libc memcpy 1500 from=app:main,app:flush
count main app take_lock 1500 from=app:main,app:flush,app:flush
count main kernel schedule 1000 from=app:main,app:_ZN2ns4scanEPKc,libc:poll
count db db query 3000
END
}

@test "the base is by default the equally long range before, and rows go by any keys" {
    cpu_store
    same "$(changes '.unit, .base.samples, .new.samples' --by unit --app app)" "app@1.service 4000 8000"
    same "$(changes '.command, .change_percent + 0' --by command)" "app 40|db -30"
    same "$(changes '.pid, .image, .symbol' --by process,symbol --image libc.so.6)" "7 libc.so memcpy"
    run -3 everprof diff "${RANGES[@]}" --by command --fail-above 10
    contains "$output" "command app rose from 40.0% to 80.0%"
    refused 2 "cannot pair rows by time" diff "${RANGES[@]}" --by time
    refused 2 "the page has rows by function" diff "${RANGES[@]}" --by unit --format html
}

@test "inclusive rows count a stack once, and start with one function for each change" {
    cpu_store
    run -0 changes '.symbol, .leads, .new.samples' --inclusive
    [[ $output == "flush true 3000|ns::scan(char const*) true 1000|"* ]]
    contains "$output" "|main false 8000|"
    [[ $output == *"|query true 3000" ]]
    [[ $(everprof diff "${RANGES[@]}" --inclusive) =~ \>\ +app\ +flush ]]
}

# client_slice START LOCK-MS RUN-MS: eight clients, which wait for their sockets for the rest.
client_slice() {
    echo "slice $1 seconds=60 stacks=1"
    echo "wait pool kernel do_poll 60000 state=io ran=0 from=app:main,app:park,libc:poll"
    for i in {1..8}; do
        echo "task c$i pid=7 tid=10$i app=/opt/app/bin/app"
        echo "count c$i app parse $3"
        echo "wait c$i kernel do_poll $((60000 - $2 - $3)) state=io from=app:main,app:parse,app:park,libc:poll"
        (($2 == 0)) ||
            echo "wait c$i kernel do_poll $2 state=lock from=app:main,app:flush,app:take_lock,app:park,libc:poll"
    done
}

convoy_store() {
    make_store <<END
$(wait_declarations)
$(client_slice 2026-03-01T10:00:00Z 0 6000)
$(client_slice 2026-03-01T10:01:00Z 45000 1000)
END
}

@test "a diff of waits names the lock's function, and not main, the kernel or a shared wrapper" {
    convoy_store
    [[ $(changes '.command, .state, .base.threads + 0, .new.threads + 0' --waits) == "app lock 0 6|app io 7.2 "* ]]
    [[ $(changes .symbol --waits --inclusive) == "take_lock|flush|parse" ]]
    same "$(changes '.symbol, .new.threads + 0' --waits --inclusive --state lock | cut -d'|' -f1)" "take_lock 6"
    run -0 everprof diff "${RANGES[@]}" --waits
    contains "$output" "from 7.20 to 7.87 threads waiting"
    contains "$output" "left out 1 thread that did not run"
    everprof diff "${RANGES[@]}" --waits --format html -o diff.html
    grep -q take_lock diff.html
}

@test "less CPU time with more waiting points to waits" {
    convoy_store
    contains "$(everprof diff "${RANGES[@]}" 2>&1)" "rose from 0.0 to 6.0; add --waits --inclusive"
    rm -r store
    cpu_store
    [[ $(everprof diff "${RANGES[@]}" --app db 2>&1) != *--waits* ]]
}

# Only the new side has these 50 seconds, in 10 slices.
new_waits() {
    rm -rf store
    {
        wait_declarations
        for minute in 0 1; do
            for second in {00..55..5}; do
                echo "slice 2026-03-01T10:0$minute:${second}Z seconds=5"
                echo "wait worker kernel do_poll 2000 state=io"
                ((minute == 0 || 10#$second >= 50)) || echo "wait main kernel futex_wait 5000 state=lock $1"
            done
        done
    } | make_store
    changes .state --waits --idle
}

@test "many looks at one long wait are no evidence of a change, and as many short waits are" {
    same "$(new_waits "ran=1 n=5")" lock
    same "$(new_waits ran=0)" ""
}

@test "a side that is only partly covered does not seem to wait less" {
    make_store <<END
$(wait_declarations)
slice 2026-03-01T10:00:00Z seconds=60
wait main kernel futex_wait 54000 state=lock
slice 2026-03-01T10:01:00Z seconds=10
wait main kernel futex_wait 9000 state=lock
waits off
slice 2026-03-01T10:01:10Z seconds=50
END
    run -0 everprof diff "${RANGES[@]}" --waits
    contains "$output" "from 0.90 to 0.90 threads waiting"
    contains "$output" "50s of the range has no waits"
    refused 1 "no waits were sampled in that time" diff --waits --since 2026-03-01T10:01:30Z \
        --until 2026-03-01T10:02:00Z --base-since 2026-03-01T10:00:00Z
}
