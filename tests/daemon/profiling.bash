# For tests that profile real programs with a real daemon. Each test runs its own copies of the
# workloads in its own folder, and asserts only on the samples of programs from there.
# shellcheck shell=bash

# shellcheck source=tests/support/common.bash
source "${BASH_SOURCE[0]%/*}/../support/common.bash"

ROOT=$(realpath "${BASH_SOURCE[0]%/*}/../..")
SOURCES=$ROOT/tests/daemon/programs
RATE=1999
# Samples that stand for CPU time, and are too small to overflow a ring on a busy machine.
BY_CPU_TIME=(--event=cpu-clock "--rate=$RATE" --stacks=none)

setup() {
    cd -P "$BATS_TEST_TMPDIR" || return
    cp "$BUILD"/tests/daemon/programs/* .
    STARTED=()
}

teardown() {
    end_started
    stop_daemon
}

start_sampling() {
    start_daemon "${BY_CPU_TIME[@]}" "$@"
}

# For setup_file and teardown_file. A test may still start a daemon of its own.
start_shared_daemon() {
    BATS_TEST_TMPDIR=$BATS_FILE_TMPDIR start_sampling "$@"
    SHARED_PID=$DAEMON_PID SHARED_LOG=$DAEMON_LOG DAEMON_PID=
}

stop_shared_daemon() {
    DAEMON_PID=$SHARED_PID DAEMON_LOG=$SHARED_LOG stop_daemon
}

# start_sampling_under COMMAND... -- FLAG...: the command runs the daemon.
start_sampling_under() {
    local command=()
    until [[ $1 == -- ]]; do
        command+=("$1")
        shift
    done
    use_private_paths
    "${command[@]}" "$BUILD/everprofd" --config=/dev/null "${BY_CPU_TIME[@]}" "${@:2}" \
        >>"$DAEMON_LOG" 2>&1 3>&- &
    DAEMON_PID=$!
    wait_until daemon_answers_or_has_ended
    everprof start
}

# background COMMAND...: $! is its pid. It is killed at the end of the test.
background() {
    "$@" 3>&- &
    STARTED+=("$!")
}

end_started() {
    local pid
    for pid in $(jobs -p); do
        [[ " ${STARTED[*]} " == *" $pid "* ]] || continue
        kill -KILL "$pid" 2>/dev/null || true
        wait "$pid" 2>/dev/null || true
    done
}

# A workload that reaches a gate makes that file, and waits until it is removed.
reached() {
    wait_until test -e "$1"
}

# compile OUTPUT FUNCTION [FLAG...]: a spin of its own, which no other test has shown the daemon.
compile() {
    gcc -O1 -g -o "$1" "-DHOT=$2" "$SOURCES/spin.c" "${@:3}"
}

# profile [FLAG...]: dumps, and reports this test's programs into profile.json.
profile() {
    everprof dump
    read_profile "$@"
}

read_profile() {
    everprof report --format json --app "$PWD/*" "$@" >profile.json
}

# samples [CONDITION]: of the rows of profile.json that meet a condition in jq.
samples() {
    jq "def file(\$name): .image // \"\" | endswith(\"/\" + \$name);
        [.rows[] | select(${1:-true}) | .samples] | add // 0" profile.json
}

# distinct FIELD [CONDITION]: how many values the field has in those rows.
distinct() {
    jq "[.rows[] | select(${2:-true}) | .$1] | unique | length" profile.json
}

fail() {
    echo "$*" >&2
    [[ ! -s profile.json ]] || jq -c '{lost, throttled}, .rows[:20][]' profile.json | cut -c -400 >&2
    return 1
}

# about ACTUAL EXPECTED: within five standard deviations of a count, and a twentieth for the time
# that interrupts and a hypervisor take, which kernels charge in different ways.
about() {
    jq -en "($1 - $2 | fabs) <= 5 * ($2 | sqrt) + $2 / 20" >/dev/null ||
        fail "$1 samples, where about $2 were expected"
}

# took MILLISECONDS CONDITION: those rows have the samples of that much CPU time.
took() {
    about "$(samples "$2")" $(($1 * RATE / 1000)) || {
        echo "in: $2" >&2
        return 1
    }
}

none() {
    (($(samples "$1") == 0)) || fail "there are samples in: $1"
}

# at_least PERCENT CONDITION [OF]: a share of all rows, or of those that meet a second condition.
at_least() {
    local part whole
    part=$(samples "(${3:-true}) and ($2)") whole=$(samples "${3:-true}")
    ((whole > 0 && 100 * part >= $1 * whole)) || fail "only $part of $whole samples are in: $2"
}

# has_lines FUNCTION MILLISECONDS: of a spin.
has_lines() {
    local line
    line=$(grep -n 'BURN(ms)' "$SOURCES/spin.c" | cut -d: -f1)
    read_profile --by symbol,line
    took "$2" ".symbol == \"$1\" and .file == \"$SOURCES/spin.c\" and .line == $line"
}

# listed PATH FIELD: what `everprof list` says of the image at that path.
listed() {
    everprof list --format json |
        jq -r --arg path "$1" ".images[] | select(.paths | index(\$path)) | .$2"
}

sealed_epochs() {
    find "$EVERPROF_STORE/epochs" -mindepth 1 -maxdepth 1 -name '[0-9]*' | wc -l
}

valid_xml() {
    xmllint --noout --schema "$ROOT/schema/everprof.xsd" "$1" 2>xmllint.log || {
        cat xmllint.log >&2
        return 1
    }
    /usr/bin/python3 "$ROOT/tests/tools/xml/xml_sums.py" "$1"
}

# traced STRACE_FLAG... COMMAND...: LeakSanitizer cannot work under a tracer.
traced() {
    ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 strace -f -qq "$@"
}

usable_cpus() {
    /usr/bin/python3 -c 'import os; print(*sorted(os.sched_getaffinity(0)))'
}

# Sets CPUS.
need_two_cpus() {
    read -ra CPUS < <(usable_cpus)
    ((${#CPUS[@]} >= 2)) || skip "there is only one CPU"
}

# Skips where the host cannot run the daemon's in-kernel helper, but fails if the kernel refused it.
need_helper() {
    local helper
    helper=$(everprof status --format json | jq -r '.helper | if .active then "active" else .reason end')
    [[ $helper != *refused* && $helper != null ]] || fail "the in-kernel helper: $helper" || return
    [[ $helper == active ]] || skip "the in-kernel helper cannot run: $helper"
}

need_namespaces() {
    unshare --mount --pid --fork --mount-proc true || skip "namespaces cannot be made here"
}

# rest_is_one_row MILLISECONDS: of at least that much, since it has all else on the machine too.
rest_is_one_row() {
    everprof report --format json --by image,symbol,app,thread,cgroup --image '[other]' >profile.json
    jq -e ".rows | length == 1 and .[0].samples > $1 * $RATE / 1000 * 0.8" profile.json
}

# nothing_is_saved_of FUNCTION: neither an index nor a copy of the program that has it.
nothing_is_saved_of() {
    local folder
    everprof list --format json | jq -r '.images[].image_id' >sampled
    for folder in "$EVERPROF_STORE"/images/*; do
        # The kernel and the vDSO are indexed at the start.
        grep -qx "${folder##*/}" sampled || [[ ! -e $folder/binary ]] || fail "$folder is a copy"
    done
    # So is a sampled BPF function, before its name is known. Its index is smaller than any file's.
    (($(find "$EVERPROF_STORE/images" -name index -size +200c | grep -cvFf sampled) <= 2))
    ! grep -rqF "$1" "$EVERPROF_STORE"
}
