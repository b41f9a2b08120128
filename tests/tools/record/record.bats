#!/usr/bin/env bats
# shellcheck disable=SC2016 # the recorded shells expand their own variables
# shellcheck disable=SC2030,SC2031 # each test sets $recorder for itself

load ../../support/common

setup() {
    mkdir "$BATS_TEST_TMPDIR/work"
    cd "$BATS_TEST_TMPDIR/work" || return
    # Three different programs tell runs apart.
    install -D "$(command -v sha256sum)" ../programs/first
    install "$(command -v sha512sum)" ../programs/second
    install "$(command -v b2sum)" ../programs/third
    head -c 30M /dev/zero >../input
}

teardown() {
    if [[ -n ${recorder:-} ]] && ! has_ended "$recorder"; then
        kill "$recorder"
    fi
    stop_daemon
}

# record_program NAME [FLAG...]
record_program() {
    everprof record "${@:2}" -- "../programs/$1" ../input
}

# The test's programs that have samples in a store, sorted. Their time may all be in a library.
programs_in() {
    everprof report --store "$1" --by app --format json |
        jq -r --arg folder "$(realpath "$BATS_TEST_TMPDIR")/programs/" \
            '[.rows[].app // "" | select(startswith($folder)) | ltrimstr($folder)] | sort | join(" ")'
}

# record_in_background STORE: records a command that works and then waits. Returns once it waits
# and the store has its name, which record gives it after the command has started.
record_in_background() {
    "$BUILD/everprof" record --store "$1" -- sh -c '../programs/first ../input; echo $$ >../pid; exec sleep 60' \
        >../log 2>&1 3>&- &
    recorder=$!
    wait_until test -s ../pid
    wait_until test -d "$1"
}

# Sets status.
await_recorder() {
    status=0
    wait_until has_ended "$recorder"
    wait "$recorder" || status=$?
}

@test "record samples a command's descendants, and says how many and what to type next" {
    run -0 --separate-stderr everprof record -- sh -c '../programs/first ../input | wc -l'
    [ "$output" = 1 ]
    samples=$(everprof report --format json | jq .samples)
    # shellcheck disable=SC2154 # set by run
    [[ $stderr == *"recorded $samples samples in everprof.data; next: everprof report" ]]
    [ "$(programs_in everprof.data)" = first ]
    [ "$(ls -A)" = everprof.data ]
}

@test "other processes are sampled only with --all" {
    for flag in --per-cpu --all; do
        rm -f ../pid ../go
        mkfifo ../go
        "$BUILD/everprof" record "$flag" -- sh -c 'echo $$ >../pid; cat ../go' 3>&- &
        recorder=$!
        wait_until test -s ../pid
        ../programs/second ../input
        : >../go
        wait "$recorder"
    done
    [ "$(programs_in everprof.data)" = second ]
    run -1 everprof report --store everprof.data.old --image second
}

@test "the command keeps its input, arguments and signals, and gets no descriptor of ours" {
    [ "$(echo in | everprof record sh -c 'cat; echo "$1"' sh --all)" = $'in\n--all' ]
    for probe in 'grep ^Sig[BI] /proc/self/status' 'ls /proc/self/fd'; do
        read -ra words <<<"$probe"
        [ "$(everprof record -- "${words[@]}")" = "$("${words[@]}")" ]
    done
}

@test "a switch takes yes or no, as in the daemon, unless it is the command's" {
    record_program first --per-cpu=yes
    everprof report --by cpu
    record_program second --per-cpu=no --append=no
    [ "$(programs_in everprof.data)" = second ]
    run -1 everprof report --by cpu
    run -2 everprof record --per-cpu=maybe -- true
    [[ $output == *"--per-cpu: 'maybe' is neither yes nor no"* ]]
    [ "$(everprof record echo --all=maybe)" = --all=maybe ]
}

@test "the exit status is the command's" {
    run -7 everprof record -- sh -c 'exit 7'
    run -137 everprof record -- sh -c 'kill -KILL $$'
    run -126 everprof record -- ../input
    run -127 everprof record -- no-such-command
    [[ $output == *"cannot run 'no-such-command'"* ]]
}

@test "recording again keeps the run before, and --append adds" {
    record_program first
    record_program second
    record_program third --store everprof.data/
    [ "$(programs_in everprof.data)" = third ]
    record_program first --append
    [ "$(programs_in everprof.data)" = "first third" ]
    [ "$(programs_in everprof.data.old)" = second ]
    [ "$(ls -A)" = $'everprof.data\neverprof.data.old' ]
}

@test "a run that cannot start loses no earlier one, and does not run its command" {
    record_program first
    record_program second
    run -2 everprof record --rate fast -- touch ran
    run ! everprof record --event no-such-event -- touch ran
    [[ $output == *no-such-event* ]]
    run -127 everprof record -- no-such-command
    [ "$(programs_in everprof.data)" = second ]
    [ "$(programs_in everprof.data.old)" = first ]
    [ "$(ls -A)" = $'everprof.data\neverprof.data.old' ]
}

@test "what record did not make is never moved or emptied" {
    mkdir papers
    echo precious | tee papers/thesis file
    for store in papers file; do
        run -1 record_program first --store "$store"
        [[ $output == *"was not made by"* ]]
    done
    record_program first
    mv papers everprof.data.old
    run -1 record_program second
    [ "$(cat everprof.data.old/thesis file)" = $'precious\nprecious' ]
    [ "$(programs_in everprof.data)" = first ]
}

@test "a daemon's store is neither replaced nor added to" {
    start_daemon --paused
    stop_daemon
    run -1 record_program first --store "$EVERPROF_STORE"
    run -1 record_program first --store "$EVERPROF_STORE" --append
    [ ! -e "$EVERPROF_STORE.old" ]
}

@test "an empty folder is used as it is, and a link to a store stays a link" {
    mkdir empty
    ln -s empty link
    record_program first --store empty
    record_program second --store link
    [ -L link ]
    [ "$(programs_in link) $(programs_in empty.old)" = "second first" ]
}

@test "a recording in progress is left alone" {
    record_in_background everprof.data
    run -1 record_program second
    [[ $output == *"writing to the store"* ]]
    kill "$recorder"
    await_recorder
    [ "$(programs_in everprof.data)" = first ]
}

@test "the system's store and socket are ignored" {
    use_private_paths
    run -0 record_program first
    [[ $output == *"next: everprof report --store everprof.data"* ]]
    [ ! -e "$EVERPROF_STORE" ]
    [ ! -e "$EVERPROF_SOCKET" ]
}

@test "--duration ends the recording and the command, successfully" {
    everprof record --duration 2s -- ../programs/first /dev/zero
    [ "$(programs_in everprof.data)" = first ]
    everprof record --duration 100ms
    everprof report --allow-empty --format json | jq -e '.from != null'
}

@test "SIGTERM, and SIGINT from a script, end the command and keep the samples" {
    for signal in TERM INT; do
        rm -f ../pid
        record_in_background "$signal"
        kill "-$signal" "$recorder"
        await_recorder
        ((status > 128))
        has_ended "$(<../pid)"
        [ "$(programs_in "$signal")" = first ]
    done
}

has_sealed_epoch() {
    compgen -G 'everprof.data/epochs/*' >/dev/null
}

@test "Ctrl-C at a terminal reaches the command and not the collector" {
    run -130 script -qec "exec env --default-signal=INT '$BUILD/everprof' record -- \
        sh -c '../programs/first ../input; touch ../ready; exec sleep 60'" /dev/null \
        < <(wait_until test -e ../ready && printf '\003' && wait_until has_sealed_epoch)
    [[ $output == *recorded* ]]
    [ "$(programs_in everprof.data)" = first ]
}

@test "a recording with no command shows its progress on a terminal, and nowhere else" {
    run -0 script -qec "'$BUILD/everprof' record --duration 500ms" /dev/null </dev/null
    [[ $output == *$'\reverprof: recording, 0s of 500ms'*$' \reverprof: recorded'* ]]
    run -0 everprof record --duration 100ms
    [[ $output != *$'\r'* ]]
}

@test "if record is killed, its collector saves the samples and goes" {
    record_in_background everprof.data
    collector=$(pgrep -P "$recorder" everprofd)
    kill -KILL "$recorder"
    kill "$(<../pid)"
    wait_until has_ended "$collector"
    [ "$(programs_in everprof.data)" = first ]
}

@test "if the collector is killed, the command finishes and record fails" {
    run -1 everprof record -- sh -c 'kill -KILL "$(pgrep -P $PPID everprofd)"; sleep 0.5; echo done'
    [[ $output == *incomplete* && $output == *done* ]]
}

@test "an ordinary user records their own command, with each kind of stack" {
    (($(</proc/sys/kernel/perf_event_paranoid) <= 2)) || skip "this kernel lets only root sample"
    admit_other_users
    cd "$NOBODY_HOME"
    for stacks in none fp unwind; do
        as_nobody "$PUBLIC_BIN/everprof" record --stacks $stacks -- ../programs/first ../input
        [ "$(programs_in everprof.data)" = first ]
    done
    everprof export --format folded | grep -F '__libc_start_main'
}

@test "an ordinary user is told why Python's functions have no names" {
    (($(</proc/sys/kernel/perf_event_paranoid) <= 2)) || skip "this kernel lets only root sample"
    admit_other_users
    cd "$NOBODY_HOME"
    run -0 as_nobody "$PUBLIC_BIN/everprof" record -- /usr/bin/python3 -c 'import time
while time.process_time() < 0.3: sum(range(10000))'
    [[ $output == *"gets only native frames: Python, Ruby and PHP need the in-kernel helper"* ]]
}

@test "--waits without a number says that waits need no flag here" {
    run -2 everprof record --waits -- true
    [[ $output == *"everprof report --waits"* ]]
}

@test "an ordinary user's rings shrink to the memory that may be locked" {
    (($(</proc/sys/kernel/perf_event_paranoid) == 2)) || skip "needs the kernel's default policy"
    admit_other_users
    cd "$NOBODY_HOME"
    run -0 as_nobody prlimit --memlock=$(($(nproc) << 20)) "$PUBLIC_BIN/everprof" record -- \
        ../programs/first ../input
    [[ $output == *"rings were shrunk"* ]]
    [ "$(programs_in everprof.data)" = first ]
}

@test "an ordinary user is told what the whole machine needs" {
    (($(</proc/sys/kernel/perf_event_paranoid) > 0)) || skip "this kernel lets anyone sample"
    admit_other_users
    cd "$NOBODY_HOME"
    run -1 as_nobody "$PUBLIC_BIN/everprof" record --all -- true
    [[ $output == *sudo* || $output == *root* ]]
    [ -z "$(ls -A)" ]
}

@test "under sudo, the command and the store belong to the invoking user" {
    admit_other_users
    cd "$NOBODY_HOME"
    for flag in --per-cpu --all; do
        SUDO_UID=$NOBODY SUDO_GID=$NOBODY everprof record "$flag" -- \
            sh -c '../programs/first ../input; grep -E "^(Uid|Gid|CapPrm)" /proc/self/status >ids'
        [ "$(grep -cE "^[UG]id:(\s+$NOBODY){4}$|^CapPrm:\s+0+$" ids)" -eq 3 ]
        [ "$(programs_in everprof.data)" = first ]
    done
    [ -z "$(find . ! -uid "$NOBODY" -o ! -gid "$NOBODY")" ]
}

@test "under sudo, record runs from a folder that only root may enter" {
    admit_other_users
    chmod 700 "$PUBLIC_BIN"
    cd "$NOBODY_HOME"
    SUDO_UID=$NOBODY SUDO_GID=$NOBODY "$PUBLIC_BIN/everprof" record -- ../programs/first ../input
    [ "$(programs_in everprof.data)" = first ]
}

@test "under sudo, record writes only where the invoking user may" {
    admit_other_users
    SUDO_UID=$NOBODY SUDO_GID=$NOBODY run -1 everprof record -- true
    [[ $output == *"Permission denied"*--store* ]]
    [ -z "$(ls -A)" ]
}
