#!/usr/bin/env bats
# Known waits of real programs, on the real kernel.
# shellcheck disable=SC2016,SC2034 # jq and inner shells expand those; waits.bash reads INSIDE

load waits

teardown() {
    if mountpoint -q disk; then fsfreeze --unfreeze disk 2>/dev/null || true; fi
    end_started
    if mountpoint -q disk; then umount --lazy disk; fi
    [[ -z ${CGROUP:-} ]] || wait_until rmdir "$CGROUP"
    stop_daemon
}

@test "record finds each planted wait with its state, its caller and its seconds" {
    record 2000 sleeps brief mutex deadlock rwlock pool flock pipe poll parent long
    waited wait_{three,one,brief_three,brief_one,long,holding,work}:sleep \
        wait_{mutex,left,right,rwlock,flock}:lock wait_{pipe,poll}:io wait_child:child
    judge 'seconds(.symbol == "parent" and .state == "stopped")
        | select(. < $all / 2 or . > $all + $slack) | "\(.) s stopped"'

    # The program has no frame pointers. Nothing but the command is in the recording.
    stacks_of --state lock | grep -E 'wait_left;.*futex' >deadlock
    grep -E '^waiter;[^[]*([[]libc[^;]*;)*run_scene;deadlock_partner;wait_left;_*pthread_mutex_lock;' deadlock
    everprof report --waits --idle --by process --format json >profile.json
    (($(distinct pid) == 2))
}

# The looker has to take that CPU from one of them.
@test "on one CPU, a thread's running and waiting add up to the time that passed" {
    record taskset -c "$(usable_cpus | cut -d' ' -f1)" -- 1500 mixed
    local waiting running
    waiting=$(everprof report --waits --idle --by thread --format json |
        jq '[.rows[] | select(.thread_comm == "mixed").count] | add / 1e9')
    running=$(everprof report --by thread --format json |
        jq '[.rows[] | select(.thread_comm == "mixed").count] | (add // 0) / 1e9')
    judge "near($waiting; \$all - $running)"
    waited wait_rest:sleep
}

@test "a thread whose cgroup has used up its quota is runnable, and the cgroup is named" {
    local root
    root=$(findmnt -n -t cgroup -O cpu -o TARGET | head -1)
    root=${root:-$(findmnt -n -t cgroup2 -o TARGET | head -1)}
    [[ -n $root ]] && mkdir "$root/everprof-test-$$" || skip "a cgroup cannot be made here"
    CGROUP=$root/everprof-test-$$
    echo '2000 100000' 2>/dev/null >"$CGROUP/cpu.max" ||
        echo 2000 2>/dev/null >"$CGROUP/cpu.cfs_quota_us" || skip "cgroups have no CPU quota here"
    INSIDE=(sh -c 'echo $$ >"$0" && exec "$@"' "$CGROUP/cgroup.procs")
    record 1000 busy
    waited wait_cpu:runnable
    jq -e '.waits.throttled | length > 0' profile.json
    everprof report --waits 2>&1 | grep -i throttled
}

@test "a write to a frozen file system waits for the disk" {
    truncate -s 16M image
    mkdir disk
    mkfs.ext4 -q image && mount -o loop image disk || skip "a loop device cannot be mounted here"
    exec 4>disk/file
    fsfreeze --freeze disk
    : >truth
    # The workload cannot end before the thaw.
    (wait_until grep -q wait_frozen truth; fsfreeze --unfreeze disk) 3>&- 4>&- &
    record 700 frozen
    exec 4>&-
    waited wait_frozen:disk
}

@test "a deadlock shows after dump, with its stack in each slice, and an idle pool does not" {
    start_sampling --paused --slice=200ms
    plant deadlock pool poll
    local pid=$!
    everprof start
    need_waits
    wait_until has_stack wait_left --state lock
    wait_until has_stack wait_right --state lock
    wait_until has_stack wait_work
    wait_until has_stack wait_poll
    more_looks 15
    everprof reset
    more_looks 30
    everprof dump
    everprof report --waits --app "$PWD/*" --by thread,state >text 2>&1
    cat text
    (($(grep -c 'deadlock.* lock' text) == 2))
    run ! grep -w pool text
    stacks_of --state lock >stacks
    cat stacks
    (($(wc -l <stacks) == 2))
    grep -E 'run_scene;deadlock;wait_right;.*futex' stacks
    grep -E 'run_scene;deadlock_partner;wait_left;.*futex' stacks
    # Nor is a program that only waits copied.
    run ! compgen -G "$EVERPROF_STORE/images/$(listed "$PWD/waiter" image_id)*/binary"

    # After a stop, a poll and a sleep go on under another system call.
    kill -STOP "$pid"
    wait_until has_stack wait_poll --state stopped
    kill -CONT "$pid"
    more_looks 2
    everprof reset
    wait_until has_stack wait_poll --state io
    wait_until has_stack wait_left --state lock
}

@test "the daemon's own threads and the kernel's idle ones are left out, also in a pid namespace" {
    need_namespaces
    start_sampling --app="$BUILD/everprofd" --app='*kernel]'
    need_waits
    more_looks 5
    everprof dump
    everprof report --waits --idle --by app,process,state --format json >profile.json
    none ".pid == $DAEMON_PID and .state != \"disk\""
    none '.app == "[kernel]" and (.state == "sleep" or .state == "io")'
    none '.comm == "kthreadd" and .state == "other" and .threads > 0.9'
    (($(samples '.app == null') > 0)) # others' threads do wait
    stop_daemon

    record unshare --mount --pid --fork --mount-proc -- 500 pipe
    waited wait_pipe:io
    everprof report --waits --idle --by process --format json | jq -e '[.rows[].pid < 100] == [true]'
}

@test "a Python thread that waits on a socket shows its line, though it has not run since the start" {
    cp /usr/bin/python3 python3
    cat >server.py <<'END'
import socket
def await_request(peer):
    open("ready", "w").close()
    peer.recv(1)
pair = socket.socketpair()
await_request(pair[0])
END
    background ./python3 server.py
    reached ready
    start_sampling
    need_waits
    wait_until has_stack ';<module>;.*await_request;.*recv' --state io
    everprof report --waits --idle --app "$PWD/*" --state io --by function,line --format json |
        jq -e 'any(.rows[]; .function == "await_request" and .line == 4)'
}
