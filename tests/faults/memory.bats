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
    ! grep -qa __asan_init "$BUILD/everprofd" || skip "a sanitizer holds freed memory back"
    cp "$BUILD/tests/faults/churn" .
    start_daemon --event=cpu-clock --rate=499 --slice=1s
    local i
    for ((i = 0; i < 2 * READINGS; i++)); do
        ./churn $((PROCESSES / READINGS / 2))
        everprof dump
        anonymous_memory >>readings
    done
    # Workers come and go with what else runs on the machine; a leak raises even the least reading.
    local first second
    first=$(head -n "$READINGS" readings | tail -n 3 | sort -n | head -n 1)
    second=$(tail -n 3 readings | sort -n | head -n 1)
    echo "# $PROCESSES processes: $first KiB after the first half, $second after the second" >&3
    xargs <readings
    ((second <= first + 2048))
    read_profile --by process
    (($(jq '.selected' profile.json) > 0))
}
