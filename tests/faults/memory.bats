#!/usr/bin/env bats
# `make test-all` sets PROCESSES to 100,000.

load ../daemon/profiling

PROCESSES=${PROCESSES:-4000}
READINGS=10

# Of all the daemon's processes, in KiB, with the rings and other shared memory left out.
anonymous_memory() {
    local broker
    broker=$(pgrep -P "$DAEMON_PID")
    ps -o pid= -p "$DAEMON_PID,$broker" --ppid "$broker" | xargs printf '/proc/%d/status\n' |
        xargs grep -hs ^RssAnon | awk '{ sum += $2 } END { print sum }'
}

@test "memory is flat over many short processes" {
    ! is_sanitized || skip "a sanitizer holds freed memory back"
    cp "$BUILD/tests/faults/churn" .
    start_daemon --event=cpu-clock --rate=499 --slice=1s --app="$PWD/*"
    local i
    for ((i = 0; i < 2 * READINGS; i++)); do
        ./churn $((PROCESSES / READINGS / 2))
        everprof dump
        anonymous_memory >>readings
    done
    # What else runs on the machine moves a few readings; a leak raises nearly each over the last.
    local step
    step=$(awk -v half="$READINGS" 'NR > half { print $1 - last } { last = $1 }' readings |
        sort -n | sed -n "$((READINGS / 3))p")
    echo "# $PROCESSES processes, in KiB: $(xargs <readings)" >&3
    ((step <= 256))
    read_profile --by process
    (($(jq '.selected' profile.json) > 0))
}
