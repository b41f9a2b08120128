#!/usr/bin/env bats
# How many samples the daemon takes, and of what.

load ../profiling

has_pmu() {
    everprof start --event cycles 2>/dev/null
}

@test "a 60/30/10 split over a program, its library and a child is found, as perf finds it" {
    start_sampling
    perf record -q -N -e cpu-clock -F "$RATE" -o perf.data -- \
        ./steps first 600 call ./libspin.so library_hot 300 spawn 1 ./spin 100
    perf report -i perf.data --stdio -q -F sample,dso,sym >perf.txt
    profile
    local part ms image symbol rows
    for part in "600 steps first" "300 libspin.so library_hot" "100 spin hot"; do
        read -r ms image symbol <<<"$part"
        rows="file(\"$image\") and .symbol == \"$symbol\""
        took "$ms" "$rows"
        about "$(samples "$rows")" "$(awk "/ $image +... $symbol *\$/ { print \$1 }" perf.txt)"
    done
}

@test "the default event and stacks find the split too" {
    start_daemon --rate=499
    ./steps first 600 call ./libspin.so library_hot 300 spawn 1 ./spin 100
    profile
    local all
    all=$(samples)
    ((all > 100))
    about "$(samples '.symbol == "first"')" $((all * 6 / 10))
    about "$(samples '.symbol == "library_hot"')" $((all * 3 / 10))
    about "$(samples '.symbol == "hot"')" $((all / 10))
}

@test "totals agree with the CPU time used, in the kernel too, and sleep adds nothing" {
    start_sampling
    cp /bin/sleep .
    local TIMEFORMAT='(%3U + %3S) * 1000 | round' LC_ALL=C
    { time ./steps first 400 random 400 spawn 1 ./sleep 0.5; } 2>used.jq
    profile
    took "$(jq -nf used.jq)" true
    # Some kernels drop a few samples of the machine however large the rings are.
    jq -e '.lost < .samples / 100 and .selected == ([.rows[].samples] | add)' profile.json
    jq -e --argjson period $((1000000000 / RATE)) \
        'all(.rows[]; (.count / .samples / $period - 1 | fabs) < 0.01)' profile.json
}

@test "several events are sampled at once, each at its fixed period" {
    start_daemon --stacks=none --event=cpu-clock@500250 --event=page-faults@20
    ./steps first 200 fault 20000
    profile
    took 200 '.event == "cpu-clock" and .symbol == "first"'
    about "$(samples '.event == "page-faults" and .symbol == "fault"')" 1000
    jq -e 'all(.rows[]; .count == .samples * {"cpu-clock": 500250, "page-faults": 20}[.event])' \
        profile.json
    everprof xml --app "$PWD/steps" --detail line -o steps.xml
    valid_xml steps.xml
    grep -q 'name="page-faults" period="20"' steps.xml
}

@test "with a PMU, cycles are the default, and cycles and instructions each find a split" {
    start_daemon --stacks=none
    local default event all
    default=$(everprof status --format json | jq -r '.events[0].name')
    has_pmu || skip "this machine has no PMU"
    [[ $default == cycles ]]
    everprof start --event cycles@1000003 --event instructions@1000003
    ./steps first 300 second 100 first 300 second 100
    profile
    for event in cycles instructions; do
        all=$(samples ".event == \"$event\"")
        ((all > 100))
        at_least 40 '.symbol == "first"' ".event == \"$event\""
        at_least 5 '.symbol == "second"' ".event == \"$event\""
    done
}

@test "with no PMU, the default is cpu-clock and says so" {
    start_daemon
    everprof start
    everprof status --format json >status.json
    if has_pmu; then
        skip "this machine has a PMU"
    fi
    jq -e '[.events[].name] == ["cpu-clock"] and any(.notices[]; test("cpu-clock"))' status.json
}

@test "per-cpu keeps CPUs apart" {
    need_two_cpus
    start_sampling --per-cpu=yes
    ./steps cpu "${CPUS[0]}" first 200 cpu "${CPUS[1]}" second 100
    profile --by cpu,symbol
    took 200 ".symbol == \"first\" and .cpu == ${CPUS[0]}"
    took 100 ".symbol == \"second\" and .cpu == ${CPUS[1]}"
    read_profile --cpu "${CPUS[1]}"
    none '.symbol == "first"'
    everprof xml "$PWD/steps" --separate cpu -o steps.xml
    valid_xml steps.xml
}

@test "only what runs between a start and a stop is sampled, however often they alternate" {
    start_sampling --paused=yes
    background ./steps gate "$PWD/0" second 30 gate "$PWD/1" first 100 gate "$PWD/2" second 30 \
        gate "$PWD/3" first 100 gate "$PWD/4" second 30 gate "$PWD/5" first 100 gate "$PWD/6"
    local turn commands=(stop start) descriptors=()
    for turn in 0 1 2 3 4 5 6; do
        reached "$turn"
        everprof "${commands[turn % 2]}"
        descriptors+=("$(find "/proc/$DAEMON_PID/fd" -lname '*perf_event*' | wc -l)")
        rm "$turn"
    done
    read_profile
    took 300 '.symbol == "first"'
    none '.symbol == "second"'
    ((descriptors[1] > 0 && descriptors[5] == descriptors[1] && descriptors[6] == 0))
}

@test "an ordinary user is told what the daemon needs" {
    (($(</proc/sys/kernel/perf_event_paranoid) > 0)) || skip "anyone may sample this machine"
    admit_other_users
    run -1 as_nobody timeout 30 "$PUBLIC_BIN/everprofd" --config=/dev/null \
        --store "$NOBODY_HOME/store" --socket "$NOBODY_HOME/control"
    [[ $output == *perf_event_paranoid* && ($output == *sudo* || $output == *root*) ]]
}

@test "a daemon with an unknown event names it and the remedy, and the store loses nothing" {
    start_sampling
    ./spin 100
    stop_daemon
    read_profile
    mv profile.json before.json
    run ! timeout 30 "$BUILD/everprofd" --config=/dev/null --event=cpu-clok
    [[ $output == *cpu-clok* && $output == *"everprof events"* ]]
    read_profile
    cmp before.json profile.json
    took 100 '.symbol == "hot"'
}

@test "a selection of nothing lists the nearest program that ran, and leaves the output file" {
    start_sampling
    ./spin 50
    everprof dump
    echo before >spin.xml
    run -1 everprof xml spinn -o spin.xml
    [[ $output == *spinn* && $output == *"$PWD/spin"* && $(<spin.xml) == before ]]
}
