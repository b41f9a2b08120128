#!/usr/bin/env bats

load simulation

SPIN="fork 1 100
exec 100 a"

@test "exactly the online CPUs are sampled" {
    simulate <<END
online 0,2-3
$SPIN
daemon --stacks=none --per-cpu=yes --event=cpu-clock@10000000
run 100 0x401000 2s cpu=0,2-3
END
    logged "on 3 CPUs"
    same "$(rows cpu)" "0 200|2 200|3 200"
    same "$(report '[.unsampled_ns, .busy_percent]')" "[0,100]"
}

@test "a CPU that goes offline and comes back is sampled again, and its gap recorded" {
    simulate <<END
$SPIN
daemon --stacks=none --per-cpu=yes --event=cpu-clock@10000000
run 100 0x401000 1750ms cpu=0-1
online 0
run 100 0x401000 3s
online 0-1
run 100 0x401000 1s cpu=0-1
run 100 0x401000 2s cpu=0-1
END
    # The daemon learns of each change at its next look, a second later.
    same "$(rows cpu,symbol)" "0 alpha 775|1 alpha 375"
    same "$(report '.unsampled_ns / 1e6 | round')" 1000
}

@test "a CPU that was away between two looks is noticed, with what ran on it" {
    simulate <<END
$SPIN
daemon --stacks=none --per-cpu=yes
sample 100 0x401000 3 cpu=1
wait 750ms
online 0
online 0-1
exec 100 b cpu=1
sample 100 0x401000 5 cpu=0
wait 1s
sample 100 0x401000 7 cpu=1
END
    same "$(rows cpu,symbol)" "0 null 5|1 alpha 3|1 beta 7"
    same "$(report '.unsampled_ns / 1e6 | round')" 1000
}

@test "a CPU that was away without a uevent, as in a suspend, is sampled again" {
    simulate <<END
$SPIN
put /sys/kernel/uevent_seqnum 7
daemon --stacks=none --per-cpu=yes --slice=2s
online 0
online 0-1
put /sys/kernel/uevent_seqnum 7
wait 5s
sample 100 0x401000 7 cpu=1
END
    same "$(rows cpu,symbol)" "1 alpha 7"
}

@test "a CPU that was offline at the start is sampled when it comes" {
    simulate <<END
$SPIN
daemon --stacks=none --per-cpu=yes
online 0-1,5
turn
sample 100 0x401000 3 cpu=5
END
    same "$(rows cpu,symbol)" "5 alpha 3"
}

@test "every type of core is sampled, each at its own period" {
    simulate <<END
online 0-3
pmu cpu_core 4 0-1
pmu cpu_atom 10 2-3
put /sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq 5000000
put /sys/devices/system/cpu/cpu2/cpufreq/cpuinfo_max_freq 2000000
$SPIN
daemon --stacks=none --per-cpu=yes --rate=100
sample 100 0x401000 10 cpu=0-3
END
    logged "sampling cycles on 4 CPUs"
    same "$(report '[.rows[] | [.event, .cpu, (.count / 1e7 | floor)]] | sort' --by cpu)" \
        '[["cycles",0,50],["cycles",1,50],["cycles",2,20],["cycles",3,20]]'
}

SIX=cycles,instructions,branches,branch-misses,cache-references,cache-misses

@test "224 CPUs with 6 events are sampled from a soft limit of 1,024 descriptors" {
    (($(ulimit -Hn) >= 2048)) || skip "the hard limit on descriptors is below 2,048"
    ulimit -Sn 1024
    simulate <<END
online 0-223
pmu cpu 4 0-223
$SPIN
daemon --stacks=none --per-cpu=yes --event=$SIX
sample 100 0x401000 2 cpu=0-223
END
    same "$(report '[.rows | length, (map(.samples) | unique)]' --by cpu,symbol)" "[1344,[2]]"
}

@test "a hard limit on descriptors that is too low is named" {
    (
        ulimit -n 256
        refused "raise the hard limit" <<END
online 0-63
pmu cpu 4 0-63
daemon --stacks=none --event=$SIX
END
    )
}

@test "rings shrink to the memory that may be locked, and lose nothing" {
    simulate <<END
lockable 100K
$SPIN
daemon --stacks=none --event=cpu-clock@100000
run 100 0x401000 1s cpu=0-1
END
    logged "to fit the limit on locked memory"
    same "$(rows symbol) $(report .lost)" "alpha 20000 0"
}

@test "with no memory to lock, the daemon says which limit to raise" {
    refused "ulimit -l" <<END
lockable 0
daemon --stacks=none
END
}

@test "ring-memory caps the rings of all CPUs together" {
    simulate <<'END'
online 0-63
daemon --stacks=none --ring-memory=4M
$ everprof status --format json >status.json
END
    logged "to fit ring-memory"
    same "$(jq .ring_bytes status.json)" $((4 << 20))
}

@test "snapshots shrink with rings that could not hold three of them" {
    simulate <<END
$SPIN
daemon --ring-memory=64K --event=cpu-clock@10000000
run 100 0x401000 1s cpu=0-1
END
    logged "stack-size was lowered to 5K, to fit ring-memory"
    same "$(rows symbol) $(report .lost)" "alpha 200 0"
}

@test "256 CPUs are sampled with the default settings" {
    simulate <<END
online 0-255
$SPIN
daemon
run 100 0x401000 20s cpu=0-255
END
    same "$(report '[.rows[].symbol, (.samples / 256 / 20 | round), .lost]')" '["alpha",49,0]'
}
