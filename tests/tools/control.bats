#!/usr/bin/env bats
# start, stop, dump, rotate, status and shutdown.

load ../support/common

setup() {
    use_private_paths
}

teardown() {
    stop_daemon
}

status_holds() {
    everprof status --format json | jq -e "$1"
}

has_samples() {
    head -c 20M /dev/zero | sha256sum >/dev/null
    everprof dump && status_holds '.samples > 0'
}

count_epochs() {
    find "$EVERPROF_STORE/epochs" -name manifest | wc -l
}

@test "with no daemon, each command names the socket and the remedy" {
    for command in start stop dump rotate status shutdown; do
        run -1 everprof "$command"
        [[ $output == *"no daemon is running at $EVERPROF_SOCKET"*"systemctl start"* ]]
    done
}

@test "wrong usage exits with 2 before any daemon is needed" {
    run -2 everprof start --rate 0
    run -2 everprof stop now
    run -2 everprof dump --timeout soon
    run -2 everprof status --format yaml
}

@test "--socket wins over the environment" {
    start_daemon --paused
    EVERPROF_SOCKET=$BATS_TEST_TMPDIR/other everprof status --socket "$BATS_TEST_TMPDIR/control"
}

@test "start and stop can each be repeated" {
    start_daemon --paused
    status_holds '.state == "stopped"'
    everprof start
    everprof start
    status_holds '.state == "sampling"'
    everprof stop
    everprof stop
    status_holds '.state == "stopped"'
}

@test "start changes the events and rate of a daemon that is sampling" {
    start_daemon
    everprof start --event cpu-clock --event page-faults@1009 --rate 199
    status_holds '.events | map(.name) == ["cpu-clock", "page-faults"] and .[0].rate == 199 and
        .[1].period == 1009'
}

@test "a start with a bad event is refused, and sampling goes on" {
    start_daemon --event cpu-clock
    run -2 everprof start --event 'a;b'
    run ! everprof start --event cpu-clok
    [[ $output == *cpu-clok*cpu-clock* ]]
    status_holds '.state == "sampling" and .events[0].name == "cpu-clock"'
}

@test "rotate and stop each seal an epoch" {
    start_daemon --rate 997
    wait_until has_samples
    everprof rotate
    [ "$(count_epochs)" -eq 1 ]
    has_samples
    everprof stop
    [ "$(count_epochs)" -eq 2 ]
}

@test "twenty dumps at once all succeed" {
    start_daemon
    seq 20 | xargs -P 20 -I '{}' "$BUILD/everprof" dump
}

@test "shutdown returns once the daemon has gone, and another can start at once" {
    start_daemon
    everprof shutdown
    has_ended "$DAEMON_PID"
    stop_daemon
    run -1 everprof start
    start_daemon
}

@test "a daemon that does not answer is a timeout" {
    start_daemon --paused
    kill -STOP "$DAEMON_PID"
    run -1 everprof dump --timeout 200ms
    [[ $output == *"within 200ms"*--timeout* ]]
}

@test "a second daemon does not take a live socket" {
    start_daemon --paused
    run -1 timeout 20 "$BUILD/everprofd" --config /dev/null --store "$BATS_TEST_TMPDIR/second"
    [[ $output == *"already running"* ]]
    everprof status
}

@test "another user is told why not, and what to do" {
    start_daemon
    admit_other_users
    for command in status stop; do
        run -1 as_nobody "$PUBLIC_BIN/everprof" "$command"
        [[ $output == *"permission denied"*sudo* ]]
    done
    status_holds '.state == "sampling"'
}

@test "the JSON status has exactly the fields of the schema" {
    start_daemon
    sed -n '/^type Report/,/^)/s/^  \([a-z_]*\):.*/\1/p' schema/org.everprof.control.varlink | sort |
        diff - <(everprof status --format json | jq -r 'keys[]' | sort)
}

@test "the text status gives state, events, samples and store" {
    start_daemon --event cpu-clock --max-size 100M
    run -0 everprof status
    [[ $output == *state:*sampling*cpu-clock*"49 Hz"*lost*"$EVERPROF_STORE"*"100 MiB"* ]]
}

@test "the Prometheus status is well formed, readable by all, and agrees with the JSON" {
    local file=$BATS_TEST_TMPDIR/everprof.prom
    start_daemon --event cpu-clock --rate 997
    wait_until has_samples
    everprof status --format prometheus | grep '^everprof_event_period{event="cpu-clock"} '
    everprof stop
    everprof status --format prometheus -o "$file"
    [ "$(stat -c %a "$file")" = 644 ]
    awk '$2 == "TYPE" { if (typed[$3]++) exit 1 }
        !/^#/ { name = $1; sub(/\{.*/, "", name); if (!typed[name] || NF != 2 || $2 != $2 + 0) exit 1 }' "$file"
    grep -x 'everprof_sampling 0' "$file"
    grep -x "everprof_samples_total $(everprof status --format json | jq .samples)" "$file"
}

@test "a status that cannot be had or written fails, and leaves the old file" {
    echo before >"$BATS_TEST_TMPDIR/out"
    run -1 everprof status -o "$BATS_TEST_TMPDIR/out"
    [ "$(<"$BATS_TEST_TMPDIR/out")" = before ]
    start_daemon --paused
    run -1 everprof status -o /dev/full
}
