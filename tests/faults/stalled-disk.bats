#!/usr/bin/env bats
# The store is on a file system of the test's own, which is frozen as for a snapshot.

load ../daemon/profiling

teardown() {
    if mountpoint -q disk; then fsfreeze --unfreeze disk 2>/dev/null || true; fi
    stop_daemon
    if mountpoint -q disk; then umount --lazy disk; fi
}

@test "programs that run while the store's disk is stalled get their names, and the log blames it" {
    truncate -s 64M image
    mkdir disk
    mkfs.ext4 -q image && mount -o loop image disk || skip "a loop device cannot be mounted here"
    compile during ran_during
    compile after ran_after
    start_sampling --store="$PWD/disk/store" --app="$PWD/*" --slice=200ms
    export EVERPROF_STORE=$PWD/disk/store
    everprof dump
    fsfreeze --freeze disk
    ./during 100
    wait_until grep -F "the store $PWD/disk/store is stalled" "$DAEMON_LOG"
    everprof status --format json | jq -e '.store_error | contains("stalled")'
    sleep 9 # past a job's deadline
    fsfreeze --unfreeze disk
    ./after 100
    profile
    took 100 '.symbol == "ran_during"'
    took 100 '.symbol == "ran_after"'
    grep -F "answers again" "$DAEMON_LOG"
    run -1 grep -F "left alone" "$DAEMON_LOG"
}
