#!/usr/bin/env bats
# Who may do what, with a daemon that root starts on a machine that has the user everprof. The user
# exists only in the daemon's mount namespace. The guest tests the same under the unit.

load ../daemon/profiling

SERVICE=64991
OTHER=(setpriv "--reuid=$NOBODY" "--regid=$NOBODY" --clear-groups)
MEMBER=(setpriv "--reuid=$NOBODY" "--regid=$NOBODY" "--groups=$SERVICE")
CHANGES=(start stop rotate reload 'save mine' 'forget mine' reset shutdown)

start_service() {
    need_namespaces
    admit_other_users
    echo "everprof:x:$SERVICE:$SERVICE::/:/bin/false" >passwd
    echo "everprof:x:$SERVICE:" >group
    # shellcheck disable=SC2016 # the inner shell expands it
    start_sampling_under unshare --mount sh -c \
        'mount --bind passwd /etc/passwd && mount --bind group /etc/group && exec "$@"' sh --
}

has_no_privilege() {
    # That user's other processes may not read its memory, either.
    ! setpriv --reuid="$SERVICE" --regid="$SERVICE" --clear-groups cat "/proc/$1/environ" &&
        cat "/proc/$1/status" >process-status &&
        [ "$(grep -cE "^[UG]id:(\s+$SERVICE){4}$" process-status)" -eq 2 ] &&
        [ "$(grep -cE '^Cap(Inh|Prm|Eff|Amb):\s+0+$' process-status)" -eq 4 ] &&
        grep -E "^Groups:\s+$SERVICE ?$" process-status &&
        grep -E '^NoNewPrivs:\s+1' process-status
}

# Any worker may end while it is looked at, and all are started in one way.
a_worker_has_no_privilege() {
    local worker
    worker=$(pgrep -o -x everprofd-work -P "$(pgrep -x everprofd-brkr -P "$DAEMON_PID")") &&
        has_no_privilege "$worker"
}

# kept_after_running PROGRAM AS...: says whether the daemon copies it, while it still runs.
kept_after_running() {
    background "${@:2}" "./$1" 100 "$NOBODY_HOME/end"
    reached "$NOBODY_HOME/end"
    everprof dump
    rm "$NOBODY_HOME/end"
    wait $!
    listed "$PWD/$1" binary_kept
}

@test "the collector and the workers run as everprof, with no capability" {
    start_service
    ./spin 50
    everprof dump
    has_no_privilege "$DAEMON_PID"
    wait_until a_worker_has_no_privilege
}

@test "a user outside the group can neither control the daemon nor read the store" {
    start_service
    ./spin 50
    everprof dump
    local command
    for command in status dump "${CHANGES[@]}" report list check; do
        # shellcheck disable=SC2086 # a command and its arguments
        run -1 "${OTHER[@]}" bin/everprof $command
        [[ ${output,,} == *permission* ]]
    done
    [ -z "$(find "$EVERPROF_STORE" -ignore_readdir_race -perm /o=rwx)" ]
    # The daemon checks for itself, too.
    chmod 666 "$EVERPROF_SOCKET"
    run -1 "${OTHER[@]}" bin/everprof status
}

@test "a member may read, ask for the status and dump, and change nothing" {
    start_service
    ./spin 100
    everprof rotate
    ./spin 100
    "${MEMBER[@]}" bin/everprof status
    "${MEMBER[@]}" bin/everprof dump
    rm spin
    "${MEMBER[@]}" bin/everprof report --app "$PWD/spin" --by symbol,line --format json >profile.json
    took 200 '.symbol == "hot" and .line != null'
    local command
    for command in "${CHANGES[@]}"; do
        # shellcheck disable=SC2086 # a command and its arguments
        run -1 "${MEMBER[@]}" bin/everprof $command
        [[ $output == *root* ]]
    done
    # A reader who could open the locks could hold up the daemon.
    "${MEMBER[@]}" find "$EVERPROF_STORE" -ignore_readdir_race -writable -o \
        \( -name lock -o -name room \) -readable | diff /dev/null -
    "${MEMBER[@]}" bin/everprof check
    everprof status --format json | jq -e '.state == "sampling"'
}

@test "a program is copied only if its user's own class may read it" {
    start_service
    local name
    for name in by_group denied_to_group denied_to_owner other_group; do
        compile "$name" "$name"
    done
    chgrp "$SERVICE" by_group denied_to_group other_group
    chown "$NOBODY" denied_to_owner
    chmod 751 by_group other_group
    chmod 715 denied_to_group
    chmod 155 denied_to_owner
    [ "$(kept_after_running by_group "${MEMBER[@]}")" = true ]
    [ "$(kept_after_running other_group "${OTHER[@]}")" = false ]
    [ "$(kept_after_running denied_to_group "${MEMBER[@]}")" = false ]
    [ "$(kept_after_running denied_to_owner "${OTHER[@]}")" = false ]
}

@test "root of a user namespace gets no copy of what its user may not read" {
    start_service
    "${OTHER[@]}" unshare --map-root-user true || skip "users cannot make namespaces here"
    compile secret secret
    chmod 711 secret
    [ "$(kept_after_running secret "${OTHER[@]}" unshare --map-root-user)" = false ]
}

@test "an unreadable program that ends before the daemon looks is not copied" {
    start_service
    compile secret secret
    chmod 711 secret
    kill -STOP "$DAEMON_PID"
    "${OTHER[@]}" ./secret 100
    kill -CONT "$DAEMON_PID"
    profile
    took 100 '.symbol == "secret"'
    [ "$(listed "$PWD/secret" binary_kept)" = false ]
}

@test "the broker hands over no file that is mounted in a perf map's place" {
    start_service
    echo '1000 7fffffffffff private' >private
    mkdir tmp
    # shellcheck disable=SC2016 # the inner shell expands it
    background unshare --mount sh -c 'mount --bind tmp /tmp && touch /tmp/perf-$$.map &&
        mount --no-canonicalize --bind private /tmp/perf-$$.map &&
        exec ./generate anonymous run:150 gate:end'
    reached end
    everprof dump
    everprof report --pid $! --format json >profile.json
    took 150 '.image == "[anonymous]"'
    grep -F "/tmp/perf-$!.map is not a regular file with one name" "$DAEMON_LOG"
}
