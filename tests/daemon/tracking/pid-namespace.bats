#!/usr/bin/env bats
# The daemon in a pid namespace of its own, where a test can also choose pids.

load ../profiling

# Sets INSIDE to a command that runs another there, and INNER_PID to the daemon's pid out here.
start_inside() {
    need_namespaces
    start_sampling_under unshare --pid --fork --mount-proc --kill-child -- "$@"
    INNER_PID=$(pgrep -P "$DAEMON_PID")
    INSIDE=(nsenter --pid --mount --target "$INNER_PID")
}

# unshare passes on no signal.
teardown() {
    end_started
    if [[ -n ${INNER_PID:-} ]] && ! has_ended "$INNER_PID"; then
        kill -CONT "$INNER_PID"
        kill -TERM "$INNER_PID"
    fi
    stop_daemon
}

status_of() {
    everprof status --format json | jq -r ".$1"
}

@test "tasks outside the daemon's pid namespace have their own row, and are not idle" {
    start_inside
    [[ $(status_of notices) == *"[outside]"* ]]
    ./steps first 300
    "${INSIDE[@]}" "$PWD/spin" 100
    profile --by process,symbol
    took 100 '.symbol == "hot" and .pid < 100'
    none '.symbol == "first"'
    everprof report --format json --by image,process >profile.json
    (($(samples '.image == "[outside]" and .pid == null') > 300 * RATE * 8 / 10000))
    none '.comm == "swapper"'
}

@test "shutdown reaches a daemon in a pid namespace" {
    start_inside
    "${INSIDE[@]}" "$PWD/spin" 100
    everprof shutdown
    wait_until has_ended "$DAEMON_PID"
    read_profile
    took 100 '.symbol == "hot"'
}

@test "a pid that is reused is two processes, also for one program" {
    start_inside
    "${INSIDE[@]}" "$PWD/steps" pid 20000 first 200
    "${INSIDE[@]}" "$PWD/steps" pid 20000 second 100
    profile --pid 20000 --by process
    (($(jq '.rows | length' profile.json) == 2))
    about "$(jq '.rows[0].samples' profile.json)" $((200 * RATE / 1000))
    about "$(jq '.rows[1].samples' profile.json)" $((100 * RATE / 1000))
}

@test "a pid that is reused while records are lost is two processes, each with its own names" {
    start_inside --ring-memory=$((128 * $(getconf _NPROCESSORS_ONLN)))K
    compile old old -no-pie
    compile new new -no-pie
    # On one CPU, so that the storm fills the ring that the exit and the fork would go to.
    local cpus pinned
    cpus=$(usable_cpus)
    pinned=("${INSIDE[@]}" taskset -c "${cpus%% *}")
    background "${pinned[@]}" "$PWD/steps" pid 20000 exec "$PWD/old" 100 "$PWD/old-end"
    reached old-end
    everprof dump

    kill -STOP "$INNER_PID"
    "${pinned[@]}" "$PWD/steps" storm 1500
    rm old-end
    wait $!
    background "${pinned[@]}" "$PWD/steps" pid 20000 exec "$PWD/new" "$PWD/go" 200 "$PWD/new-end"
    reached go
    kill -CONT "$INNER_PID"
    everprof dump
    rm go
    reached new-end

    profile --pid 20000 --by process,symbol
    at_least 20 '.comm == "old" and .symbol == "old"'
    at_least 40 '.comm == "new" and .symbol == "new"'
    none '(.comm == "old" and .symbol == "new") or (.comm == "new" and .symbol == "old")'
    (($(samples '.symbol == "old"') < 150 * RATE / 1000))
}

@test "after fork storms while the daemon is stopped, loss is counted, names return, memory is flat" {
    start_inside --ring-memory=$((64 * $(getconf _NPROCESSORS_ONLN)))K
    local turn used=()
    for turn in 1 2 3 4; do
        kill -STOP "$INNER_PID"
        "${INSIDE[@]}" "$PWD/steps" storm 1500 second 300
        background "${INSIDE[@]}" "$PWD/spin" "$PWD/go" 500 "$PWD/end$turn"
        reached go
        kill -CONT "$INNER_PID"
        everprof dump
        rm go
        reached "end$turn"
        everprof dump
        used+=("$(awk '/^RssAnon:/ { print $2 }' "/proc/$INNER_PID/status")")
    done
    # Rings this small may overflow again between the report and the status.
    everprof stop
    # Each is unnamed until /proc has been read again.
    read_profile --by process,symbol
    (($(distinct pid '.symbol == "hot"') == 4))
    (($(samples '.symbol == "hot"') >= RATE))
    jq -e --argjson lost "$(status_of lost)" '.lost > 0 and .lost == $lost' profile.json
    # Whatever else ran, these were taken, and are either in the store or counted as lost.
    jq -e ".samples + .lost >= 4 * 350 * $RATE / 1000" profile.json
    # A sanitizer's allocator grows by itself.
    is_sanitized || ((used[3] - used[1] < 1024)) || fail "the daemon's memory grew: ${used[*]} KiB"
}
