# For bats tests: `load ../support/common`, and call stop_daemon in teardown().
# shellcheck shell=bash

bats_require_minimum_version 1.5.0

BUILD=${BUILD:-$PWD/build}
NOBODY=65534

everprof() {
    "$BUILD/everprof" "$@"
}

is_sanitized() {
    grep -qa __asan_init "$BUILD/everprofd"
}

# Exports a private store and socket, so that no command reaches the system's.
use_private_paths() {
    export EVERPROF_STORE=$BATS_TEST_TMPDIR/store EVERPROF_SOCKET=$BATS_TEST_TMPDIR/control
    DAEMON_LOG=$BATS_TEST_TMPDIR/daemon.log
}

# wait_until COMMAND...: retries for at most 30 seconds.
wait_until() {
    local deadline=$((SECONDS + 30))
    until "$@"; do
        if ((SECONDS > deadline)); then
            echo "timed out waiting for: $*" >&2
            return 1
        fi
        sleep 0.02
    done
}

# has_ended PID: also while the process is a zombie.
has_ended() {
    ! grep -qs '^State:\s*[^Z[:space:]]' "/proc/$1/status"
}

daemon_answers_or_has_ended() {
    everprof status >/dev/null 2>&1 || has_ended "$DAEMON_PID"
}

# start_daemon [FLAG...]: on private paths, and without the system's configuration. Returns once
# the daemon answers. Sets DAEMON_PID, and DAEMON_LOG, the file that takes its messages.
start_daemon() {
    use_private_paths
    "$BUILD/everprofd" --config=/dev/null "$@" >>"$DAEMON_LOG" 2>&1 3>&- &
    DAEMON_PID=$!
    wait_until daemon_answers_or_has_ended
    if has_ended "$DAEMON_PID"; then
        cat "$DAEMON_LOG" >&2
        DAEMON_PID=
        return 1
    fi
}

# Ends the daemon, if there is one, and fails unless it exits with 0. A test that kills the daemon
# itself clears DAEMON_PID.
stop_daemon() {
    local pid=${DAEMON_PID:-} status=0
    [[ -n $pid ]] || return 0
    DAEMON_PID=
    if ! has_ended "$pid"; then
        kill -CONT "$pid" && kill -TERM "$pid"
        wait_until has_ended "$pid" || kill -KILL "$pid"
    fi
    wait "$pid" || status=$?
    if ((status != 0)); then
        echo "the daemon exited with status $status:" >&2
        cat "$DAEMON_LOG" >&2
    fi
    return "$status"
}

# Opens this test's folder to other users. Since the build may be out of their reach, copies the
# programs to $PUBLIC_BIN. $NOBODY_HOME is a folder that $NOBODY owns.
admit_other_users() {
    PUBLIC_BIN=$BATS_TEST_TMPDIR/bin NOBODY_HOME=$BATS_TEST_TMPDIR/home
    chmod a+x "$BATS_RUN_TMPDIR" "$(dirname "$BATS_TEST_TMPDIR")" "$BATS_TEST_TMPDIR"
    install -D -m 755 -t "$PUBLIC_BIN" "$BUILD"/everprof{,d,-xml}
    install -d -o "$NOBODY" -g "$NOBODY" "$NOBODY_HOME"
}

as_nobody() {
    setpriv --reuid="$NOBODY" --regid="$NOBODY" --clear-groups "$@"
}
