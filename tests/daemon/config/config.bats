#!/usr/bin/env bats
# The configuration, as the running daemon takes it. test_config.c has the syntax.

load ../../support/common

setup() {
    use_private_paths
    config=$BATS_TEST_TMPDIR/everprof.conf
}

teardown() {
    stop_daemon
}

@test "a file saved on Windows configures the daemon, and a flag wins over it" {
    printf '\xef\xbb\xbfEvent = cpu-clock\r\nRATE = 7\r\nmax-size = 1 GiB # cap\r\n' >"$config"
    start_daemon --config "$config" --rate 99
    everprof status --format json | jq -e '.store_max_bytes == 1073741824 and
        (.events | map([.name, .rate])) == [["cpu-clock", 99]]'
}

@test "--check makes neither store nor socket" {
    echo 'rate = 7' >"$config"
    "$BUILD/everprofd" --config "$config" --check
    [ ! -e "$EVERPROF_STORE" ]
    [ ! -e "$EVERPROF_SOCKET" ]
}

@test "a bad file exits with 1, names its line, and makes no store" {
    printf 'rate = 7\nmax-sise = 1G\n' >"$config"
    run -1 "$BUILD/everprofd" --config "$config"
    [[ $output == *"$config:2: "*"did you mean 'max-size'"* ]]
    [ ! -e "$EVERPROF_STORE" ]
}

@test "a bad flag exits with 2" {
    run -2 "$BUILD/everprofd" --config /dev/null --slice=1ms
    [[ $output == *"--slice: "*"100ms to 1h"* ]]
}

@test "a file with no end, and a program, are refused" {
    run -1 "$BUILD/everprofd" --config /dev/zero --check
    [[ $output == *"larger than"* ]]
    run -1 "$BUILD/everprofd" --config /bin/true --check
    [[ $output == *"UTF-8 text"* ]]
}
