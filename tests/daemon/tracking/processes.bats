#!/usr/bin/env bats
# Every way that a process starts, changes and ends.

load ../profiling

setup_file() {
    start_shared_daemon
}

teardown_file() {
    stop_shared_daemon
}

main_thread_has_exited() {
    grep -q '^State:\s*Z' "/proc/$1/status"
}

@test "a process that was running before the daemon is named, with its library" {
    background ./steps call ./libspin.so library_hot 0 gate "$PWD/go" first 100 \
        call ./libspin.so library_hot 100
    local pid=$!
    reached go
    start_sampling
    rm go
    wait "$pid"
    profile --by process,image,symbol
    took 100 ".pid == $pid and .comm == \"steps\" and file(\"steps\") and .symbol == \"first\""
    took 100 'file("libspin.so") and .symbol == "library_hot"'
}

@test "a forked child has its parent's mappings after the parent has exited" {
    ./steps first 100 orphan second 100 | cat
    profile --by process,symbol
    took 100 '.symbol == "first"'
    took 100 '.symbol == "second"'
    (($(distinct pid) == 2))
}

@test "a child of vfork has its parent's mappings, and one of posix_spawn its own" {
    ./steps vfork 100 spawn 1 ./spin 100 first 100
    profile --by process,app,symbol
    took 100 ".symbol == \"second\" and .app == \"$PWD/steps\""
    took 100 ".symbol == \"hot\" and .app == \"$PWD/spin\" and .comm == \"spin\""
    took 100 ".symbol == \"first\" and .app == \"$PWD/steps\""
    (($(distinct pid) == 3))
}

@test "samples are split at an exec of another program at the same addresses" {
    gcc -D_GNU_SOURCE -O1 -g -no-pie -o a "$SOURCES/steps.c"
    gcc -D_GNU_SOURCE -O1 -g -no-pie -Dfirst=other -o b "$SOURCES/steps.c"
    [[ $(nm a | sed -n 's/ first$//p') == "$(nm b | sed -n 's/ other$//p')" ]]
    ./a first 200 exec ./b first 100
    profile --by process,image,symbol
    took 200 '.comm == "a" and file("a") and .symbol == "first"'
    took 100 '.comm == "b" and file("b") and .symbol == "other"'
    none '(.comm == "a" and file("b")) or (.comm == "b" and file("a"))'
    (($(distinct pid) == 1))
}

@test "an exec by a thread other than the main one is followed" {
    ./steps thread first 100 exec ./spin 100
    profile --by thread,symbol
    took 100 '.symbol == "first" and .tid != .pid'
    took 100 '.symbol == "hot" and .tid == .pid and .comm == "spin"'
}

@test "a rename is no exec" {
    ./steps first 100 rename renamed second 100
    profile --by process
    took 200 true
    (($(jq '.rows | length' profile.json) == 1))
    read_profile
    took 100 '.symbol == "second"'
}

@test "threads are kept apart, each with its name" {
    ./steps first 200 thread rename worker second 100
    profile --by thread,symbol
    took 200 '.symbol == "first" and .tid == .pid and .thread_comm == "steps"'
    took 100 '.symbol == "second" and .tid != .pid and .thread_comm == "worker" and .comm == "steps"'
    read_profile --tid "$(jq 'first(.rows[] | select(.symbol == "second") | .tid)' profile.json)"
    none '.symbol == "first"'
}

@test "a library that is loaded where another was closed has its own names" {
    compile one.so in_one -shared -fPIC
    compile two.so in_two -shared -fPIC
    ./steps call ./one.so in_one 200 call ./two.so in_two 100
    profile
    took 200 'file("one.so") and .symbol == "in_one"'
    took 100 'file("two.so") and .symbol == "in_two"'
}

@test "workers resolve after the main thread has exited" {
    compile late.so late -shared -fPIC
    background ./steps leave-main gate "$PWD/go" first 100 call ./late.so late 100
    reached go
    wait_until main_thread_has_exited $!
    rm go
    wait $!
    profile
    took 100 '.symbol == "first"'
    took 100 '.symbol == "late"'
}

@test "workers resolve when the main thread exited before the daemon started, and the file is gone" {
    background ./steps leave-main gate "$PWD/go" first 100 gate "$PWD/end"
    reached go
    wait_until main_thread_has_exited $!
    rm steps
    start_sampling
    rm go
    reached end
    profile
    took 100 'file("steps") and .symbol == "first"'
}

@test "code that is mapped on one CPU and run on another is named" {
    need_two_cpus
    local turn steps=()
    compile one.so in_one -shared -fPIC
    compile two.so in_two -shared -fPIC
    for turn in {1..20}; do
        steps+=(cpu "${CPUS[turn % 2]}" call ./one.so in_one 10)
        steps+=(cpu "${CPUS[1 - turn % 2]}" call ./two.so in_two 5)
    done
    ./steps cpu "${CPUS[1]}" exec ./steps cpu "${CPUS[0]}" first 100 "${steps[@]}"
    profile
    took 100 '.symbol == "first"'
    took 200 '.symbol == "in_one"'
    took 100 '.symbol == "in_two"'
    none '.image == null'
}

# Sets OPENER. Fails if there is none yet, or if it has just ended with a spare worker.
kill_newest_opener() {
    OPENER=$(pgrep -n -x everprofd-open -P "$(pgrep -P "$DAEMON_PID")") && kill -KILL "$OPENER"
}

@test "names go on after a worker's opener has been killed" {
    start_sampling
    wait_until kill_newest_opener
    wait_until has_ended "$OPENER"
    compile later after_the_loss
    ./later 200
    profile
    took 200 '.symbol == "after_the_loss"'
}
