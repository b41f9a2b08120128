#!/usr/bin/env bats
# When samples reach the store, and that they stay there.

load ../profiling

has_epochs() {
    (($(sealed_epochs) >= $1))
}

kill_daemon() {
    kill -KILL "$DAEMON_PID"
    wait "$DAEMON_PID" || true
    DAEMON_PID=
}

@test "dump returns only once a function that ran just before it is visible, by name" {
    start_sampling --slice=1h
    local turn
    for turn in 1 2 3 4 5 6 7 8; do
        compile "spin$turn" "hot$turn"
    done
    for turn in 1 2 3 4 5 6 7 8; do
        "./spin$turn" 20
        profile
        samples ".symbol == \"hot$turn\"" >"seen$turn"
    done
    everprof stop
    read_profile
    for turn in 1 2 3 4 5 6 7 8; do
        (($(<"seen$turn") > 0 && $(<"seen$turn") == $(samples ".symbol == \"hot$turn\"")))
    done
}

@test "20 processes at once and 20 exports at once give valid files that add up" {
    start_sampling
    local i pids=() pid details=(image symbol line address)
    for i in {1..20}; do
        compile "spin$i" "hot$i"
    done
    for i in {1..20}; do
        background "./spin$i" 50
        pids+=("$!")
    done
    for pid in "${pids[@]}"; do
        wait "$pid"
    done
    profile
    took 1000 '.symbol // "" | test("^hot[0-9]+$")'

    pids=()
    for i in {1..20}; do
        background "$BUILD/everprof" xml "$PWD/spin$i" --detail "${details[i % 4]}" \
            --separate thread -o "$i.xml"
        pids+=("$!")
    done
    everprof rotate
    for i in {1..20}; do
        wait "${pids[i - 1]}"
        valid_xml "$i.xml"
        [[ $(xmllint --xpath 'string(/profile/@selected)' "$i.xml") == "$(samples "file(\"spin$i\")")" ]]
        ((i % 4 == 0)) || grep -q "<sym [^>]*name=\"hot$i\"" "$i.xml"
    done
}

@test "a reader that races with rotation sees each sample once" {
    start_sampling --slice=100ms --rotate=200ms
    local n=0 report=("$BUILD/everprof" report --format json --app "$PWD/spin" --by app)
    background ./spin 60000
    wait_until "${report[@]}" -o first.json 2>/dev/null
    local enough=$(($(sealed_epochs) + 12))
    # Every other reader is slowed, so that rotations fall between its steps.
    until has_epochs "$enough" && ((n >= 10)); do
        n=$((n + 2))
        "${report[@]}" >"reading$((n - 1))" 2>>warnings
        traced -o /dev/null -e trace=getdents64 -e inject=getdents64:delay_exit=15000 \
            "${report[@]}" >"reading$n" 2>>warnings
    done
    everprof stop
    [[ ! -s warnings ]]
    # Each reading has just what the finished store has up to the same moment.
    for ((i = 1; i <= n; i++)); do
        "${report[@]}" --until "$(jq -r .to "reading$i")" |
            jq -e --slurpfile seen "reading$i" '[., $seen[0]] | map([.from, .samples, .selected]) | first == last'
    done
    for ((i = 1; i <= n; i++)); do
        cat "reading$i"
    done | jq -es 'map(.selected) | . == sort and first < last'
}

@test "exporting one image opens no other image's sample file" {
    start_sampling
    ./steps first 50 call ./libspin.so library_hot 50 spawn 1 ./spin 50
    everprof stop
    local id
    id=$(listed "$PWD/libspin.so" image_id)
    (($(find "$EVERPROF_STORE" -name '*.samples' | wc -l) >= 3))
    traced -o trace -e trace=open,openat,openat2 \
        "$BUILD/everprof" xml "$PWD/libspin.so" --detail line -o library.xml
    valid_xml library.xml
    [[ $(grep -o '[0-9a-f]*\.samples' trace | sort -u) == "$id.samples" ]]
}

@test "epochs are sealed by time" {
    start_sampling --slice=100ms --rotate=300ms
    ./spin 500
    wait_until has_epochs 3
    profile
    took 500 '.symbol == "hot"'
}

@test "epochs are sealed by size" {
    start_sampling --slice=100ms --rotate-size=1K
    ./spin 500
    wait_until has_epochs 3
    profile
    took 500 '.symbol == "hot"'
}

@test "stop and exit each seal the journal into a file for each image, and change no count" {
    start_sampling --rotate=7d # or a full hour would seal it too
    ./spin 100
    profile
    jq .rows profile.json >journal.json
    (($(sealed_epochs) == 0))
    everprof stop
    read_profile
    jq .rows profile.json | cmp - journal.json
    (($(sealed_epochs) == 1))
    [[ -s $(echo "$EVERPROF_STORE"/epochs/*/"$(listed "$PWD/spin" image_id).samples") ]]

    everprof start
    ./steps first 100
    stop_daemon
    read_profile
    took 100 '.symbol == "first"'
    (($(sealed_epochs) == 2))
    [[ -z $(find "$EVERPROF_STORE/journal" -type f) ]]
}

@test "after SIGKILL, what dump acknowledged is there, and a new daemon seals it and goes on" {
    start_sampling
    ./spin 100
    profile
    local acknowledged children child
    acknowledged=$(samples '.symbol == "hot"')
    children=$(pgrep -P "$DAEMON_PID")
    kill_daemon
    read_profile
    ((acknowledged > 0 && $(samples '.symbol == "hot"') == acknowledged))

    start_sampling
    ./steps first 100
    everprof stop
    read_profile
    (($(samples '.symbol == "hot"') == acknowledged))
    took 100 '.symbol == "first"'
    [[ -z $(find "$EVERPROF_STORE/journal" -type f) ]]
    for child in $children; do
        wait_until has_ended "$child"
    done
}

@test "if the broker is killed, the daemon does not linger, and the store is free and whole" {
    start_sampling
    ./spin 100
    everprof dump
    kill -KILL "$(pgrep -P "$DAEMON_PID")"
    wait_until has_ended "$DAEMON_PID"
    local status=0
    wait "$DAEMON_PID" || status=$?
    ((status == 1))
    start_sampling
    profile
    took 100 '.symbol == "hot"'
}

@test "workers that are killed are replaced" {
    start_sampling
    everprof dump
    local workers worker
    workers=$(pgrep -P "$(pgrep -P "$DAEMON_PID")")
    for worker in $workers; do
        kill -KILL "$worker" || true
        wait_until has_ended "$worker"
    done
    ./spin 100
    profile
    took 100 '.symbol == "hot"'
}

@test "a second daemon on one store is refused, and the first goes on" {
    start_sampling
    ./spin 100
    run -1 timeout 30 "$BUILD/everprofd" --config=/dev/null --socket "$PWD/other"
    [[ $output == *"$EVERPROF_STORE"* && $output == *nother* && ! -e other ]]
    ./spin 100
    profile
    took 200 '.symbol == "hot"'
}
