#!/usr/bin/env bats

load ../../support/common

setup() {
    CONFIG=$BATS_TEST_TMPDIR/everprof.conf
    admit_other_users
    configure 'rate = 11'
    start_daemon --config="$CONFIG"
}

teardown() {
    stop_daemon
}

configure() {
    printf '%s\n' 'event = cpu-clock' 'stacks = none' "$@" >"$CONFIG"
}

status_is() {
    [[ $(everprof status --format json | jq -c "$1") == "$2" ]]
}

@test "reload and SIGHUP take up a new rate and cap" {
    configure 'rate = 22' 'max-size = 64M'
    run -0 everprof reload
    [[ -z $output ]]
    status_is '[.events[0].rate, .store_max_bytes]' '[22,67108864]'
    configure 'rate = 33'
    kill -HUP "$DAEMON_PID"
    wait_until status_is '.events[0].rate' 33
}

@test "reload keeps the effect of stop, and of start with a rate" {
    everprof stop
    configure 'rate = 22'
    everprof reload
    status_is .state '"stopped"'
    everprof start --rate 77
    configure 'rate = 33' 'paused = yes' 'event = page-faults'
    everprof reload
    status_is '[.state, (.events[] | .rate)]' '["sampling",77,77]'
}

@test "a bad configuration is named, and the old one stays" {
    for line in 'max-size = lots' 'event = no-such-event'; do
        configure 'rate = 22' 'max-size = 64M' "$line"
        run -1 everprof reload
        [[ $output == *"${line#*= }"*"the old configuration stays"* ]]
        kill -HUP "$DAEMON_PID"
        status_is '[.state, .events[0].rate, .store_max_bytes]' '["sampling",11,2147483648]'
    done
}

@test "reload names a key that needs a restart, and takes up the rest" {
    configure 'rate = 22' 'stacks = fp'
    run -0 everprof reload
    [[ $output == *"the new stacks takes effect when the daemon is restarted"* ]]
    status_is '.events[0].rate' 22
    configure 'rate = 22' 'arguments = all'
    run -0 everprof reload
    [[ $output == *"the new arguments takes effect when the daemon is restarted"* ]]
}
