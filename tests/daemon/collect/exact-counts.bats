#!/usr/bin/env bats
# Exact counts of software events on the real kernel, beside those of perf stat on the same run.
# shellcheck disable=SC2016 # the recorded shells expand their own variables

load ../profiling

WORK='i=0; while [ $i -lt 100 ]; do /bin/true; i=$((i + 1)); done'
FLAGS=(--waits=0 --rate=99 --stacks=none --event=cpu-clock --count=page-faults)

needs_perf() {
    perf stat -a -e page-faults -o /dev/null true || skip "needs perf, and the right to count"
}

ours() {
    everprof stat --format json "${@:2}" | jq --arg event "$1" '[.rows[] | select(.event == $event).count] | add'
}

# theirs FILE EVENT: clocks in nanoseconds.
theirs() {
    awk -F, -v event="$2" '$3 == event { printf "%.0f\n", $1 * ($2 == "msec" ? 1e6 : 1) }' "$1"
}

# between LEAST VALUE MOST
between() {
    echo "$1 <= $2 <= $3"
    (($1 <= $2 && $2 <= $3))
}

# beside_perf EVENTS [PREFIX...]: records a shell. perf attaches to it once it has started, and
# leaves before it ends. Another process makes faults all the while.
beside_perf() {
    admit_other_users
    export EVERPROF_STORE=$NOBODY_HOME/store
    local gates=$NOBODY_HOME pid recorder
    mkfifo -m 666 "$gates"/{pid,go,finished,end}
    background "${@:2}" "$PUBLIC_BIN/everprof" record --store "$EVERPROF_STORE" "${FLAGS[@]}" -- \
        sh -c "cd $gates; echo \$\$ >pid; read x <go; $WORK; echo >finished; read x <end"
    recorder=$!
    pid=$(timeout 60 cat "$gates/pid")
    perf stat -x, -o perf.csv -e "$1" -p "$pid" -- \
        timeout 60 sh -c "echo >$gates/go; $WORK; read x <$gates/finished"
    echo >"$gates/end"
    wait "$recorder"
}

# A shell's start and end take about 100 faults, and the work takes thousands.
@test "a recording counts its command and no other task, as perf stat does" {
    needs_perf
    beside_perf page-faults,cpu-clock
    faults=$(theirs perf.csv page-faults) time=$(theirs perf.csv cpu-clock)
    ((faults > 2000))
    between "$faults" "$(ours page-faults)" $((faults + 500))
    between $((time / 2)) "$(ours cpu-clock)" $((time + 1000000000))
    everprof stat | grep 'of the recorded command'
}

@test "without privilege it counts user mode, and says so in the name" {
    needs_perf
    (($(</proc/sys/kernel/perf_event_paranoid) == 2)) || skip "needs the kernel's default policy"
    beside_perf page-faults:u as_nobody
    faults=$(theirs perf.csv page-faults:u)
    between "$faults" "$(ours page-faults:u)" $((faults + 500))
    (($(ours cpu-clock) > 0))
}

@test "the machine's counts lie between those of a perf stat around the run and of one within it" {
    needs_perf
    export EVERPROF_STORE=$PWD/store
    local counting=(perf stat -a "-x," -e "page-faults,cpu-clock")
    "${counting[@]}" -o outer.csv -- "$BUILD/everprof" record --store store --all "${FLAGS[@]}" -- \
        "${counting[@]}" -o inner.csv -- sh -c "$WORK" 3>&-
    between "$(theirs inner.csv page-faults)" "$(ours page-faults)" "$(theirs outer.csv page-faults)"
    between $(($(theirs inner.csv cpu-clock) / 2)) "$(ours cpu-clock)" $(($(theirs outer.csv cpu-clock) * 2))
    (($(ours page-faults --by cpu,time) == $(ours page-faults)))
}
