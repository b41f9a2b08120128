#!/usr/bin/env bats
# Each of the daemon's own processes is killed in turn. The collector's child is the broker, whose
# children are the workers and their openers.

load ../daemon/profiling

# helpers_with CAPABILITIES: a pattern for the permitted set; workers have none.
helpers_with() {
    local pid
    for pid in $(pgrep -P "$(pgrep -P "$DAEMON_PID")"); do
        ! grep -qsE "^CapPrm:\s*$1\$" "/proc/$pid/status" || echo "$pid"
    done
}

# kill_and_profile CAPABILITIES: programs that the daemon has never seen must get their names.
kill_and_profile() {
    local turn victims victim
    start_sampling --slice=1h
    for turn in 1 2 3; do
        compile "spin$turn" "hot$turn"
        everprof dump
        victims=$(helpers_with "$1")
        [[ -n $victims ]]
        for victim in $victims; do
            kill -KILL "$victim" || true
            wait_until has_ended "$victim"
        done
        "./spin$turn" 100
        profile
        took 100 ".symbol == \"hot$turn\""
    done
}

# Sets FAMILY.
start_and_list_family() {
    start_sampling --slice=1h
    ./spin 100
    everprof dump
    FAMILY="$(pgrep -P "$DAEMON_PID") $(helpers_with '.*')"
    (($(wc -w <<<"$FAMILY") >= 3))
}

# daemon_ends_with STATUS: and leaves no process behind.
daemon_ends_with() {
    local status=0 pid
    wait_until has_ended "$DAEMON_PID"
    wait "$DAEMON_PID" || status=$?
    DAEMON_PID=
    ((status == $1))
    for pid in $FAMILY; do
        wait_until has_ended "$pid"
    done
}

@test "a worker's death costs nothing" {
    kill_and_profile '0+'
}

@test "an opener's death costs nothing" {
    kill_and_profile '0*[1-9a-f].*'
}

has_one_worker() {
    (($(pgrep -c -x everprofd-work -P "$(pgrep -P "$DAEMON_PID")") == 1))
}

@test "a worker that dies with a job in hand costs nothing" {
    start_sampling --slice=1h --app="$PWD/*"
    compile brief unseen_before
    everprof dump
    # The job could pass to a spare worker that is killed too, and it outlives only one.
    wait_until has_one_worker
    local victims
    mapfile -t victims < <(helpers_with '0+')
    kill -STOP "${victims[@]}"
    ./brief 100
    everprof status >/dev/null # drains the rings
    kill -KILL "${victims[@]}"
    profile
    took 100 '.symbol == "unseen_before"'
}

@test "the broker's death ends the daemon, with the open slice in a sealed epoch" {
    start_and_list_family
    ./spin 100
    kill -KILL "$(pgrep -P "$DAEMON_PID")"
    daemon_ends_with 1
    grep -F 'broker process has ended' "$DAEMON_LOG"
    (($(sealed_epochs) >= 1))
    [[ -z $(find "$EVERPROF_STORE/journal" -type f) ]]
    read_profile
    took 200 'file("spin")'
}

@test "after the collector's death no process is left" {
    start_and_list_family
    kill -KILL "$DAEMON_PID"
    daemon_ends_with 137
}

@test "after the collector's death the store and socket are free, even if its helpers hang" {
    start_and_list_family
    local hung
    read -rd '' -a hung <<<"$FAMILY" || true
    kill -STOP "${hung[@]}"
    kill -KILL "$DAEMON_PID"
    wait "$DAEMON_PID" || true
    local status=0
    start_sampling || status=$?
    kill -KILL "${hung[@]}" || true
    ((status == 0))
    profile
    took 100 '.symbol == "hot"'
}
