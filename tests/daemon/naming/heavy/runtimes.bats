#!/usr/bin/env bats
# Real Node.js and Go, with the flags that docs/stacks.md gives.

load ../../../support/common

setup() {
    cd -P "$BATS_TEST_TMPDIR" || return
    cp "$BATS_TEST_DIRNAME"/hot.js .
}

teardown() {
    [[ -z ${PID:-} ]] || rm -f "/tmp/perf-$PID.map"
    stop_daemon
}

# most_stacks PART WHOLE: of the 50 or more samples whose stack matches PART, nine in ten match
# WHOLE. The rest may fall where a function has not made its frame.
most_stacks() {
    everprof export --format=folded "${@:3}" >folded
    PART=$1 WHOLE=$2 awk '$0 ~ ENVIRON["PART"] { part += $NF; if ($0 ~ ENVIRON["WHOLE"]) whole += $NF }
        END { print whole " of " part; exit !(part >= 50 && whole >= 0.9 * part) }' folded || {
        grep -E "$1" folded | tail -5
        return 1
    }
}

# Low, so that the first stacks can wait some seconds for unwind data without being cut.
RATE=149
# With `runtimes = none`, a map gives the only names.
NODE_FLAGS=(--perf-basic-prof --interpreted-frames-native-stack --no-turbo-inlining)

@test "Node.js functions are named, with their callers, after the map has gone" {
    PID=$(everprof record "--rate=$RATE" --runtimes=none -- node "${NODE_FLAGS[@]}" hot.js 1500)
    rm "/tmp/perf-$PID.map"
    most_stacks 'innerLoop [^;]*$' '^node[^;]*;_start;.*outerLoop .*;[^;]*innerLoop '
}

@test "Node.js in a container with a private /tmp is named" {
    unshare --mount --pid --fork true || skip "namespaces cannot be made here"
    start_daemon "--rate=$RATE" --runtimes=none
    unshare --mount --pid --fork sh -c \
        "mount -t tmpfs none /tmp && exec node ${NODE_FLAGS[*]} - 2500" <hot.js
    everprof dump
    most_stacks 'innerLoop [^;]*$' 'outerLoop ' --symbol '*innerLoop*'
}

@test "Node.js functions are named by a jitdump, with no step after the run" {
    everprof record "--rate=$RATE" --runtimes=none -- node --perf-prof "${NODE_FLAGS[@]:1}" hot.js 1000
    most_stacks 'innerLoop [^;]*$' '^node[^;]*;_start;.*outerLoop .*;[^;]*innerLoop '
}

@test "a Go program, which has no .eh_frame, has whole stacks" {
    cp "$BATS_TEST_DIRNAME/hot.go" .
    GOCACHE=$PWD/cache GO111MODULE=off go build -o hot hot.go
    everprof record --rate=499 -- ./hot
    most_stacks 'main.innerLoop[^;]*$' '^hot;runtime.goexit[^;]*;runtime.main;main.main;'
}

@test "a stripped, position-independent Go program with C in it has its names and callers" {
    GOCACHE=$PWD/cache GO111MODULE=off go build -buildmode=pie -ldflags='-s -w -linkmode=external' \
        -o mixed "$BATS_TEST_DIRNAME"/../../programs/stacks{,_cgo}.go
    everprof record --rate=999 -- sh -c './mixed; ./mixed'
    most_stacks ';main.leaf ' '^mixed;runtime.goexit;runtime.main;main.main;main.adder;main.leaf '
}
