#!/usr/bin/env bats
# Programs on file systems that the daemon does not see, or that do not answer. Every mount is made
# in a mount namespace of the test's own.

load ../profiling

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

# Two programs with the same size and times, in the folders one and two, and in images of them.
two_images() {
    command -v mksquashfs >/dev/null || skip "mksquashfs is not installed"
    local name
    for name in one two; do
        mkdir "$name"
        compile "$name/app" "in_$name"
        SOURCE_DATE_EPOCH=1700000000 mksquashfs "$name" "$name.img" -quiet -no-progress
    done
    new_namespace
}

mount_image() {
    "${INSIDE[@]}" mount -o loop,ro "$PWD/$1.img" "$PWD/${2:-mnt}" || skip "images cannot be mounted"
}

# mount_overlay NAME: over the image that is mounted on that folder.
mount_overlay() {
    mkdir -p upper
    mountpoint -q "/proc/${INSIDE[-1]}/root$PWD/upper" || "${INSIDE[@]}" mount -t tmpfs tmpfs "$PWD/upper"
    "${INSIDE[@]}" mkdir -p "$PWD/upper/files" "$PWD/upper/work"
    "${INSIDE[@]}" mount -t overlay overlay "$PWD/mnt" \
        -o "lowerdir=$PWD/$1,upperdir=$PWD/upper/files,workdir=$PWD/upper/work" ||
        skip "the kernel has no overlayfs"
}

unmount() {
    wait_until "${INSIDE[@]}" umount "$PWD/mnt"
}

# swap_unseen MOUNTER: runs each program from mnt in turn, while the daemon is stopped.
swap_unseen() {
    start_sampling
    kill -STOP "$DAEMON_PID"
    "$1" one
    "${INSIDE[@]}" "$PWD/mnt/app" 200
    unmount
    "$1" two
    background "${INSIDE[@]}" "$PWD/mnt/app" 100 "$PWD/end"
    reached end
    kill -CONT "$DAEMON_PID"
    profile
    took 200 'file("mnt/app") and .symbol == null and .image_id == null'
    took 100 '.symbol == "in_two"'
}

@test "programs with equal stat fields, on images that are mounted in turn, have their own names" {
    two_images
    local name
    for name in one two; do
        mount_image "$name"
        background "${INSIDE[@]}" "$PWD/mnt/app" 100 "$PWD/end"
        reached end
        everprof dump
        rm end
        wait $!
        unmount
    done
    read_profile
    took 100 '.symbol == "in_one"'
    took 100 '.symbol == "in_two"'
}

@test "a program that has ended is not named after the file on the next image at its place" {
    two_images
    swap_unseen mount_image
}

@test "a program that has ended is not named after the file on the next overlay at its place" {
    two_images
    mount_image one one
    mount_image two two
    swap_unseen mount_overlay
}

@test "a program that has ended is not named after the file in the next container" {
    two_images
    local name
    for name in one two; do
        compile "$name/app" "in_$name" -static
        mkdir "$name"/{old,gates}
        mksquashfs "$name" "$name.img" -quiet -no-progress -noappend -all-time 1700000000
    done
    # shellcheck disable=SC2016
    local enter='mount -o loop,ro "$0.img" mnt && mount --bind . mnt/gates && cd mnt &&
        pivot_root . old && exec /app "$@"'
    start_sampling
    kill -STOP "$DAEMON_PID"
    unshare --mount sh -c "$enter" one 200 || skip "images cannot be mounted"
    background unshare --mount sh -c "$enter" two 100 /gates/end
    reached end
    kill -CONT "$DAEMON_PID"
    everprof dump
    everprof report --format json --app /app >profile.json
    took 100 '.symbol == "in_two"'
}

@test "a program that has ended is named on an image that has stayed mounted since another ran" {
    two_images
    compile one/other other
    mksquashfs one one.img -quiet -no-progress -noappend
    mount_image one
    start_sampling
    "${INSIDE[@]}" "$PWD/mnt/other" 20
    everprof dump
    kill -STOP "$DAEMON_PID"
    "${INSIDE[@]}" "$PWD/mnt/app" 100
    kill -CONT "$DAEMON_PID"
    profile
    took 100 '.symbol == "in_one"'
}

@test "a program that has ended is named on an image that the daemon has seen stay mounted" {
    two_images
    start_sampling_under "${INSIDE[@]}" --
    mount_image one
    everprof dump
    kill -STOP "$DAEMON_PID"
    "${INSIDE[@]}" "$PWD/mnt/app" 100
    kill -CONT "$DAEMON_PID"
    profile
    took 100 '.symbol == "in_one"'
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

# The workers of the test's daemon that wait for a lock.
a_worker_waits() {
    grep -qE -- "-> .* ($(family "$DAEMON_PID" | paste -sd '|')) " /proc/locks
}

@test "a worker that waits for the store keeps no mount busy, and large programs keep their stacks" {
    new_namespace
    echo '__asm__(".text; .zero 9 << 20");' >large.c
    compile app large large.c -fomit-frame-pointer
    "${INSIDE[@]}" mount -t tmpfs tmpfs "$PWD/mnt"
    "${INSIDE[@]}" cp "$PWD/app" "$PWD/mnt/app"
    start_sampling --stacks=unwind --rate=499 "--app=$PWD/*"
    ./spin 50
    everprof dump
    local lock pid
    exec {lock}<"$EVERPROF_STORE/room"
    flock "$lock"
    "${INSIDE[@]}" "$PWD/mnt/app" 200 {lock}<&-
    wait_until a_worker_waits
    for pid in $(family "$DAEMON_PID"); do
        [[ $(ls -l "/proc/$pid/fd" 2>&1) != *mnt/app* ]]
    done
    exec {lock}<&-
    everprof dump
    everprof export --format folded --app "$PWD/mnt/app" | grep -q ';main;large '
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
