#!/usr/bin/env bats
# Ranges and steps of time that do not fit the slices.

load ../reading

# steady_store SLICES: ten seconds each, with 100 samples in each of 5 functions.
steady_store() {
    local i f
    {
        printf '%s\n' 'event cpu-clock' 'task t pid=1' 'image app path=/bin/app'
        for f in 1 2 3 4 5; do echo "symbol app f$f 0x40${f}000 16"; done
        for ((i = 0; i < $1; i++)); do
            printf 'slice 2026-03-01T10:%02d:%02dZ\n' $((i / 6)) $((i % 6 * 10))
            for f in 1 2 3 4 5; do echo "count t app f$f 100"; done
        done
        echo "${2:-}"
    } | make_store
}

range() {
    everprof report --format json --since "2026-03-01 $1" ${2:+--until "$2"} |
        jq -r '"\(.from[11:19]) \(.to[11:19]) \(.selected)"'
}

@test "a step is a multiple of the slice, so that steady work has no spikes" {
    steady_store 12
    run -0 --separate-stderr everprof report --by time --step 15s --format json
    same "$(jq -c '[.step_ns / 1e9, ([.rows[].samples] | unique)]' <<<"$output")" '[20,[1000]]'
    contains "${stderr:-}" "widened to 20s"
    for step in --step=1s --top=0; do
        same "$(everprof report --by time $step --format json | jq '.step_ns / 1e9')" 10
    done
}

@test "slices that were cut to one odd length do not change a round step" {
    make_store <<END
event cpu-clock
task t pid=1
image app path=/bin/app
slice 2026-03-01T10:00:01Z seconds=7
count t app 0 5
slice 2026-03-01T10:00:11Z seconds=7
count t app 0 5
END
    same "$(everprof report --by time --step 1m --format json | jq '.step_ns / 1e9')" 60
}

@test "a step is a multiple of the thinned minutes that it reads" {
    steady_store 12 "thin"
    same "$(rows .samples --by time --step 10s)" "3000|3000"
    same "$(everprof report --by time --step 10s --symbol f1 --format json | jq '.step_ns / 1e9')" 60
}

@test "text has rows for every step, which add up to that step" {
    steady_store 24
    run -0 everprof report --by time,symbol
    same "$(grep -oP '10:\d\d:\d\d(?=  f)' <<<"$output" | uniq -c | grep -c '^ *3 ')" 24
    same "$(grep -c ' 200  .*(2 more rows)' <<<"$output")" 24
}

@test "a range that is shorter than a slice is widened to those that it touches" {
    steady_store 6
    same "$(range 10:00:21 10:00:28)" "10:00:20 10:00:30 500"
    same "$(range 10:00:25 10:00:31)" "10:00:20 10:00:40 1000"
    same "$(range 10:00:55)" "10:00:50 10:01:00 500"
    refused 1 "nothing was sampled in that time range" report --since '2026-03-01 10:01:00'
}

@test "longer ranges that meet share no slice" {
    steady_store 6
    same "$(range 10:00:00 10:00:25)" "10:00:00 10:00:30 1500"
    same "$(range 10:00:25 10:01:00)" "10:00:30 10:01:00 1500"
}
