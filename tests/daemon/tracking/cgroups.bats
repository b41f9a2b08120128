#!/usr/bin/env bats
# Services and containers, on real cgroups that each test makes beneath its own.

load ../profiling

DOCKER=$(printf 'd0%.0s' {1..32})
PODMAN=$(printf 'b1%.0s' {1..32})
KUBERNETES=$(printf 'c2%.0s' {1..32})

teardown() {
    rm -f end[0-9]*
    end_started
    local tree
    for tree in "${TREES[@]}"; do
        wait_until find "$tree" -depth -type d -delete
    done
    stop_daemon
}

# add_tree MOUNT CONTROLLERS
add_tree() {
    local own
    own=$(sed -n "s/^[0-9]*:$2://p" /proc/self/cgroup)
    if [[ -n $own && -e $1/cgroup.procs ]] && mkdir "$1${own%/}/$TOP" 2>/dev/null; then
        TREES+=("$1${own%/}/$TOP")
        MANAGER_MOUNT=$1
    fi
}

# Like systemd, uses both the unified tree and its own where a host has the two.
need_cgroups() {
    TOP=everprof-test-$$ TREES=()
    add_tree /sys/fs/cgroup ''
    add_tree /sys/fs/cgroup/unified ''
    add_tree /sys/fs/cgroup/systemd name=systemd
    ((${#TREES[@]} > 0)) || skip "no cgroup can be made here"
}

# in_cgroup PATH COMMAND...
in_cgroup() (
    for tree in "${TREES[@]}"; do
        mkdir -p "$tree/$1"
        echo "$BASHPID" >"$tree/$1/cgroup.procs"
    done
    exec "${@:2}"
)

# As on a host whose samples carry no useful cgroup id, so that the daemon has to ask /proc.
start_without_cgroup_ids() {
    need_namespaces
    # The manager's tree stays, where it can be watched but is not searched for ids.
    mkdir tree
    # shellcheck disable=SC2016 # for the inner shell
    start_sampling_under unshare --mount sh -c 'mount --bind "$0" tree &&
        mount -t tmpfs tmpfs /sys/fs/cgroup && mkdir /sys/fs/cgroup/systemd &&
        mount --bind tree /sys/fs/cgroup/systemd && exec "$@"' "$MANAGER_MOUNT" --
}

# stays PATH MILLISECONDS: a spin in that cgroup, which stays until the test ends.
stays() {
    local gate=$PWD/end${#STARTED[@]}
    background in_cgroup "$1" ./spin "$2" "$gate"
    reached "$gate"
}

services_and_containers_are_told_apart() {
    stays system.slice/postgresql@15-main.service 200
    stays "system.slice/docker-$DOCKER.scope" 100
    stays "machine.slice/libpod-$PODMAN.scope/container" 100
    stays "kubepods.slice/kubepods-pod1.slice/cri-containerd-$KUBERNETES.scope" 100
    profile --cgroup "*/$TOP" --by cgroup,unit,container
    rm end*
    took 200 ".cgroup | endswith(\"/$TOP/system.slice/postgresql@15-main.service\")"
    took 200 '.unit == "postgresql@15-main.service"'
    local id
    for id in "$DOCKER" "$PODMAN" "$KUBERNETES"; do
        took 100 ".container == \"$id\""
    done
    read_profile --unit postgresql
    took 200 true
    read_profile --container "${DOCKER:0:12}"
    took 100 true
    read_profile --cgroup "*/$TOP/system.slice"
    took 300 true
}

# short_processes_are_in_their_service PERCENT: the rest may be unknown.
short_processes_are_in_their_service() {
    background in_cgroup cron.service ./steps gate "$PWD/go" spawn 100 ./spin 3 gate "$PWD/end"
    reached go
    everprof dump
    rm go
    reached end
    profile --by unit,symbol
    rm end
    at_least "$1" '.unit == "cron.service"' '.symbol == "hot"'
    none '.symbol == "hot" and (.unit // "cron.service") != "cron.service"'
    (($(samples '.symbol == "hot"') > 200 * RATE / 1000))
}

@test "services and Docker, Podman and Kubernetes containers are selected and grouped" {
    need_cgroups
    start_sampling
    services_and_containers_are_told_apart
}

@test "they are, too, where samples carry no cgroup id" {
    need_cgroups
    start_without_cgroup_ids
    services_and_containers_are_told_apart
}

@test "very short processes are in their service" {
    need_cgroups
    start_sampling
    short_processes_are_in_their_service 100
}

@test "very short processes are in their service where samples carry no cgroup id" {
    need_cgroups
    start_without_cgroup_ids
    # Any move on the host leaves those that had just been born unknown.
    short_processes_are_in_their_service 30
}

@test "a unit that is made, run and removed before the daemon looks is named" {
    need_cgroups
    [[ ${TREES[0]} != /sys/fs/cgroup/systemd/* ]] && ! grep -q perf_event /proc/self/cgroup ||
        skip "samples carry no cgroup v2 id on this host"
    start_sampling
    kill -STOP "$DAEMON_PID"
    in_cgroup oneshot.service ./spin 100
    wait_until rmdir "${TREES[@]/%//oneshot.service}"
    kill -CONT "$DAEMON_PID"
    profile --by unit,symbol
    took 100 '.unit == "oneshot.service" and .symbol == "hot"'
}

@test "a process that was in its cgroup before the daemon started, and is then moved, is in each" {
    need_cgroups
    background in_cgroup before.service ./steps gate "$PWD/go" first 200 gate "$PWD/move" \
        second 100 gate "$PWD/end"
    reached go
    start_sampling
    rm go
    reached move
    everprof dump
    local tree
    for tree in "${TREES[@]}"; do
        mkdir "$tree/after.service"
        cat "$tree/before.service/cgroup.procs" >"$tree/after.service/cgroup.procs"
    done
    rm move
    reached end
    profile --by unit,symbol
    rm end
    took 200 '.unit == "before.service" and .symbol == "first"'
    took 100 '.unit == "after.service" and .symbol == "second"'
}

@test "the cgroup key keeps detail for that cgroup and those below it" {
    need_cgroups
    start_sampling --cgroup="$TOP/wanted.slice"
    compile unwanted unwanted
    stays wanted.slice/app.service 100
    in_cgroup other.service ./unwanted 200
    everprof dump
    rm end*
    everprof report --format json --by cgroup,image,symbol >profile.json
    took 100 '.symbol == "hot"'
    none ".image != \"[other]\" and (.cgroup | endswith(\"/wanted.slice/app.service\") | not)"
    rest_is_one_row 200
    nothing_is_saved_of unwanted
}

# The files are as kubelet, Docker and Podman write them, and only the daemon sees them.
@test "containers keep their names after they have gone, and nothing else of their state is kept" {
    need_cgroups
    need_namespaces
    mkdir -p log/containers "lib/docker/containers/$DOCKER" lib/containers/storage/overlay-containers
    ln -s /nowhere "log/containers/web-7d4b_shop_nginx-$KUBERNETES.log"
    echo '{"Config": {"Env": ["TOKEN=not-for-the-store"]}, "Name": "/orders"}' \
        >"lib/docker/containers/$DOCKER/config.v2.json"
    echo "[{\"id\": \"ab\", \"names\": [\"other\"]}, 7, {\"id\": \"$PODMAN\", \"names\": [\"db\"]}]" \
        >lib/containers/storage/overlay-containers/volatile-containers.json
    start_sampling_under unshare --mount sh -c \
        'mount --bind log /var/log && mount --bind lib /var/lib && exec "$@"' sh --
    stays "system.slice/docker-$DOCKER.scope" 100
    stays "machine.slice/libpod-$PODMAN.scope" 100
    stays "kubepods.slice/cri-containerd-$KUBERNETES.scope" 200
    everprof dump
    rm -r log/containers lib/docker lib/containers
    profile --by container,pod
    took 100 ".container == \"$DOCKER\" and .container_name == \"orders\" and .pod == null"
    took 100 '.container_name == "db"'
    took 200 '.container_name == "nginx" and .namespace == "shop" and .pod == "web-7d4b"'
    local selector
    for selector in --container=nginx '--pod=web-*' --pod=shop/web-7d4b; do
        read_profile "$selector"
        took 200 true
    done
    everprof report --by container --container orders | grep -F "orders (${DOCKER:0:12})"
}
