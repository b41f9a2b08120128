#!/usr/bin/env bats

load simulation

id_of() {
    sha256sum <<<"$1" | cut -c1-64
}

DOCKER=$(id_of docker) PODMAN=$(id_of podman) POD=$(id_of pod) OLD_POD=$(id_of old)
USER_SLICE=/user.slice/user-1000.slice/user@1000.service
BURSTABLE=/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod12_34.slice

# Two of the five start before the daemon. Each has as many samples as its pid's first digits.
run_services() {
    simulate <<END
$1
repeat 1 2 fork 1 {}00
cgroup 100 /system.slice/system-postgresql.slice/postgresql@15-main.service
cgroup 200 /system.slice/docker-$DOCKER.scope
daemon --stacks=none $2
fork 1 400
fork 1 800
fork 1 1600
cgroup 400 $USER_SLICE/user.slice/libpod-$PODMAN.scope/container
cgroup 800 $BURSTABLE/cri-containerd-$POD.scope
cgroup 1600 /kubepods/besteffort/pod56-78/$OLD_POD
$(for n in 1 2 4 8 16; do printf '%s\n' "exec ${n}00 a" "sample ${n}00 0x401000 $n"; done)
END
}

check_services() {
    same "$(report .selected --unit postgresql)" 1
    same "$(report .selected --container "${DOCKER:0:12}")" 2
    same "$(report .selected --unit user@1000)" 4
    same "$(report .selected --unit kubepods.slice)" 8
    same "$(report .selected --cgroup /kubepods)" 16
    same "$(report '[.rows[] | .container] | join(" ")' --by container)" \
        "$OLD_POD $POD $PODMAN $DOCKER "
    same "$(rows unit --cgroup /system.slice)" "docker-$DOCKER.scope 2|postgresql@15-main.service 1"
}

@test "units and containers are known on cgroup v2" {
    run_services
    check_services
}

@test "units and containers are known on a hybrid host" {
    run_services hybrid-cgroups
    check_services
}

@test "the daemon's cgroup key counts the rest as one row" {
    run_services "" "--cgroup=/system.slice/*"
    same "$(rows image)" "[other] 28|a 3"
}

@test "on cgroup v2 a move counts from the very sample, and a removed cgroup keeps its name" {
    simulate <<END
daemon --stacks=none
fork 1 100
exec 100 a
sample 100 0x401000 3
cgroup 100 /system.slice/brief.service
sample 100 0x401000 5
exit 100
remove-cgroup /system.slice/brief.service
END
    same "$(rows cgroup)" "/ 3|/system.slice/brief.service 5"
}

@test "on cgroup v2 a cgroup whose record was lost is found" {
    simulate <<END
daemon --stacks=none
fork 1 100
exec 100 a
sample 100 0x401000 3
freeze
repeat 1 20000 rename 1 flood
cgroup 100 /system.slice/quiet.service
sample 100 0x401000 5
END
    same "$(rows cgroup)" "/ 3|/system.slice/quiet.service 5"
}

@test "on a hybrid host a child that has gone is in its parent's cgroup only if nothing has moved" {
    simulate <<END
hybrid-cgroups
fork 1 100
exec 100 a
cgroup 100 /system.slice/build.service
fork 1 101
cgroup 101 /system.slice/old.service
daemon --stacks=none
wait 1s
fork 100 200
sample 200 0x401000 3
exit 200
fork 1 201
sample 201 vfs_read 1
exit 201
wait 1s
fork 100 300
cgroup 300 /system.slice/old.service
exec 300 b
sample 300 0x401000 5
exit 300
wait 1s
fork 100 400
cgroup 400 /system.slice/new.service
exec 400 c
sample 400 0x401000 7
exit 400
wait 1s
fork 100 500
sample 500 0x401000 11
exit 500
END
    same "$(rows cgroup,symbol)" \
        "/system.slice/build.service alpha 14|null beta 5|null gamma 7|null vfs_read 1"
}

@test "on a hybrid host a move counts from the next drain" {
    simulate <<END
hybrid-cgroups
fork 1 100
exec 100 a
cgroup 100 /first.service
daemon --stacks=none
sample 100 0x401000 3
wait 1s
cgroup 100 /second.service
sample 100 0x401000 5
END
    same "$(rows cgroup)" "/first.service 3|/second.service 5"
}

@test "a sample's cgroup is found behind either kind of stack" {
    for stacks in fp unwind; do
        rm -rf "$EVERPROF_STORE"
        run_services "" "--stacks=$stacks"
        check_services
    done
}
