# For tests of call stacks, on top of profiling.bash.
# shellcheck shell=bash

# shellcheck source=tests/daemon/profiling.bash
source "${BASH_SOURCE[0]%/*}/profiling.bash"

# A ring holds 120 snapshots, which at this rate lasts through a busy machine's delays.
RATE=499
BY_CPU_TIME=(--event=cpu-clock "--rate=$RATE")
# Others' new programs would compete for the room in which stacks wait.
BY_CPU_TIME+=("--app=$BATS_RUN_TMPDIR/*")

# fold [SELECTOR...]: dumps, and exports this test's programs into the file `folded`.
fold() {
    everprof dump
    everprof export --format=folded --app "$PWD/*" "$@" >folded
}

# stacks PATTERN: the samples of the folded stacks that match an extended regular expression.
stacks() {
    PATTERN=$1 awk '{ n = $NF; sub(/ [0-9]+$/, "") } $0 ~ ENVIRON["PATTERN"] { sum += n }
        END { print sum + 0 }' folded
}

# all_of PART WHOLE: there are stacks that match PART, and every one of them matches WHOLE.
all_of() {
    local part whole
    part=$(stacks "$1") whole=$(stacks "$2")
    ((part >= 5 && whole == part)) && return
    echo "$whole of the $part samples in /$1/ are in /$2/:" >&2
    grep -E -- "${1%$}" folded | head -20 | cut -c -600 >&2
    return 1
}
