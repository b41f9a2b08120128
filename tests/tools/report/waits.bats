#!/usr/bin/env bats

load ../reading
load ../waits

BY_STATE="app lock 64|app io 44|app runnable 20|app disk 8"
BY_SYMBOL="take_lock 64|park 44|parse 20|flush 8"

@test "waits go by command and state, in nanoseconds, and no total of CPU samples has them" {
    waiting_store
    same "$(waits '.command, .state')" "$BY_STATE"
    same "$(rows '.event, .threads' --waits --state lock,disk)" "wait 1.6|wait 0.2"
    same "$(rows '.command, .samples' --by command)" "spin 40000|app 24000"
    same "$(selected --command 'a*')" 24000
    same "$(everprof report --format json | jq -c '[.events[].name, .samples]')" '["cpu-clock",64000]'
    everprof check
}

@test "a wait counts for the program's own call, and its stack goes on into the kernel" {
    waiting_store
    same "$(waits .symbol --by symbol)" "$BY_SYMBOL"
    same "$(waits .address --by address --symbol take_lock)" "0x401308 40|0x401304 24"
    same "$(waits .symbol --innermost)" "futex_wait 64|do_poll 44|schedule 20|submit_bio_wait 8"
    same "$(waits .symbol --callers futex_wait)" "pthread_mutex_lock 64"
    same "$(waits .symbol --inclusive --symbol flush)" \
        "fsync 8|flush 8|main 8|submit_bio_wait 8"
}

@test "a function of a runtime is the one that waited" {
    make_store <<END
$(wait_declarations)
function fetch name=Api.fetch file=api.py line=3
slice 2026-03-01T10:00:00Z stacks=1
wait main kernel do_poll 10000 state=io from=app:main,fetch:7,app:park,libc:poll
slice 2026-03-01T10:00:10Z stacks=1
wait main kernel do_poll 10000 state=io from=app:main,fetch:7,app:park,libc:poll
slice 2026-03-01T10:00:20Z stacks=1
wait main kernel do_poll 10000 state=io from=app:main,fetch:8,app:park,libc:poll
END
    same "$(waits '.function, .line' --by function,line)" "Api.fetch 7 20|Api.fetch 8 10"
}

@test "text leaves out threads that did not run, unless they are blocked, and counts them" {
    waiting_store
    run -0 everprof report --waits --by thread
    contains "$output" "left out 1 thread that did not run"
    contains "$output" "stuck (7/21)"
    [[ $output != *pool* ]]
    contains "$(everprof report --waits --by thread --idle)" "pool (7/20)"
    contains "$(everprof report --waits --by thread --tid 20)" "pool (7/20)"
}

@test "a thread that ran at some time in the range keeps the waits of its other slices" {
    waiting_store "slice 2026-03-01T10:00:40Z
wait pool kernel do_poll 9000 state=io"
    [[ $(everprof report --waits --by thread) =~ 49.00s\ +0.00s\ +pool ]]
    [[ $(everprof report --waits --by thread --until 2026-03-01T10:00:40Z) != *pool* ]]
}

@test "running and waiting add up to the time that passed" {
    waiting_store "waits off
slice 2026-03-01T10:00:40Z
count main app parse 9000"
    same "$(rows '.thread_comm, (.count + .running_ns) / 1e9' --waits --by thread | tr '|' '\n' | sort | xargs)" \
        "app 40 pool 40 stuck 40 worker 40"
    run -0 everprof report --waits --by thread
    [[ $output =~ 0.60\ +24.00s\ +16.00s\ +worker ]]
    [[ $output =~ 0.00\ +0.00s\ +40.00s\ +spin ]]
}

@test "a throttled cgroup is named" {
    waiting_store
    contains "$(everprof report --waits)" "/system.slice/app@1.service were throttled, and waited 20s"
    same "$(everprof report --waits --format json | jq -c .waits.throttled)" \
        '[{"cgroup":"/system.slice/app@1.service","count":20000000000}]'
}

@test "time without waits is explained, and lowers no mean" {
    waiting_store "waits off why='this kernel has no BTF; boot another'
slice 2026-03-01T10:00:40Z seconds=20
count main app parse 1
waits off
slice 2026-03-01T10:01:00Z
count main app parse 1"
    run -0 everprof report --waits --until 2026-03-01T10:01:00Z
    contains "$output" "20s of the range has no waits, and counts toward no mean or total: this kernel has no BTF"
    same "$(rows .threads --waits --state lock)" 1.6
    same "$(rows .threads --waits --state lock --by time --step 1m)" 1.6
    refused 1 "no waits were sampled in that time: they were off; set waits = 1" \
        report --waits --since 2026-03-01T10:01:00Z
    usual_store old
    refused 1 "did not sample waits; restart everprofd" report --waits --store old
}

@test "a step that is sampled in part has the mean and the bar of a whole one" {
    waiting_store
    same "$(everprof report --waits --by time --step 30s | awk '/█/ { print $2, $NF }' | uniq -c | awk '{ print $1, $2 }')" "2 2.40"
}

@test "what makes no sense for waits, or without them, is refused" {
    waiting_store
    refused 2 "only waits have a state; add --waits" report --by state
    refused 2 "only waits have a state; add --waits" report --state lock
    refused 2 "add --waits" report --idle
    refused 2 "--state has no 'asleep'; choose from runnable, disk" report --waits --state asleep
    refused 2 "is on no CPU" report --waits --by cpu
}

@test "a report by time points to waits where CPU time fell and they rose" {
    make_store <<END
$(wait_declarations)
slice 2026-03-01T10:00:00Z
count main app parse 9000
slice 2026-03-01T10:00:10Z
count main app parse 1000
wait main kernel futex_wait 9000 state=lock
slice 2026-03-01T10:00:20Z
count main app parse 1000
END
    run -0 everprof report --by time --step 10s
    contains "$output" "at 2026-03-01 10:00:10 there was less CPU time"
    contains "$output" "from 0.0 to 0.9; add --waits"
    [[ $(everprof report --by time --step 10s --since 2026-03-01T10:00:10Z 2>&1) != *--waits* ]]
}

@test "thinning keeps states, stacks and reasons" {
    waiting_store "waits off
slice 2026-03-01T10:00:40Z
thin
thin"
    same "$(waits '.command, .state')" "$BY_STATE"
    same "$(waits .symbol --by symbol)" "$BY_SYMBOL"
    same "$(waits .symbol --callers fsync)" "flush 8"
    run -0 everprof report --waits
    contains "$output" "left out 1 thread that did not run"
    contains "$output" "10s of the range has no waits"
    everprof check
}

@test "an archive has waits or CPU samples, and the same waits count once" {
    waiting_store
    everprof archive --waits -o waits.epa
    everprof archive -o cpu.epa
    everprof check --store waits.epa
    same "$(waits '.command, .state' --store waits.epa)" "$BY_STATE"
    same "$(waits .symbol --store waits.epa --store store --store cpu.epa --callers fsync)" "flush 8"
    same "$(selected --store waits.epa --store cpu.epa)" 64000
    refused 1 "everprof archive --waits" report --waits --store cpu.epa
    refused 1 "add --waits" report --store waits.epa
    everprof archive --waits --state disk -o disk.epa
    same "$(waits .symbol --by symbol --store disk.epa)" "flush 8"
    run ! grep -a take_lock disk.epa
}

@test "damaged waits are reported, and cost no CPU sample" {
    waiting_store
    truncate -s -1 store/epochs/*/waits
    run -1 everprof check
    contains "$output" "/waits "
    same "$(selected)" 64000
    run -0 everprof report --waits --inclusive
    contains "$output" "what it held is left out"
}

# Threads stay put, move or wake at random. The expected sums are kept as the script is written.
@test "lasting waits give the right time for every thread and place in every range" {
    wait_declarations >script
    awk 'BEGIN {
        srand(5); split("take_lock flush park", places)
        for (t = 100; t < 112; t++) print "task t" t " pid=7 tid=" t
        for (s = 0; s < 60; s++) {
            if (rand() < 0.05) print "seal"
            off = rand() < 0.05
            print "waits " (off ? "off" : "on")
            printf "slice 2026-03-01T10:%02d:00Z seconds=%d stacks=1\n", s, seconds = 1 + int(rand() * 59)
            for (t = 100; t < 112 && !off; t++) {
                if (!place[t] || rand() < 0.1) place[t] = places[1 + int(rand() * 3)]
                if (rand() < 0.05) continue
                ms = seconds * (rand() < 0.1 ? 250 : 1000)
                print "wait t" t " kernel do_poll " ms " ran=" (ms < seconds * 1000) " from=app:" place[t] ",libc:poll"
                print s, t, place[t], ms >"expected"
            }
        }
    }' >>script
    make_store <script
    everprof check
    for range in "00 59" "07 08" "13 41" "50 59"; do
        read -r from to <<<"$range"
        same "$(rows '.tid, .symbol, .count / 1e6' --waits --by thread,symbol \
            --since "2026-03-01T10:$from:00Z" --until "2026-03-01T10:$to:00Z" | tr '|' '\n' | sort)" \
            "$(awk -v from="$from" -v to="$to" '$1 >= from + 0 && $1 < to + 0 { sum[$2 " " $3] += $4 }
                END { for (key in sum) print key, sum[key] }' expected | sort)"
    done
}

# parked_store THREADS STORE: in slices of 10 seconds, each thread a process of its own.
parked_store() {
    {
        wait_declarations
        awk -v n="$1" 'BEGIN {
            for (t = 0; t < n; t++) print "task t" t " pid=" 1000 + 3 * t " born=" t * t " comm=php app=/bin/php"
            for (s = 0; s < 12; s++) {
                printf "slice 2026-03-01T10:%02d:%d0Z stacks=1\n", s / 6, s % 6
                for (t = 0; t < n; t++) print "wait t" t " kernel do_poll 10000 ran=0 from=app:main,app:park,libc:poll"
            }
        }'
    } | make_store "$2"
}

@test "parked threads are written once in a journal, and once in its epoch" {
    parked_store 1 few
    parked_store 2000 many
    local journal=$(($(cat many/journal/* | wc -c) - $(cat few/journal/* | wc -c)))
    make_store few <<<seal
    make_store many <<<seal
    local epoch=$(($(cat many/epochs/*/waits | wc -c) - $(cat few/epochs/*/waits | wc -c)))
    echo "journal $journal, epoch $epoch"
    ((24 * (journal + epoch) < 1000000))
    same "$(rows .threads --waits --store many)" 2000
}
