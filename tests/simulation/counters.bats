#!/usr/bin/env bats
# What physical PMUs and their drivers do, beyond counting.

load simulation

SPIN="fork 1 100
exec 100 a"
PMU="pmu cpu 4 0-1"

samples() {
    report '[.rows[] | "\(.event) \(.symbol) \(.samples)"] | sort | join("|")' --by symbol
}

@test "time in a virtual machine is the row [guest]" {
    simulate <<END
$PMU
$SPIN
daemon
sample 100 0x401000 3
sample 100 guest 5
END
    same "$(report '[.rows[] | select(.image == "[guest]") | .event, .samples]' --by image)" '["cycles",5]'
}

@test "a PMU that cannot count in guests is still used" {
    simulate <<END
$PMU
event cycles host-only=yes
$SPIN
daemon --stacks=none
sample 100 0x401000 3
sample 100 guest 5
END
    same "$(samples)" "cycles alpha 3"
}

falls_back() {
    simulate <<END
$PMU
event cycles $1
$SPIN
daemon --stacks=none
run 100 0x401000 3s
$ everprof status --format json >status.json
sample 100 vfs_read 7
END
    logged "cycles does not count: $2"
    same "$(jq -r '.events[].name' status.json)" cpu-clock
    grep "did not count, so cpu-clock is sampled" status.json
    [[ $(samples) == *"cpu-clock vfs_read 7" ]]
}

@test "the default falls back from cycles that never get a counter" {
    falls_back share=0 "on some CPUs it gets no counter"
}

@test "the default falls back from cycles that stay at 0" {
    falls_back per-second=0 "its counter stays at 0"
}

@test "a named event that does not count is an error in status until it does, and a rare one is none" {
    simulate <<END
$PMU
event instructions share=0
event cache-misses per-second=0
$SPIN
daemon --stacks=none --event=cycles,instructions,cache-misses
wait 11s
run 100 0x401000 11s
$ everprof status --format json >starved.json
event instructions share=100
run 100 0x401000 11s
$ everprof status --format json >fed.json
END
    same "$(jq -c '[.events[] | select(.error) | .name]' starved.json fed.json | xargs)" "[instructions] []"
    grep "instructions does not count" starved.json
}

@test "a hybrid's CPUs are sampled when they come online, also the first of their type" {
    simulate <<END
online 0
pmu cpu_core 4 0-1
pmu cpu_atom 10 2-3
$SPIN
daemon --stacks=none --per-cpu=yes
online 0-3
wait 2s
$ everprof status >/dev/null
sample 100 0x401000 3 cpu=0-3
END
    same "$(rows cpu)" "0 3|1 3|2 3|3 3"
}

@test "samples that the PMU dropped are counted as lost, with and without the in-kernel helper" {
    for helper in "" helper; do
        simulate <<END
$PMU
$helper
$SPIN
daemon
sample 100 0x401000 3
drop cycles 4
END
    done
    same "$(report '[.samples, .lost]')" "[6,8]"
}

@test "precise periods are multiples of 16, as AMD needs, before and after a retune" {
    simulate <<END
$PMU
event cycles precise=2 ibs=yes per-second=500000000
$SPIN
daemon --stacks=none --event=cycles:p
$ everprof status --format json >first.json
run 100 0x401000 3s
$ everprof status --format json >later.json
END
    same "$(jq '.events[] | .name, .period % 16, (.period / 1e7 | round)' first.json later.json | xargs)" \
        "cycles:p 0 2 cycles:p 0 1"
}

@test "an event that loses its precision is stored without it, and only once" {
    simulate <<END
$PMU
event cycles precise=2 ibs=yes
$SPIN
daemon --stacks=none --event=cycles:up@1001,cycles:u@1001
sample 100 0x401000 3
END
    logged "cycles:up is sampled with precision 0, not 1"
    same "$(samples)" "cycles:u alpha 3"
}

@test "a quiet event's period has a floor, and rises at once when a burst is throttled" {
    simulate <<END
$PMU
event cache-misses per-second=0
$SPIN
daemon --stacks=none --event=cache-misses
run 100 0x401000 62s
$ everprof status --format json >quiet.json
sample 100 0x401000 50
throttle cache-misses 1ms
$ everprof status --format json >burst.json
END
    same "$(jq '.events[0].period' quiet.json burst.json | xargs)" "20001 320017"
    same "$(report '[.rows[] | .samples, .count]')" "[50,1000050]"
}

@test "cycles reach the asked rate on a CPU far below its highest frequency" {
    simulate <<END
$PMU
put /sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq 3800000
event cycles per-second=2000000000
$SPIN
daemon --stacks=none --rate=49
run 100 0x401000 2s
run 100 vfs_read 10s
END
    same "$(report '.rows[] | select(.symbol == "vfs_read") | .samples / 10 | round' --by symbol)" 49
}

@test "a throttled counter has missed what it would have counted, however slow it is" {
    simulate <<END
$PMU
$SPIN
daemon --stacks=none --event=cycles@100000,instructions@20000000
run 100 0x401000 96ms
throttle cycles 4ms
$ everprof dump
run 100 0x401000 98ms
throttle instructions 2ms
END
    same "$(report .throttled)" 40
}

@test "a user thread's stack with no user registers is marked, and a kernel thread's is whole" {
    simulate <<END
$PMU
$SPIN
daemon
sample 100 do_syscall_64 3
sample 0 net_rx_action 5
END
    same "$(everprof export --format folded | grep -F '[stack failed]' | grep -o 'do_syscall_64\|net_rx_action')" do_syscall_64
}

@test "a user event that skids into the kernel goes to the user's address, or else is unknown" {
    simulate <<END
$PMU
$SPIN
daemon --event=cycles:u
sample 100 do_syscall_64 3 skid=yes caller=0x401010
sample 100 do_syscall_64 5 skid=yes
END
    same "$(report '[.rows[] | [.samples, .symbol // .image]] | sort' --by image,symbol)" '[[3,"alpha"],[5,null]]'
}

@test "reading the clock is idle under the idle loop, and work under a softirq" {
    simulate <<END
$PMU
$ sed -i s/vfs_read/local_clock_noinstr/ machine/proc/kallsyms
daemon
sample 0 vfs_read 3 caller=intel_idle
sample 0 vfs_read 5 caller=net_rx_action
END
    same "$(samples)" "cycles local_clock_noinstr 5"
}

@test "a refusal that perf_event_paranoid does not explain names the security policy" {
    refused "allows it; SELinux is enforcing" <<END
put /proc/sys/kernel/perf_event_paranoid 0
put /sys/fs/selinux/enforce 1
event cpu-clock refuse=EACCES
daemon --stacks=none
END
    refused "if that is so already: the kernel's lockdown" <<END
put /sys/kernel/security/lockdown "none integrity [confidentiality]"
event cpu-clock refuse=EPERM
daemon --stacks=none
END
}

# records_at_rate SETTING: a command whose event is 100 times as common as its name suggests, and
# then just as common as that.
records_at_rate() {
    simulate <<END
$PMU
$1
tick 100ms
event cache-misses per-second=500000000
fork 1 100
daemon --stacks=none --follow=100 --event=cache-misses --rate=200
exec 100 a
run 100 vfs_read 1s
run 100 0x401000 2s
event cache-misses per-second=5000000
run 100 net_rx_action 4s
run 100 do_syscall_64 2s
END
    report '.rows | INDEX(.symbol) | map_values([.samples, .count])' --by symbol | tee rows.json
    jq -e '(.alpha[0] / 400 - 1 | fabs) < 0.03 and (.alpha[1] / 1e9 - 1 | fabs) < 0.01 and
        (.vfs_read[1] / 5e8 - 1 | fabs) < 0.02' rows.json
    same "$(report .lost)" 0
}

@test "a recorded command gets the asked rate, whatever the event's own" {
    records_at_rate ""
}

@test "so it does where its events are inherited and cannot be retuned, also after a change" {
    records_at_rate "kernel paranoid=yes"
    jq -e '.vfs_read[0] < 210 and (.do_syscall_64[0] / 400 - 1 | fabs) < 0.03 and
        (.do_syscall_64[1] / 1e7 - 1 | fabs) < 0.01' rows.json
}

@test "a group's counters run together, and its software events all the time" {
    simulate <<END
$PMU
event cycles share=50
$SPIN
daemon --stacks=none --event={cycles,instructions,faults}@10000000,branches@10000000
run 100 0x401000 900ms
END
    same "$(report '[.rows[] | {(.event): (.count / 1e8 | round)}] | add | [.[]] | unique' --by image)" "[9]"
    same "$(report '[.rows[] | "\(.event) \(.samples)"] | sort | join("|")' --by image)" \
        "branches 90|cycles 45|instructions 45|page-faults 90"
}

@test "a group that is larger than the PMU is refused" {
    refused "branches does not fit in its group" <<END
$PMU
counters 2 0-1
daemon --stacks=none --event={cycles,instructions,branches}
END
}

@test "counted events run together in a group, even one that is sampled too" {
    simulate <<END
$PMU
event branches share=50
$SPIN
daemon --stacks=none --count={branches,cycles},instructions
run 100 0x401000 900ms
END
    same "$(everprof stat --format json | jq -c '[.rows[] | [.event, (.running_percent | round)]] | sort')" \
        '[["branches",50],["cycles",50],["instructions",100]]'
}

@test "registers that may be an earlier entry's give no caller, and no place for a user event" {
    simulate <<END
$PMU
$SPIN
daemon --event=cycles,instructions:u
sample 100 vfs_read 3 skid=yes caller=0x401010
sample 100 vfs_read 5 skid=yes caller=0x401010 entry=yes
END
    same "$(everprof export --format folded --event cycles | grep -c alpha)" 1
    everprof export --format folded --event cycles | grep -E ';\[stack failed\];vfs_read[^;]* 5'
    same "$(report '[.rows[] | [.samples, .symbol]] | sort' --by symbol --event instructions:u)" '[[3,"alpha"],[5,null]]'
}

# precise_stacks SETTING: alpha pushes a word at 0x401010. beta calls it, and gamma never does.
precise_stacks() {
    [[ $(uname -m) == x86_64 ]] || skip "only x86-64 has precise sampling"
    rm -f a
    cc -x assembler - -nostdlib -static -e beta -o a \
        -Wl,-Ttext=0x401000,-z,max-page-size=4096,--build-id=none <<'END'
.macro function name, first, second
.globl \name; .type \name, @function
\name: .cfi_startproc; \first; .skip 16; \second; .skip 240; .cfi_endproc; .size \name, 256
.endm
function alpha, "", ".cfi_adjust_cfa_offset 8"
function beta, ".cfi_undefined rip"
function gamma, ".cfi_undefined rip"
function delta
END
    simulate <<END
$PMU
$1
event cycles precise=2
$SPIN
daemon --event=cycles:pp
sample 100 0x401020 1 interrupted=0x401030 top=0x401208 second=0x401108
sample 100 0x401008 2 interrupted=0x401030 top=0x401208 second=0x401108
sample 100 0x401308 4 interrupted=0x401030 top=0x401208 second=0x401108
sample 100 0x401304 8 interrupted=vfs_read top=0x401208
END
    everprof export --format folded | sed 's/^[^;]*;//' | LC_ALL=C sort | paste -sd'|'
}

@test "a precise sample is unwound from where its interrupt came" {
    precise_stacks "put /sys/bus/event_source/devices/ibs_op/type 11" >stacks
    same "$(<stacks)" "[stack failed];delta 8|beta;[stack gap];delta 4|beta;alpha 3"
}

@test "where the kernel may replace all its registers, only if both places unwind alike" {
    precise_stacks "put /sys/bus/event_source/devices/cpu/caps/pmu_name icelake" >stacks
    same "$(<stacks)" "[stack failed];alpha 2|[stack failed];delta 12|beta;alpha 1"
}

@test "the registers are an earlier entry's also in the functions that save them" {
    simulate <<END
$PMU
$ sed -i s/vfs_read/sync_regs/ machine/proc/kallsyms
$SPIN
daemon --event=cycles:u
sample 100 net_rx_action 3 skid=yes caller=0x401010
sample 100 vfs_read 5 skid=yes caller=0x401010
END
    same "$(report '[.rows[] | [.samples, .symbol]] | sort' --by symbol)" '[[3,"alpha"],[5,null]]'
}
