#!/usr/bin/env bats
# Programs on file systems that the daemon does not see, or that do not answer. Every mount is made
# in a mount namespace of the test's own.

load profiling

setup_file() {
    start_shared_daemon
}

teardown_file() {
    stop_shared_daemon
}

# Sets INSIDE to a command that runs another in a new mount namespace.
new_namespace() {
    need_namespaces
    mkdir -p mnt
    local gate=$PWD/namespace${#STARTED[@]}
    background unshare --mount --propagation private ./spin "$gate"
    reached "$gate"
    INSIDE=(nsenter --mount --target $!)
}

# on_tmpfs FUNCTION: a new namespace, where mnt/app is a spin with that function.
on_tmpfs() {
    new_namespace
    compile "$1" "$1"
    "${INSIDE[@]}" mount -t tmpfs tmpfs "$PWD/mnt"
    "${INSIDE[@]}" cp "$PWD/$1" "$PWD/mnt/app"
    rm "$1"
}

# on_overlay FUNCTION: the same, from the lower layer of an overlay of two file systems.
on_overlay() {
    on_tmpfs "$1"
    mkdir -p upper
    "${INSIDE[@]}" mount -t tmpfs tmpfs "$PWD/upper"
    "${INSIDE[@]}" mkdir "$PWD/upper/files" "$PWD/upper/work"
    "${INSIDE[@]}" mount -t overlay overlay "$PWD/mnt" \
        -o "lowerdir=$PWD/mnt,upperdir=$PWD/upper/files,workdir=$PWD/upper/work" ||
        skip "the kernel has no overlayfs"
}

# family PID: it and its descendants.
family() {
    local child
    echo "$1"
    for child in $(pgrep -P "$1"); do
        family "$child"
    done
}

# two_containers MAKER: runs different programs at one path and inode number.
two_containers() {
    "$1" "first_$1"
    local first=("${INSIDE[@]}")
    "$1" "second_$1"
    local inode=(stat -c %i "$PWD/mnt/app")
    [[ $("${first[@]}" "${inode[@]}") == "$("${INSIDE[@]}" "${inode[@]}")" ]] ||
        skip "this kernel's tmpfs does not repeat inode numbers"
    background "${first[@]}" "$PWD/mnt/app" 200
    "${INSIDE[@]}" "$PWD/mnt/app" 100
    wait $!
    profile
    took 200 ".symbol == \"first_$1\""
    took 100 ".symbol == \"second_$1\""
}

@test "a program on overlayfs has its names and lines" {
    on_overlay layered
    background "${INSIDE[@]}" "$PWD/mnt/app" 100 "$PWD/end"
    reached end
    everprof dump
    has_lines layered 100
}

@test "a program on overlayfs that ends before the daemon looks is found through its namespace" {
    start_sampling
    on_overlay layered
    kill -STOP "$DAEMON_PID"
    "${INSIDE[@]}" "$PWD/mnt/app" 100
    kill -CONT "$DAEMON_PID"
    profile
    took 100 '.symbol == "layered"'
}

@test "a program that is copied up and overwritten in an overlay is another image" {
    on_overlay below
    compile above above
    "${INSIDE[@]}" "$PWD/mnt/app" 200
    everprof dump
    "${INSIDE[@]}" cp "$PWD/above" "$PWD/mnt/app"
    "${INSIDE[@]}" "$PWD/mnt/app" 100
    profile
    took 200 '.symbol == "below"'
    took 100 '.symbol == "above"'
}

@test "two containers with different programs at one path and inode number, on overlayfs" {
    two_containers on_overlay
}

@test "two containers with different programs at one path and inode number, on tmpfs" {
    two_containers on_tmpfs
}

@test "a program whose container has gone is not named after the host's file at its path" {
    start_sampling
    on_tmpfs in_container
    compile mnt/app on_host
    kill -STOP "$DAEMON_PID"
    "${INSIDE[@]}" "$PWD/mnt/app" 100
    end_started
    kill -CONT "$DAEMON_PID"
    profile
    took 100 'file("mnt/app") and .symbol == null'
}

@test "a program that has ended in a chroot is found through its parent there" {
    start_sampling
    mkdir jail
    compile jail/app jailed -static
    gcc -D_GNU_SOURCE -O1 -static -o jail/steps "$SOURCES/steps.c" 2>/dev/null
    kill -STOP "$DAEMON_PID"
    background chroot jail /steps spawn 1 /app 100 gate /end
    reached jail/end
    kill -CONT "$DAEMON_PID"
    everprof dump
    everprof report --format json --app /app >profile.json
    took 100 '.symbol == "jailed"'
}

@test "a tmpfs that a program ran from can be unmounted, and the names and lines stay" {
    on_tmpfs unmounted
    "${INSIDE[@]}" "$PWD/mnt/app" 100
    everprof dump
    local pid held
    for pid in $(family "$SHARED_PID"); do
        held=$(ls -l "/proc/$pid/fd" && cat "/proc/$pid/maps") || continue
        [[ $held != *mnt/app* ]]
    done
    # Another profiler on this machine may still be reading the file.
    wait_until "${INSIDE[@]}" umount "$PWD/mnt"
    has_lines unmounted 100
}

@test "a mount that has stalled costs its own names, and sampling and control go on" {
    [[ -c /dev/fuse ]] || skip "there is no /dev/fuse"
    start_sampling --paused=yes
    new_namespace
    compile stalled stalled -static
    background "${INSIDE[@]}" "$PWD"/{stalling_mount,mnt,stalled,stall}
    local server=$!
    wait_until "${INSIDE[@]}" test -e "$PWD/mnt/app"
    background "${INSIDE[@]}" "$PWD/mnt/app" 1 "$PWD/go" 100 "$PWD/end"
    reached go
    touch stall
    everprof start
    rm go
    reached end
    everprof status --timeout 5s

    compile healthy healthy
    ./healthy 100
    everprof status --timeout 5s
    profile
    took 100 'file("mnt/app") and .symbol == null'
    took 100 '.symbol == "healthy"'
    grep -q "$PWD/mnt/app takes too long" "$DAEMON_LOG"

    ./healthy 100
    everprof stop --timeout 8s
    read_profile
    took 200 '.symbol == "healthy"'
    stop_daemon
    # What still hangs on the mount holds neither the store nor the socket.
    start_sampling --paused=yes
    kill "$server"
}
