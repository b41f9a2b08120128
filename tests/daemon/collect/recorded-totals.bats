#!/usr/bin/env bats
# What `everprof record -- COMMAND` stores of brief threads and processes, beside the CPU time that
# they used.
# shellcheck disable=SC2016 # the recorded shells expand their own variables
# shellcheck disable=SC2030,SC2031 # a test may set RATE for itself

load ../profiling

# record WHO FLAG... -- COMMAND...: WHO is root, sudo or nobody. Leaves the whole store's rows in
# profile.json.
record() {
    local prefix=()
    if [[ $1 == nobody ]]; then
        (($(</proc/sys/kernel/perf_event_paranoid) == 2)) || skip "needs the kernel's default policy"
        prefix=(as_nobody)
    elif [[ $1 == sudo ]]; then
        prefix=(env "SUDO_UID=$NOBODY" "SUDO_GID=$NOBODY")
    fi
    admit_other_users
    export EVERPROF_STORE=$NOBODY_HOME/$1
    "${prefix[@]}" "$PUBLIC_BIN/everprof" record --store "$EVERPROF_STORE" "${BY_CPU_TIME[@]}" \
        "${@:2}" 3>&-
    everprof report --format json --by app,image,symbol >profile.json
}

# A condition on rows.
of() {
    echo ".app == \"$PWD/$1\""
}

@test "with privilege, threads that are briefer than the period get their samples" {
    RATE=997
    record root --rate=$RATE -- ./brief_threads 300
    took 300 '.symbol == "steady"'
    (($(samples '.symbol == "brief"') > 200))
    none '.image == "[unsampled]"'
}

@test "under sudo, brief commands and orphans count, and nothing else on the machine does" {
    compile stranger strange_work
    background ./stranger 60000
    record sudo -- sh -c './steps spawn 100 ./spin 2; ./steps orphan first 200 | cat'
    took 200 '.symbol == "first"'
    (($(samples "$(of spin)") > 150 * RATE / 1000))
    none '.app // "" | test("stranger|everprof|kernel")'
    run ! grep -rlaE 'stranger|strange_work' "$EVERPROF_STORE"
}

@test "an orphan whose fork record was lost still counts" {
    compile stranger strange_work
    background ./stranger 60000
    record root -- sh -c 'collector=$(pgrep -P $PPID everprofd); kill -STOP $collector
        for i in $(seq 40000); do echo flood >/proc/self/comm; done
        ./steps orphan gate go first 200 gate done
        until [ -e go ]; do sleep 0.02; done; kill -CONT $collector; rm go
        until [ -e done ]; do sleep 0.02; done; sleep 0.5'
    rm ./done
    everprof report --format json --by process >profile.json
    # Its name is unknown until it has been read from /proc.
    (($(samples '(.comm // "steps") == "steps"') > 150 * RATE / 1000))
    none '.comm == "stranger"'
}

@test "without privilege, each program has its whole total, and what was not sampled is marked" {
    RATE=499
    cp spin other
    record nobody --rate=$RATE -- sh -c './brief_threads 200; ./steps spawn 200 ./spin 1; ./other 100'
    took 200 '.symbol == "steady"'
    (($(samples "$(of brief_threads) and .image == \"[unsampled]\"") > 70))
    (($(samples "$(of brief_threads)") >= 390 * RATE / 1000))
    (($(samples "$(of spin)") >= 200 * RATE / 1000))
    took 100 "$(of other)"
    at_least 95 '.app != null'
    jq -e '.samples == ([.rows[].samples] | add)' profile.json
}

@test "without privilege, time in the kernel is in the total, also of threads that still run" {
    record nobody -- ./steps random 200
    took 200 "$(of steps)"
    at_least 80 '.image == "[unsampled]"'

    rm -r "$EVERPROF_STORE"
    record nobody --per-cpu -- sh -c './steps random 200 gate home/end >/dev/null 2>&1 &
        until [ -e home/end ]; do sleep 0.05; done'
    rm home/end
    took 200 "$(of steps)"
    everprof report --by cpu
}

@test "without privilege, an event's total is exact, and a clock of one mode gets no other time" {
    RATE=1000
    BY_CPU_TIME=(--stacks=none --event=page-faults@5000 --event=cpu-clock:u@1000000)
    record nobody -- sh -c 'for i in $(seq 20); do ./steps fault 2500; done; ./steps random 200'
    (($(samples '.event == "page-faults"') >= 10 && $(samples '.event == "page-faults"') <= 11))
    none '.event == "cpu-clock:u" and .image == "[unsampled]"'
}
