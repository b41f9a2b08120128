#!/usr/bin/env bats
# The store is on a small tmpfs, in a mount namespace of the test's own.

load ../daemon/profiling

# Sets DISK, the way to that file system from outside.
mount_disk() {
    need_namespaces
    mkdir disk
    background unshare --mount sh -c 'mount -t tmpfs -o size=24m none disk && touch mounted &&
        exec sleep 600'
    HOLDER=$!
    reached mounted
    DISK=/proc/$HOLDER/root$PWD/disk
}

# Others' programs are left out, since a copy that fails would free space.
start_on_disk() {
    start_sampling_under nsenter --mount --target "$HOLDER" -- --store="$PWD/disk/store" \
        --app="$PWD/*" "$@"
    export EVERPROF_STORE=$DISK/store
}

fill_disk() {
    ! cat /dev/zero >>"$DISK/filler" 2>/dev/null
}

store_error_is() {
    everprof status --format json | jq -e ".state == \"sampling\" and (.store_error | $1)" >/dev/null
}

# A file that was first seen while the disk was full gets its names a little later.
reads_without_warnings() {
    profile 2>warnings && [[ ! -s warnings ]]
}

has_name() {
    read_profile 2>/dev/null && (($(samples ".symbol == \"$1\"") > 0))
}

@test "on a full disk the daemon goes on and says so, and recovers by itself with the waiting slices" {
    mount_disk
    start_on_disk --slice=200ms
    ./spin 100
    everprof rotate
    fill_disk
    ./spin 200
    wait_until store_error_is '. // "" | contains("No space left")'
    everprof status | grep -F 'No space left'
    run -1 everprof dump
    [[ $output == *"$PWD/disk/store"*"No space left"* ]]
    run -1 everprof rotate
    [[ $output == *"No space left"* ]]
    has_name hot

    rm "$DISK/filler"
    wait_until store_error_is '. == null'
    wait_until reads_without_warnings
    took 300 '.symbol == "hot"'
    grep -F 'the store can be written again' "$DAEMON_LOG"
}

@test "a program that came and went while the disk was full gets its names afterwards" {
    mount_disk
    compile brief unseen_before
    start_on_disk --slice=200ms
    everprof rotate
    fill_disk
    ./brief 200
    # The journal's last page may have had room for some slices.
    wait_until store_error_is '. != null'
    run -1 everprof dump
    rm "$DISK/filler"
    wait_until has_name unseen_before
    profile
    took 200 '.symbol == "unseen_before"'
}

@test "a daemon starts on a full disk, and writes its slices and names once there is room" {
    mount_disk
    compile brief unseen_before
    start_on_disk --slice=200ms
    ./spin 100
    stop_daemon
    fill_disk
    start_on_disk --slice=200ms
    ./spin 100
    ./brief 100
    run -1 everprof dump
    rm "$DISK/filler"
    wait_until has_name unseen_before
    profile
    took 200 '.symbol == "hot"'
    took 100 '.symbol == "unseen_before"'
    everprof check
}

@test "a daemon that must end on a full disk says what it could not write, and harms nothing" {
    mount_disk
    # A slice that ended before the disk is full would begin a page with room for the next.
    start_on_disk --slice=1h
    ./spin 100
    everprof rotate
    fill_disk
    ./spin 100
    run -1 everprof shutdown
    [[ $output == *"No space left"* ]]
    local status=0
    wait "$DAEMON_PID" || status=$?
    DAEMON_PID=
    ((status == 1))
    read_profile 2>warnings
    took 100 '.symbol == "hot"'
    diff warnings /dev/null
}

@test "the kernel gets its names afterwards if the disk was full when sampling first began" {
    grep -qm1 '^[1-9a-f]' /proc/kallsyms || skip "kallsyms hides its addresses"
    mount_disk
    cp "$(command -v dd)" .
    start_daemon --paused=yes --store="$DISK/store" --app="$PWD/*" "${BY_CPU_TIME[@]}"
    export EVERPROF_STORE=$DISK/store
    fill_disk
    everprof start
    ./dd if=/dev/urandom of=/dev/null bs=1M count=20 status=none
    rm "$DISK/filler"
    wait_until reads_without_warnings
    at_least 90 '.symbol != null' '.image == "[kernel]"'
    stop_daemon # while the path to its store is there
}

has_whole_stacks() {
    ./unseen libc 100
    everprof dump
    everprof export --format=folded --app "$PWD/unseen" | grep -q ';_start;.*;through_libc;'
}

@test "a program first seen while the disk was full gets whole stacks afterwards" {
    mount_disk
    gcc -D_GNU_SOURCE -O2 -fomit-frame-pointer -pthread -o unseen "$SOURCES/calls.c"
    start_on_disk --slice=200ms --stacks=unwind --rate=199
    everprof rotate
    fill_disk
    ./unseen libc 400
    wait_until grep -q 'No space left' "$DAEMON_LOG"
    rm "$DISK/filler"
    wait_until has_whole_stacks
}
