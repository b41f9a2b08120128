#!/usr/bin/env bats
# A thread's stack lies against a file whose mount no longer answers, so a read of it hangs.

load ../waits

teardown() {
    [[ -z ${LOOKER:-} ]] || has_ended "$LOOKER" || kill -CONT "$LOOKER" || true
    end_started
    if grep -qF " $PWD/mnt " /proc/self/mounts; then umount --lazy mnt; fi
    stop_daemon
}

# Sets SERVER, and STALLED to the workload's pid.
stall() {
    [[ -c /dev/fuse ]] || skip "there is no /dev/fuse"
    start_sampling --paused
    mkdir mnt
    truncate -s 2M content
    background ./stalling_mount "$PWD/mnt" content stall
    SERVER=$!
    wait_until test -e mnt/file
    exec 4<mnt/file
    plant stalled
    STALLED=$!
    exec 4<&-
    wait_until grep -q mnt/file "/proc/$STALLED/maps"
    touch stall
    everprof start
    need_waits
}

# The thread still counts, and another user's have whole stacks.
looks_go_on() {
    more_looks 10
    wait_until has_stack '^waiter;.*nanosleep' --pid "$STALLED" --state sleep
    admit_other_users
    # shellcheck disable=SC2034 # plant reads it
    local INSIDE=(setpriv "--reuid=$NOBODY" "--regid=$NOBODY" --clear-groups)
    plant pipe
    wait_until has_stack 'run_scene;wait_pipe;'
}

is_replaced() {
    grep -qF "another takes its place" "$DAEMON_LOG"
}

# Sets LOOKER.
looker_hangs() {
    LOOKER=$(pgrep -x -r D -P "$(pgrep -d, -P "$DAEMON_PID")" everprofd-look) || is_replaced
}

@test "a looker that hangs is ended and replaced" {
    stall
    everprof status --timeout 5s
    wait_until is_replaced
    looks_go_on
}

# While a stop is pending, its alarm does not end it.
@test "a looker that cannot be ended is given up, and its user's memory is read again once it has" {
    stall
    wait_until looker_hangs
    [[ -z $LOOKER ]] || kill -STOP "$LOOKER" || true
    wait_until is_replaced
    grep -F "is stuck" "$DAEMON_LOG" || skip "the looker ended before it could be stopped"
    looks_go_on
    kill "$SERVER"
    kill -CONT "$LOOKER" || true
    wait_until has_ended "$LOOKER"
    plant poll
    wait_until has_stack 'run_scene;wait_poll;'
}
