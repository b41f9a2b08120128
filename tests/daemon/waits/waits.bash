# For tests of waits. The workload is tests/daemon/programs/waiter.c, whose own clock is the oracle.
# shellcheck shell=bash

# shellcheck source=tests/daemon/profiling.bash
source "${BASH_SOURCE[0]%/*}/../profiling.bash"

LOOKS=199
INSIDE=() # a command that runs the workload
BY_CPU_TIME=(--event=cpu-clock --rate=49 --waits=49 "--app=$BATS_RUN_TMPDIR/*")

# need_waits: of the daemon. A refusal by the verifier is a failure.
need_waits() {
    local reason
    reason=$(everprof status --format json | jq -r '.waits.reason // ""')
    [[ $reason != *refused* ]] || fail "$reason" || return
    [[ -z $reason ]] || skip "$reason"
}

# record [COMMAND... --] ARGUMENT...: records the workload, under that command.
record() {
    local under=()
    while [[ " $* " == *" -- "* ]]; do
        [[ $1 == -- ]] || under+=("$1")
        shift
    done
    export EVERPROF_STORE=$PWD/recording
    "${under[@]}" "$BUILD/everprof" record --store "$EVERPROF_STORE" --event cpu-clock \
        "--waits=$LOOKS" -- "${INSIDE[@]}" ./waiter "$@" >truth 3>&-
    read_waits
}

# Puts the rows by function and state into profile.json, each with its callees' time.
read_waits() {
    if ! everprof report --waits --idle --inclusive --by symbol,state --format json \
        >profile.json 2>errors; then
        grep -q 'helper cannot be loaded' errors && ! grep -q refused errors && skip "$(<errors)"
        fail "$(<errors)"
    fi
}

# judge FILTER [WORD...]: fails if that filter in jq gives a complaint. The seconds of one thread may
# be off by five standard deviations of a share of the looks, by a twentieth of the run, by the time
# that the workload took to start and end, and by 150 ms for a look that is held up.
judge() {
    local complaints
    # shellcheck disable=SC2016 # these are jq's
    complaints=$(jq -r --rawfile text truth --argjson rate "$LOOKS" '
        ([$text | scan("(\\w+) (\\d+)") | {(.[0]): (.[1] | tonumber / 1e9)}] | add) as $truth
        | $truth.all as $all
        | ($all * $rate) as $looks | (.waits.seconds - $all + 0.15) as $slack
        | def seconds(rows): ([.rows[] | select(rows).count] | add // 0) / 1e9;
        def near($actual; $expected): ([$expected / $all, 1] | min) as $share
            | select(($actual - $expected | fabs) > $slack
                + $all * (5 * (1.2 * $share * (1 - $share) / $looks | sqrt) + 0.05))
            | "\($actual) s, where about \($expected) s were expected";
        '"$1" profile.json --args "${@:2}") || return
    [[ -z $complaints ]] || fail "$complaints"
}

# waited FUNCTION:STATE...: each has the seconds that the workload measured. Nearly all of them that
# are no wait for a CPU are in that state. On a busy machine, a brief sleep may have no others.
waited() {
    # shellcheck disable=SC2016 # these are jq's
    judge '($ARGS.positional[] | split(":")) as [$name, $state]
        | seconds(.symbol == $name and .state == $state) as $right
        | seconds(.symbol == $name and .state != $state and .state != "runnable") as $wrong
        | near(seconds(.symbol == $name); $truth[$name]),
            (select($wrong > $right / 9 + $all / 20 or ($right == 0 and ($name | test("brief") | not)))
                | "\($right) s in \($state), and \($wrong) s in others")
        | "\($name): \(.)"' "$@"
}

# plant SCENE...: runs the workload until the test ends.
plant() {
    [[ -p input ]] || mkfifo input
    "${INSIDE[@]}" ./waiter 0 "$@" <>input 3>&- &
    STARTED+=("$!")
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
