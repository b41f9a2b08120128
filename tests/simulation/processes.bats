#!/usr/bin/env bats

load simulation

@test "a mapping made on one CPU holds on another from its own moment" {
    simulate <<'END'
daemon --stacks=none
fork 1 100 cpu=1
exec 100 a cpu=0
map 100 0x7000000 b cpu=1
sample 100 0x7001000 3 cpu=0
map 100 0x7000000 c cpu=0
sample 100 0x7001000 5 cpu=1
map 100 0x7000000 a cpu=1
sample 100 0x7001000 7 cpu=0
END
    same "$(rows image,symbol)" "a alpha 7|b beta 3|c gamma 5"
}

@test "an exec at the same addresses splits the samples at the exec" {
    simulate <<'END'
daemon --stacks=none
fork 1 100
exec 100 a
map 100 0x7000000 c
sample 100 0x401000 3 cpu=1
exec 100 b
sample 100 0x401000 5 cpu=1
sample 100 0x7001000 1
END
    same "$(rows process,app,symbol)" "100 a a alpha 3|100 b b beta 5|100 b b null 1"
}

@test "an exec by another thread than the main one ends the rest" {
    simulate <<'END'
daemon --stacks=none
fork 1 100
exec 100 a
thread 100 101
sample 101 0x401000 3
exec 101 b
wait 5s
sample 100 0x401000 5
END
    same "$(rows thread,symbol)" "100 a 101 a alpha 3|100 b 100 b beta 5"
}

@test "a rename is no exec" {
    simulate <<'END'
daemon --stacks=none
fork 1 100
exec 100 a
thread 100 101
sample 100 0x401000 3
rename 100 renamed
rename 101 worker
sample 100 0x401000 5
sample 101 0x401000 7
END
    same "$(rows app,symbol)" "a alpha 15"
    same "$(report '[.rows[] | .samples]' --by process)" "[15]"
    same "$(report '.rows[] | [.thread_comm, .samples]' --by thread --tid 101)" '["worker",7]'
}

@test "a child has its parent's mappings as they were at the fork, and outlives it" {
    simulate <<'END'
fork 1 100
exec 100 a
daemon --stacks=none
fork 100 200
map 100 0x400000 b
exit 100
wait 5s
sample 200 0x401000 3
END
    same "$(rows process,app,symbol)" "200 a a alpha 3"
}

@test "workers resolve when the main thread has exited, before the daemon or after" {
    simulate <<'END'
fork 1 100
exec 100 a
thread 100 101
exit 100
fork 1 200
exec 200 b
thread 200 201
daemon --stacks=none
exit 200
wait 5s
sample 101 0x401000 3
sample 201 0x401000 5
END
    same "$(rows process,app,symbol)" "100 a a alpha 3|200 b b beta 5"
}

# reuse_pid RECORDED PAUSE: the second process runs the same program, without an exec.
reuse_pid() {
    simulate <<END
fork 1 50
exec 50 a
daemon --stacks=none
fork 50 100
map 100 0x7000000 b
sample 100 0x7001000 3
exit 100 recorded=$1
wait $2
fork 50 100
sample 100 0x401000 5
sample 100 0x7001000 1
END
    same "$(rows process)" "100 a 3|100 a 6"
    same "$(rows symbol)" "alpha 5|beta 3|null 1"
}

@test "a reused pid is another process" {
    reuse_pid yes 1s
}

@test "a reused pid is another process, without the exit record too" {
    reuse_pid no 1s
}

@test "a pid reused within a millisecond is another process" {
    reuse_pid yes 1ms
}

@test "a process is one row across two runs of the daemon" {
    simulate <<'END'
daemon --stacks=none
wait 1234ms
fork 1 100
exec 100 a
sample 100 0x401000 3
daemon --stacks=none
sample 100 0x401000 5
END
    same "$(rows process)" "100 a 8"
}

@test "processes that are gone before the daemon looks get their names" {
    {
        echo "daemon --stacks=none --event=cpu-clock@20000000"
        for pid in {100..599}; do
            printf '%s\n' "fork 1 $pid" "exec $pid a cpu=1" "run $pid 0x401000 5ms" \
                "sample $pid 0x401000 1 cpu=1" "exit $pid"
        done
    } | simulate
    same "$(rows image,symbol)" "a alpha $((500 + 500 * 5 / 20))"
}

# With the daemon frozen, 20,000 renames fill CPU 0's ring of task records.
FLOOD="freeze
repeat 1 20000 rename 1 flood"

@test "a lost exec gives no wrong name, and the table is rebuilt" {
    simulate <<END
daemon --stacks=none
fork 1 100
exec 100 a
fork 1 200
exec 200 c
sample 100 0x401000 3
$FLOOD
exec 100 b
sample 100 0x401000 5
sample 200 0x401000 11
turn
sample 100 0x401000 7
sample 200 0x401000 13
END
    same "$(rows symbol)" "alpha 3|beta 7|gamma 24|null 5"
    same "$(rows process,app --symbol beta)" "100 b b 7"
}

@test "a lost mapping gives no wrong name, even when its process is gone" {
    simulate <<END
daemon --stacks=none
fork 1 100
exec 100 a
map 100 0x7000000 b
sample 100 0x7001000 3
$FLOOD
map 100 0x7000000 c
sample 100 0x7001000 5
exit 100
turn
END
    same "$(rows symbol)" "beta 3|null 5"
}

@test "a pid reused while records were lost is another process" {
    simulate <<END
daemon --stacks=none
fork 1 100
exec 100 a
sample 100 0x401000 3
wait 5s
$FLOOD
exit 100
fork 1 100
exec 100 a
turn
sample 100 0x401000 5
END
    same "$(rows process,symbol)" "100 a alpha 3|100 a alpha 5"
}

@test "a process born while records were lost is found in /proc" {
    simulate <<END
daemon --stacks=none
$FLOOD
fork 1 100
exec 100 b
turn
sample 100 0x401000 5
END
    same "$(rows process,app,symbol)" "100 b b beta 5"
}

@test "samples that find the ring full are counted as lost, with either kind of kernel" {
    for counts_lost in yes no; do
        rm -rf "$EVERPROF_STORE"
        written=$(simulate <<END
kernel counts-lost=$counts_lost
event cpu-clock
daemon --stacks=none
fork 1 100
exec 100 a
freeze
sample 100 0x401000 50000
turn
sample 100 0x401000 20000
account cpu-clock
END
        )
        written=${written% *}
        ((written > 20000 && written < 70000))
        same "$(rows symbol)" "alpha $written"
        same "$(report .lost)" $((70000 - written))
    done
}

@test "in a pid namespace, tasks outside it have their own row and are not idle" {
    simulate <<'END'
put /proc/self/ns/pid ''
daemon --stacks=none
sample 0 0x401000 3
sample 0 vfs_read 5
sample 0 intel_idle 7
END
    same "$(rows image)" "[outside] 8"
    logged "pid namespace"
}

@test "past the cap on a process's mappings, samples go to the overflow row" {
    simulate <<'END'
daemon --stacks=none
fork 1 100
exec 100 a
repeat 10001 26383 map 100 0x{}000 anonymous
map 100 0x7000000 b
sample 100 0x401000 3
sample 100 0x26383000 5
sample 100 0x7001000 7
fork 1 200
exec 200 c
sample 200 0x401000 11
END
    same "$(rows image)" "[anonymous] 5|[overflow] 7|a 3|c 11"
}
