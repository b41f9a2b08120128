# For tests of waits. The workload is tests/daemon/programs/waiter.c, whose own clock is the oracle.
# shellcheck shell=bash

# shellcheck source=tests/daemon/profiling.bash
source "${BASH_SOURCE[0]%/*}/../profiling.bash"

LOOKS=199
BY_CPU_TIME=(--event=cpu-clock --rate=49 --waits=49 "--app=$BATS_RUN_TMPDIR/*")

# need_waits: of the daemon. A refusal by the verifier is a failure.
need_waits() {
    local reason
    reason=$(everprof status --format json | jq -r '.waits.reason // ""')
    [[ $reason != *refused* ]] || fail "$reason" || return
    [[ -z $reason ]] || skip "$reason"
}

# record [COMMAND... --] ARGUMENT...: records the workload, under that command. It always has the
# scene `long`, whose thread every look sees.
record() {
    local under=()
    while [[ " $* " == *" -- "* ]]; do
        [[ $1 == -- ]] || under+=("$1")
        shift
    done
    export EVERPROF_STORE=$PWD/recording
    "${under[@]}" "$BUILD/everprof" record --store "$EVERPROF_STORE" --event cpu-clock \
        "--waits=$LOOKS" -- "${INSIDE[@]}" ./waiter "$@" long >truth 3>&-
    read_waits
}

# Puts the rows by function and state into profile.json, each with its callees' time.
read_waits() {
    if ! everprof report --waits --idle --inclusive --by symbol,state --format json "$@" \
        >profile.json 2>errors; then
        grep -q 'helper cannot be loaded' errors && ! grep -q refused errors && skip "$(<errors)"
        fail "$(<errors)"
    fi
}

# truth NAME: the seconds that the workload measured.
truth() {
    awk -v name="$1" '$1 == name { print $2 / 1e9 }' truth
}

seconds() {
    jq "[.rows[] | select($1) | .count] | (add // 0) / 1e9" profile.json
}

# near ACTUAL EXPECTED: seconds of one thread. They may differ by five standard deviations of a
# share of the looks, by a twentieth of the run, and by the time for which looks were held up.
near() {
    jq -en --argjson all "$(truth all)" --argjson looks "$(samples '.symbol == "wait_long"')" "
        ([$2 / \$all, 1] | min) as \$share | ([\$all - \$looks / $LOOKS, 0] | max) as \$late
        | ($1 - $2 | fabs) <= \$all * (5 * (1.2 * \$share * (1 - \$share) / \$looks | sqrt) + 0.05)
            + \$late" >/dev/null || fail "$1 s, where about $2 s were expected"
}

# in_state FUNCTION STATE: nearly all of its waiting is, leaving out that for a CPU.
in_state() {
    at_least 90 ".state == \"$2\"" ".symbol == \"$1\" and .state != \"runnable\""
}

# waited FUNCTION STATE
waited() {
    echo "$1:"
    near "$(seconds ".symbol == \"$1\"")" "$(truth "$1")" && in_state "$@"
}

# plant SCENE...: runs the workload until the test ends.
plant() {
    [[ -p input ]] || mkfifo input
    "${INSIDE[@]}" ./waiter 0 "$@" <>input 3>&- &
    STARTED+=("$!")
}

# has_waits SELECTOR...: of this test's programs, up to now.
has_waits() {
    everprof dump && everprof report --waits --app "$PWD/*" "$@" >/dev/null 2>&1
}

# stacks_of SELECTOR...: the distinct stacks of those waits.
stacks_of() {
    everprof export --waits --format folded --app "$PWD/*" "$@" 2>/dev/null | sed 's/ [0-9]*$//'
}

# has_stack PATTERN [SELECTOR...]
has_stack() {
    everprof dump && stacks_of --idle "${@:2}" | grep -qE -- "$1"
}

status_of() {
    everprof status --format json | jq ".waits.$1"
}

has_looked() {
    (($(status_of looks) >= $1))
}

# more_looks N
more_looks() {
    wait_until has_looked $(($(status_of looks) + $1))
}
