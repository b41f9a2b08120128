#!/usr/bin/env bats
# How looks become time. The first slice is from 0.25 s to 10 s, and turns take nanoseconds.

load simulation

# waits KEYS [OPTION...]: a report by those keys, as "disk 2.5|other 1", in seconds.
waits() {
    # shellcheck disable=SC2016 # that is jq's
    report '[.rows[] | .count |= (. / 1e7 | round / 100) | [.[$ENV.KEYS | split(",")[]], .count]
        | map(tostring) | join(" ")] | sort | join("|")' --waits --idle --by "$@"
}

by_thread() {
    KEYS=tid,state waits thread,state
}

@test "a wait counts from the look that sees it to the look that sees it has ended" {
    simulate <<'END'
helper
daemon --store=store --socket=control
fork 1 100
exec 100 ./a
thread 100 101
thread 100 102
block 100-101 vfs_read
block 102 vfs_read state=runnable
look 1500ms
wake 101
look 500ms
block 100 net_rx_action state=stopped
wake 102
look 1s
END
    same "$(by_thread)" "100 disk 2|100 stopped 1|101 disk 1.5|102 runnable 2"
    same "$(everprof export --waits --idle --format folded --state stopped | cut -d' ' -f1)" \
        "a;do_syscall_64;net_rx_action"
    same "$(report .samples --allow-empty)" 0
}

@test "a thread that does not run keeps its stack over slices, and a dump shows it so far" {
    simulate <<'END'
helper
load disks 0xffffffffc0000000 await_disk
daemon --store=store --socket=control --slice=2s
fork 1 100
exec 100 ./a
wait 1s
block 100 await_disk
repeat 1 7 look 1s
$ everprof dump && everprof report --waits --format json >early && everprof status --format json >status
rename 100 renamed
repeat 1 3 look 1s
END
    same "$(jq '.rows[0].count / 1e7 | round' early)" 700
    same "$(jq -c '.waits | [.active, .looks, .stacks, .threads]' status)" "[true,7,1,1]"
    same "$(KEYS=symbol waits symbol --innermost)" "await_disk 10"
    same "$(everprof export --waits --format folded | cut -d' ' -f1 | cut -d';' -f2- | sort -u)" \
        "do_syscall_64;await_disk"
}

@test "the wait of a thread that exits ends at the next look" {
    simulate <<'END'
helper
daemon --store=store --socket=control
fork 1 100
fork 1 200
block 100 vfs_read
block 200 vfs_read
look 1s
exit 100
wake 100 seen=no
repeat 1 3 look 1s
END
    same "$(by_thread)" "100 disk 1|200 disk 4"
}

@test "time without looks is not counted, nor is a suspend or a stop" {
    simulate <<'END'
helper
daemon --store=store --socket=control
fork 1 100
block 100 vfs_read
look 1s
wait 20s
look 1s
suspend 1h
look 1s
$ everprof stop
wait 5s
$ everprof start
look 1s
END
    # The first look counts for two intervals and a second.
    same "$(by_thread)" "100 disk 6"
}

@test "past the budget, totals stay unbiased, and a user with few threads keeps exact ones" {
    simulate <<'END'
helper
daemon --store=store --socket=control
fork 1 100
fork 1 200
exec 200 ./b
repeat 1000 4999 thread 100 {} listed=no
repeat 5000 5009 thread 200 {} listed=no
block 1000-1999 vfs_read uid=1 restless=yes
block 2000-4999 vfs_read uid=1 state=stopped
block 5000-5009 vfs_read uid=2 state=runnable
repeat 1 40 look 1s
$ everprof status --format json >status
END
    same "$(KEYS=state waits state --pid 200)" "runnable 400"
    # 40 looks of 256 stacks, and some more in the first.
    jq -e '.waits.stacks | . > 40 * 200 and . < 42 * 256' status
    # Each look's variance is the candidates times the odds, which are at most 17 after the first.
    report '.rows | map({(.state): (.count / 1e9)}) | add' --waits --idle --by state --pid 100 >totals
    cat totals
    jq -e '(.disk - 40000 | fabs) < 3000 and (.stopped - 120000 | fabs) < 4000' totals
}

@test "filtered threads are one row, which has their time" {
    simulate <<'END'
helper
daemon --store=store --socket=control --slice=2s --app=*/a
fork 1 100
exec 100 ./a
fork 1 200
exec 200 ./b
block 100 vfs_read
block 200 vfs_read
repeat 1 5 look 1s
END
    same "$(KEYS=image,comm waits image,process --innermost)" "[kernel] a 5|[other] null 5"
}

@test "where the helper cannot load, status, doctor and --waits say why" {
    simulate <<'END'
daemon --store=store --socket=control
fork 1 100
run 100 vfs_read 1s
$ everprof status >status; everprof doctor >doctor; true
END
    grep 'waits:.*not sampled.*CONFIG_DEBUG_INFO_BTF' status
    grep -F 'samples no waits' doctor
    run ! everprof report --waits
    [[ $output == *CONFIG_DEBUG_INFO_BTF* ]]
}
