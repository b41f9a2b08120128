#!/usr/bin/env bats
# A real PostgreSQL under pgbench, on a socket in the test's own folder, through two incidents that
# leave the CPUs idle.

load ../../../support/common

PG_BIN=$(printf '%s\n' /usr/lib/postgresql/*/bin | tail -n 1)

setup() {
    [[ -x $PG_BIN/pgbench ]] || skip "PostgreSQL is not installed"
    ((EUID == 0)) || skip "sampling waits needs root"
    admit_other_users
    cd -P "$NOBODY_HOME" || return
    export PGHOST=$PWD PGUSER=tester PGDATABASE=postgres
    start_daemon --waits=19
    as_nobody "$PG_BIN/initdb" --no-sync --username=tester --auth=trust data >/dev/null
    setpriv --reuid="$NOBODY" --regid="$NOBODY" --clear-groups \
        "$PG_BIN/postgres" -D data -k "$PWD" -c listen_addresses= >server.log 2>&1 3>&- &
    SERVER_PID=$!
    wait_until "$PG_BIN/pg_isready" -q
    PGOPTIONS='-c synchronous_commit=off' "$PG_BIN/pgbench" -i -q 2>/dev/null
}

teardown() {
    if [[ -n ${SERVER_PID:-} ]]; then
        kill -QUIT "$SERVER_PID"
        wait "$SERVER_PID" || true
    fi
    stop_daemon
}

# Prints a time just before the slice that it starts.
mark() {
    date -u +%FT%T.%NZ
    everprof dump
}

# load_for SECONDS SETTINGS OPTION...
load_for() {
    PGOPTIONS=$2 "$PG_BIN/pgbench" --no-vacuum --client=8 --time="$1" "${@:3}" | grep ^tps
}

# compare SETTINGS OPTION...: runs the usual load and then that one, and sets $output to the diff.
compare() {
    local start incident
    start=$(mark)
    load_for 5 '-c synchronous_commit=off' --builtin=simple-update --rate=400
    incident=$(mark)
    load_for 5 "$@"
    everprof dump
    SIDES=(--base-since "$start" --since "$incident" --user "$NOBODY" --app postgres)
    everprof diff "${SIDES[@]}" --top 1
    everprof diff "${SIDES[@]}" --waits
    everprof diff "${SIDES[@]}" --waits --inclusive --top 12
    run -0 --separate-stderr everprof diff "${SIDES[@]}" --waits --inclusive --format json --top 1
}

first_row() {
    jq -r '.rows[0] | select(.significant and .new.threads > .base.threads + 1) | .symbol' <<<"$output"
}

@test "when clients queue for one row, the lock's function comes first" {
    printf '%s\n' 'BEGIN;' 'UPDATE pgbench_branches SET bbalance = bbalance + 1;' '\sleep 20 ms' \
        'COMMIT;' >hold.sql
    compare '-c synchronous_commit=off' --file=hold.sql
    [[ $(first_row) == LockAcquire* ]]
    everprof diff "${SIDES[@]}" --waits --format json | jq -e '.rows[0] | .state == "lock" and .significant'
}

# commit_delay makes each flush of the log slow, whatever the disk.
@test "when each commit waits for a slow log, the flush comes first" {
    compare '-c commit_delay=30000 -c commit_siblings=0' --builtin=simple-update --rate=400
    [[ $(first_row) == XLogFlush ]]
}
