#!/usr/bin/env bats

load simulation

SPIN="fork 1 100
exec 100 a"
PMU="pmu cpu 4 0-1"

counts() {
    report '[.rows[] | "\(.event) \(.symbol) \(.samples) \(.count)"] | sort | join("|")' --by symbol
}

@test "without a PMU the default falls back to cpu-clock, and says so" {
    simulate <<END
$SPIN
daemon --stacks=none --rate=100
run 100 0x401000 1s
END
    logged "no PMU), so cpu-clock is sampled"
    same "$(report '[.rows[] | .event, .samples, (.count / 1e8 | round)]')" '["cpu-clock",99,10]'
}

@test "without a PMU a hardware event fails clearly" {
    refused "cannot sample instructions: this machine has no hardware counters" <<END
daemon --stacks=none --event=instructions
END
}

@test "a start that the kernel refuses leaves the sampling as it was" {
    simulate <<END
$PMU
event branches refuse=ENOENT
$SPIN
daemon --stacks=none
sample 100 0x401000 3
$ ! everprof start --event branches 2>refusal
sample 100 0x401000 5
END
    grep "cannot sample branches: this CPU or kernel does not offer it" refusal
    same "$(rows symbol)" "alpha 8"
}

@test "a set leaves out the event that the CPU lacks, and says so" {
    simulate <<END
$PMU
event branch-misses refuse=ENOENT
$SPIN
daemon --stacks=none --event=@branch
sample 100 0x401000 3
END
    logged "branch-misses is left out"
    same "$(report '[.rows[].event | select(startswith("branch"))]')" '["branches"]'
}

@test "a rate above the kernel's limit is clamped, and said" {
    simulate <<END
put /proc/sys/kernel/perf_event_max_sample_rate 500
$SPIN
daemon --stacks=none --rate=20000
run 100 0x401000 2s
END
    logged "sampled at 500 Hz, the kernel's limit"
    same "$(report '.samples | . >= 990 and . <= 1000')" true
}

@test "precise sampling steps down to what is accepted, and says so" {
    simulate <<END
$PMU
event cycles precise=2
event instructions precise=0
$SPIN
daemon --stacks=none --event=cycles:ppp@1000,instructions:p@2000
sample 100 0x401000 3
END
    logged "cycles:ppp is sampled with precision 2, not 3"
    logged "instructions:p is sampled with precision 0, not 1"
    same "$(counts)" "cycles:pp alpha 3 3000|instructions alpha 3 6000"
}

@test "an event for one mode gets no sample of the other" {
    simulate <<END
$PMU
$SPIN
daemon --stacks=none --event=cycles:u@1000,instructions:k@1000
sample 100 0x401000 3
sample 100 vfs_read 5
END
    same "$(counts)" "cycles:u alpha 3 3000|instructions:k vfs_read 5 5000"
}

MULTIPLEXED="$PMU
event cycles per-second=2000000000 share=25
event instructions per-second=3000000000 share=50
$SPIN
daemon --stacks=none --event=cycles@50000000,instructions@100000000"

@test "multiplexed events are scaled to what happened, slice by slice" {
    simulate <<END
$MULTIPLEXED
run 100 0x401000 24s cpu=0-1
$ everprof dump
event cycles share=100
event instructions share=20
run 100 vfs_read 10s
END
    cycles="cycles alpha 480 96000000000|cycles vfs_read 400 20000000000"
    instructions="instructions alpha 720 144000000000|instructions vfs_read 60 30000000000"
    same "$(counts)" "$cycles|$instructions"
    same "$(report '[.rows[].ipc | values]')" "[1.5,1.5]"
}

@test "multiplexed events are scaled when the daemon was held up for several slices" {
    simulate <<END
$MULTIPLEXED
freeze
run 100 0x401000 34s
turn
END
    same "$(counts)" "cycles alpha 340 68000000000|instructions alpha 510 102000000000"
}

# retune SCRIPT: instructions come 10 times as fast as the first period supposes.
retune() {
    written=$(simulate <<END
$PMU
event instructions per-second=20000000000
$SPIN
daemon --stacks=none --event=instructions --rate=20
$1
$ everprof status --format json >status.json
account instructions
END
    )
    same "$(report '.rows[] | "\(.samples) \(.count)"')" "$written"
}

@test "a guessed period is retuned either way, and each sample keeps the period it was taken at" {
    retune "tick 250ms
run 100 0x401000 19750ms
$ everprof status --format json >fast.json
event instructions per-second=4000000000
run 100 0x401000 25s"
    same "$(jq '.events[0].period / 1e8 | round' fast.json status.json | xargs)" "10 2"
}

@test "a period that the kernel refuses is not recorded" {
    retune "event instructions per-second=200000000 least-period=50000000
run 100 0x401000 20s"
    same "$(jq '.events[0].period / 1e7 | round' status.json)" 10
}

@test "samples keep their period when the daemon retunes late" {
    retune "freeze
run 100 0x401000 4s
turn
run 100 0x401000 20s"
    same "$(jq '.events[0].period / 1e8 | round' status.json)" 10
}

@test "throttling is reported as the samples that it cost" {
    simulate <<END
$SPIN
daemon --stacks=none --event=cpu-clock@100000
run 100 0x401000 6ms
throttle cpu-clock 4ms
run 100 0x401000 9ms cpu=1
throttle cpu-clock 1ms cpu=1
END
    same "$(report '[.samples, .throttled, .throttled_percent, .lost]')" "[150,50,25,0]"
}

@test "nothing is sampled between stop and start, and what changed meanwhile is known" {
    simulate <<END
$SPIN
daemon --stacks=none --event=cpu-clock@10000000
run 100 0x401000 2s
$ everprof stop
exec 100 b
run 100 0x401000 30s
$ everprof start --event cpu-clock@5000000
run 100 0x401000 2s
END
    same "$(counts)" "cpu-clock alpha 200 2000000000|cpu-clock beta 400 2000000000"
    same "$(report '.gaps | length')" 1
}
