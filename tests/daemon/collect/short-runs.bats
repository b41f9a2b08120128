#!/usr/bin/env bats
# Processes that have ended by the time that the daemon reads their samples.

load ../profiling

@test "many runs of a 5 ms program get an image and a symbol for 99% of their user samples" {
    local runs=${SHORT_RUNS:-300}
    start_sampling
    # Static, since the loader's own functions have names only where libc's debug package is.
    compile brief brief -static
    ./steps spawn "$runs" ./brief 5
    everprof dump
    everprof report --format json --app "$PWD/brief" --by process,image,symbol >profile.json
    at_least 99 '.image_id != null and .symbol != null' '.image != "[kernel]"'
    at_least 90 '.symbol == "brief"' '.image != "[kernel]"'
    (($(samples '.symbol == "brief"') >= runs * 4 * RATE / 1000))
    (($(distinct pid) >= runs * 9 / 10))
}
