#!/usr/bin/env bats
# A real daemon's socket, with clients other than everprof.

load ../daemon/profiling

PEERS=$BATS_TEST_DIRNAME/peers

call() {
    ./varlink "$EVERPROF_SOCKET" "org.everprof.control.$1" "${@:2}"
}

@test "silent, deaf and flooding clients hold up neither control nor sampling" {
    start_sampling
    background /usr/bin/python3 "$PEERS/rude_clients.py" "$EVERPROF_SOCKET" ready
    local rude=$!
    reached ready
    ./spin 200
    everprof rotate --timeout 20s
    profile
    took 200 '.symbol == "hot"'
    everprof shutdown --timeout 20s
    wait_until has_ended "$rude"
}

@test "the Varlink project's Go client lists the methods and calls them" {
    [[ -d /usr/share/gocode/src/github.com/varlink ]] && command -v go ||
        skip "needs golang-github-varlink-go-dev, which make test-all installs"
    GO111MODULE=off GOPATH=/usr/share/gocode GOCACHE=$BUILD/tests/go-cache CGO_ENABLED=0 \
        go build -o varlink "$PEERS/varlink.go"
    start_sampling --paused
    ./varlink "$EVERPROF_SOCKET" list >methods
    sed -nE 's/^method (\w+).*/org.everprof.control.\1/p' "$ROOT"/schema/*.varlink |
        diff - <(grep -v '^org.varlink' methods)

    call Status | jq -e '.status.state == "stopped"'
    call Start '{"events": ["cpu-clock"], "rate": 1999}' | jq -e '.status.state == "sampling"'
    ./spin 100
    call Dump
    read_profile
    took 100 '.symbol == "hot"'
    call Rotate
    (($(sealed_epochs) == 1))
    run -1 call Start '{"events": ["no-such-event"]}'
    [[ $output == *org.everprof.control.* ]]
    call Reload | jq -e '.need_restart == []'
    call Save '{"name": "mine"}'
    call Forget '{"name": "mine"}'
    call Reset
    call Stop
    call Shutdown
    wait_until has_ended "$DAEMON_PID"
}
