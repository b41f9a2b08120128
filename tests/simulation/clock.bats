#!/usr/bin/env bats

load simulation

# The machine starts a quarter of a second into 2020; after this, a slice has just begun.
START="fork 1 100
exec 100 a
daemon --stacks=none --event=cpu-clock@10000000
wait 9750ms"

timeline() {
    rows time "$@" | sed 's/20..-..-..T//g; s/Z//g'
}

@test "slices and epochs end on multiples of their length" {
    simulate <<END
fork 1 100
exec 100 a
daemon --stacks=none --event=cpu-clock@10000000 --rotate=1m
run 100 0x401000 150s
END
    same "$(timeline --step 1m)" "00:00:00 5975|00:01:00 6000|00:02:00 3025"
    same "$(timeline --step 10s --since 2020-01-01T00:02:10Z)" \
        "00:02:10 1000|00:02:20 1000|00:02:30 25"
    same "$(everprof list --format json | jq '.epochs | length')" 3
}

@test "a clock stepped forward leaves a gap, and loses nothing" {
    simulate <<END
$START
run 100 0x401000 5s
step 2h
run 100 0x401000 15s
END
    same "$(timeline --step 1h)" "00:00:00 1000|02:00:00 1000"
    same "$(report '.gaps | length')" 1
}

@test "a clock stepped back overwrites nothing" {
    simulate <<END
$START
run 100 0x401000 20s
$ everprof rotate
run 100 0x401000 5s
step -30s
run 100 0x401000 25s
END
    same "$(timeline --step 10s)" "00:00:10 2000|00:00:20 2000|00:00:30 1000"
}

@test "a clock stepped back by a year, then forward, lets nothing new be removed as old" {
    simulate <<END
$START
run 100 0x401000 10s
$ everprof rotate
step -365d
wait 20s
$ everprof rotate
step 365d
run 100 0x401000 20s
END
    same "$(timeline --step 1h --since 2020-01-01T00:00:00Z)" "00:00:00 2000"
}

@test "a suspend leaves a gap, and every CPU is sampled after it" {
    simulate <<END
$START
run 100 0x401000 5s cpu=0-1
online 0
suspend 8h
online 0-1
turn
run 100 0x401000 15s cpu=0-1
END
    same "$(timeline --step 1h)" "00:00:00 1000|08:00:00 3000"
    same "$(rows process,symbol)" "100 a alpha 4000"
}

# /proc gives a process's start on a clock that runs during a suspend, and records do not.
@test "a process born after a suspend stays one process when /proc is read again" {
    simulate <<END
$START
suspend 8h
wait 1s
fork 1 200
exec 200 b
sample 200 0x401000 3
$ everprof stop && everprof start
sample 200 0x401000 5
END
    same "$(rows process,symbol)" "200 b beta 8"
}

# All samples of one `run` bear one time, so each gives only one.
@test "two builds that ran for parts of a slice are each measured over their own time" {
    simulate <<END
$START
fork 1 101
exec 101 b
wait 9500ms
$(yes 'run 100 0x401000 10ms' | head -80)
wait 2s
$(yes 'run 101 0x401000 10ms' | head -40)
wait 3s
END
    everprof diff --base-image-id "$(report '.rows[0].image_id' a)" \
        --image-id "$(report '.rows[0].image_id' b)" --format json >diff.json
    same "$(jq -c '.totals[0] | [(.base.cpu, .new.cpu) * 100 | round]' diff.json)" "[100,100]"
}
