#!/usr/bin/env bats
# everprof stat, and exact counts in archives and XML, on stores with known counts.

load ../reading

same() {
    [[ $1 == "$2" ]] || { printf 'got:      %s\nexpected: %s\n' "$1" "$2" && false; }
}

# rows LIST [OPTION...]: the keys, name, amount and running share of each of that list's records.
rows() {
    everprof stat --format json "${@:2}" | jq -r --arg list "$1" 'walk(numbers += 0) | .[$list]
        | map(del(.formula, .seconds, .uncounted_percent) | map(tostring) | join(" ")) | join("|")'
}

# slice START SCALE: 1,000 cycles and 1,500 instructions on CPU 0, and 3,000 and 500 on CPU 1.
slice() {
    cat <<END
slice 2026-03-01T$1Z per-cpu=1
count main app parse 10
count db db query 10
exact cycles $((1000 * $2))
exact instructions $((1500 * $2))
exact cycles $((3000 * $2)) cpu=1
exact instructions $((500 * $2)) cpu=1 running=50
END
}

counted_store() {
    make_store "${1:-store}" <<END
$(declarations)
host ${1:-one}
$(slice 10:00:40 1)
$(slice 10:00:50 10)
seal
$(slice 10:01:00 100)
${2:-}
END
}

TOTALS="cycles 444000 100|instructions 222000 75"

@test "totals and ratios, each with its running share, in text, JSON and CSV" {
    counted_store
    same "$(rows rows)" "$TOTALS"
    same "$(rows ratios)" "ipc 0.5 75"
    everprof stat >text
    grep -E '^cycles +444,000 +14,800 +100%$' text
    grep -E '^IPC +0\.50 +75\.0% +instructions / cycles$' text
    grep 'its count is an estimate' text
    same "$(everprof stat --format csv)" "\
event,count,running_percent,uncounted_percent,seconds,ratio,value,formula,unit
cycles,444000,100.0,0.0,30.0,,,,
instructions,222000,75.0,0.0,30.0,,,,
,,75.0,,,ipc,0.5,instructions / cycles,"
}

@test "counts are grouped and selected by time, CPU and host" {
    counted_store
    counted_store two
    same "$(rows ratios --by cpu)" "0 ipc 1.5 100|1 ipc 0.16666667 50"
    same "$(rows rows --by time --step 1m --event cycles)" \
        "2026-03-01T10:00:00Z cycles 44000 100|2026-03-01T10:01:00Z cycles 400000 100"
    same "$(rows rows --cpu 1 --since 2026-03-01T10:00:50Z --until 2026-03-01T10:01:00Z)" \
        "cycles 30000 100|instructions 5000 50"
    same "$(rows rows --store two --store store --by host,cpu --event cycles --cpu 0)" \
        "one 0 cycles 111000 100|two 0 cycles 111000 100"
    same "$(rows rows --store two --store store --host two)" "$TOTALS"
    everprof stat --by cpu >text
    grep -E '^Ratios:? +IPC = instructions / cycles$' text
    grep -E '^ +1 +333,000 +55,500 \(50\.0%\) +0\.17 \(50\.0%\)$' text
}

@test "a ratio takes only the slices and CPUs that counted both events" {
    make_store <<END
$(declarations)
slice 2026-03-01T10:00:00Z
exact branches 1000
exact branch-misses 20
exact branches 7000 cpu=1
exact branch-misses 0 cpu=1 running=0
exact cycles 0 running=0
slice 2026-03-01T10:00:10Z
exact branches 9000
exact branches 9000 cpu=1
END
    same "$(rows ratios)" "branch_miss_percent 2 25"
    same "$(rows rows)" "branch-misses 20 50|branches 26000 100|cycles null 0"
    everprof stat >text
    grep -E '^cycles +not counted +0\.0%$' text
    grep 'its count leaves those out' text
}

@test "what exact counts cannot tell is refused, with the way to ask it" {
    counted_store
    run -2 everprof stat --unit app
    [[ $output == *"--unit cannot select"*"everprof report --unit"* ]]
    run -2 everprof stat --by process
    [[ $output == *"only by time, cpu and host"* ]]
    run -2 everprof stat --waits
    run -2 everprof stat -- ls
    [[ $output == *"everprof record -- COMMAND"* ]]
    run -1 everprof stat --event cycels
    [[ $output == *cycels*cycles* ]]
    run -1 everprof stat --since 2026-03-02
    [[ $output == *"the store covers 2026-03-01 10:00:40"* ]]
    make_store recording <<END
$(declarations)
slice 2026-03-01T10:00:00Z command=1
exact cycles 5 cpu=-1
END
    for flag in --cpu=0 --by=cpu; do
        run -1 everprof stat --store recording "$flag"
        [[ $output == *"sums over all CPUs"* ]]
    done
}

@test "a store with no exact counts says so" {
    usual_store
    run -1 everprof stat
    [[ $output == *"have no exact counts"* ]]
    same "$(rows rows --allow-empty)" ""
    run -1 everprof xml app --counts
    [[ $(everprof xml --all) != *'<counts'* ]]
}

@test "an event with a scale is also given in its unit" {
    make_store <<END
$(declarations)
slice 2026-03-01T10:00:00Z
count main app parse 1
exact 'power/energy-pkg/\\0370.25 Joules' 1002
END
    same "$(rows rows --event power/energy-pkg/)" "power/energy-pkg/ 1002 100 250.5 Joules"
    everprof stat | grep -E '^power/energy-pkg/ +250\.50 Joules +25\.05 +100%$'
    everprof xml --all >out.xml
    xmllint --noout --schema "$ROOT/schema/everprof.xsd" out.xml
    grep -F 'event="power/energy-pkg/" value="1002" scale="0.25" unit="Joules"' out.xml
}

@test "an event's name stays text" {
    make_store <<END
$(declarations)
slice 2026-03-01T10:00:00Z
count main app parse 1
exact '=<a>\\033[31m,' 5
END
    [[ $(everprof stat && everprof stat --by cpu) != *$'\033'* ]]
    [[ $(everprof stat --format csv) != *$'\n='* ]]
    everprof xml --all | xmllint --noout --schema "$ROOT/schema/everprof.xsd" -
}

@test "archives that overlap count each slice once, and one of some samples has no counts" {
    counted_store
    everprof archive -o early --until 2026-03-01T10:01:00Z
    everprof archive -o late --since 2026-03-01T10:00:50Z
    same "$(rows rows --store early)" "cycles 44000 100|instructions 22000 75"
    same "$(rows rows --store early --store late)" "$TOTALS"
    same "$(rows rows --store late --store store --store early)" "$TOTALS"
    for selector in --app=db --image=app --image='*'; do
        rm -f some && everprof archive -o some "$selector"
        run -1 everprof stat --store some
        [[ $output == *"this archive has no exact counts"* ]]
        same "$(rows rows --store some --store late --store early)" "$TOTALS"
    done
}

@test "thinned history has the same counts by the minute and CPU, also beside its slices" {
    counted_store
    by_minute=$(rows rows --by time,cpu --step 1m)
    everprof archive -o slices --until 2026-03-01T10:01:00Z
    make_store <<<"thin bytes=1000000"
    compgen -G 'store/epochs/*.thinned'
    same "$(rows rows --by time,cpu --step 10s)" "$by_minute"
    same "$(rows ratios)" "ipc 0.5 75"
    everprof archive -o minutes
    same "$(rows rows --store minutes --store slices --store store)" "$TOTALS"
    everprof stat --since 2026-03-01T10:00:50Z 2>&1 | grep 'widened to the whole minutes'
}

@test "where space is short, thinning sums the CPUs and keeps the total" {
    make_store <<END
$(declarations)
slice 2026-03-01T10:00:00Z
count main app parse 1
$(for cpu in {0..255}; do echo "exact cycles $((cpu % 2 * 1000000007)) cpu=$cpu"; done)
thin bytes=100
END
    same "$(rows rows)" "cycles $((128 * 1000000007)) 100"
    run -1 everprof stat --cpu 0
    [[ $output == *"sums over all CPUs"* ]]
}

@test "the XML of everything has the counts, and that of an image only when asked" {
    counted_store
    [[ $(everprof xml app) != *'<counts'* ]]
    for what in --all "app --counts"; do
        # shellcheck disable=SC2086
        everprof xml $what >out.xml
        xmllint --noout --schema "$ROOT/schema/everprof.xsd" out.xml
        grep -F '<counts scope="machine">' out.xml
        grep -F '<count event="instructions" value="222000" running="75"/>' out.xml
        grep -F '<ratio name="ipc" formula="instructions / cycles" value="0.5" running="75"/>' out.xml
    done
    everprof xml --all --separate cpu | grep -F '<count cpu="1" event="cycles" value="333000" running="100"/>'
}
