#!/usr/bin/env bats
# Exact counts, and the scaling of samples, where counters are few.

load simulation

MACHINE="pmu cpu 4 0-1
event cycles per-second=2000000000
event instructions per-second=3000000000
event branches per-second=400000000
event branch-misses per-second=8000000
fork 1 100
exec 100 a"

# counts [OPTION...]: each row, with its count in millions and its running share.
counts() {
    everprof stat --format json "$@" | jq -r '.rows
        | map([(.cpu | values), .event, (.count | if . then . / 1e6 | round else . end),
               (.running_percent | round)] | map(tostring) | join(" ")) | join("|")'
}

@test "cycles and instructions are counted by default, by CPU and by slice" {
    simulate <<END
$MACHINE
daemon --stacks=none
run 100 0x401000 4s cpu=0-1
wait 6s
$ everprof rotate
run 100 0x401000 3s cpu=1
END
    same "$(counts --by cpu)" \
        "0 cycles 8000 100|0 instructions 12000 100|1 cycles 14000 100|1 instructions 21000 100"
    same "$(counts --since 2020-01-01T00:00:10Z)" "cycles 6000 100|instructions 9000 100"
    same "$(everprof stat --format json | jq -c '.ratios[] | [.name, .value]')" '["ipc",1.5]'
    same "$(report '[.events[].name]')" '["cycles"]'
}

@test "the default leaves the last counter to cycles, as beside the NMI watchdog" {
    simulate <<END
$MACHINE
counters 1 0
counters 2 1
daemon --stacks=none --event=cycles@20000000
run 100 0x401000 80s cpu=0-1
END
    same "$(report '[.samples, .events[0].running_percent]')" "[16000,100]"
    same "$(counts --by cpu)" \
        "0 cycles 160000 100|0 instructions null 0|1 cycles 160000 100|1 instructions 240000 100"
    same "$(everprof stat --format json | jq -c '.ratios[] | [.value, (.running_percent | round)]')" "[1.5,50]"
    logged "the default exact counts pause"
}

@test "the default gives way when others take the counters, and comes back" {
    simulate <<END
$MACHINE
daemon --stacks=none --event=cycles@20000000
counters 1 0
run 100 0x401000 29750ms
counters 4 0
run 100 0x401000 60s
END
    same "$(counts --cpu 0 --until 2020-01-01T00:00:10Z)" "cycles 19500 50|instructions 29250 50"
    same "$(counts --cpu 0 --since 2020-01-01T00:00:10Z --until 2020-01-01T00:00:30Z)" \
        "cycles 40000 100|instructions null 0"
    same "$(counts --cpu 0 --since 2020-01-01T00:01:10Z)" "cycles 40000 100|instructions 60000 100"
}

@test "named counts replace the default, take turns, and follow a reload" {
    echo "count = @branch" >conf
    simulate <<END
$MACHINE
counters 2 0-1
daemon --stacks=none --config=$PWD/conf
run 100 0x401000 9750ms cpu=0-1
$ echo "count = none" >conf && everprof reload
run 100 0x401000 15s
END
    same "$(counts --until 2020-01-01T00:00:10Z)" \
        "branch-misses 156 50|branches 7800 50|cycles 39000 50|instructions 58500 50"
    same "$(counts --since 2020-01-01T00:00:20Z)" "cycles 10000 100"
}

@test "a count that the machine lacks is refused by name, and left out of a set" {
    refused "cannot count branches: this machine has no counter" <<<"daemon --count=branches"
    simulate <<<"daemon --stacks=none --count=@cpu,page-faults
wait 2s"
    logged "instructions is not counted: this CPU lacks it"
    same "$(everprof stat --format json | jq -c '[.rows[].event]')" '["cpu-clock","page-faults"]'
    run everprofd --check --config=/dev/null --count=cycles@1000
    [[ $status == 2 && $output == *"takes no period"* ]]
}

@test "a counter that stays at 0 on busy CPUs is not taken for a count of 0" {
    simulate <<END
$MACHINE
event instructions per-second=0
daemon --stacks=none --event=cycles@20000000
run 100 0x401000 5s
END
    same "$(counts)" "cycles 10000 100|instructions null 0"
}

@test "each type of core is counted, and so is a CPU that comes back" {
    simulate <<END
${MACHINE/pmu cpu 4 0-1/online 0-2}
pmu cpu_core 4 0-1
pmu cpu_atom 10 2
daemon --stacks=none
run 100 0x401000 2s cpu=0-2
online 0,2
wait 2s
online 0-2
wait 2s
$ everprof status >/dev/null
run 100 0x401000 1s cpu=1
END
    same "$(counts --by cpu --event instructions)" \
        "0 instructions 6000 100|1 instructions 9000 100|2 instructions 6000 100"
}

@test "samples are scaled by the share of their own CPU, and reports give the share" {
    simulate <<END
$MACHINE
counters 1 1
daemon --stacks=none --event=cycles@10000000,instructions@10000000,branches@10000000,branch-misses@100000
run 100 0x401000 4s cpu=0
run 100 vfs_read 4s cpu=1
END
    same "$(report '[.rows[] | [.symbol, .samples, .count]]' --event cycles)" \
        '[["alpha",800,8000000000],["vfs_read",200,8000000000]]'
    same "$(report '.events[].running_percent' --event cycles)" 62.5
    everprof report --event cycles | grep -E '^Running:? +cycles ran 62.5% of the time'
    same "$(counts --by cpu --event cycles)" "0 cycles 8000 100|1 cycles 8000 25"
    everprof check
}
