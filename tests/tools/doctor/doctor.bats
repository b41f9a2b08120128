#!/usr/bin/env bats
# Settings of the kernel are stood in for by files, in a mount namespace of the test's own.

load ../../support/common
load ../reading

teardown() {
    stop_daemon
}

# doctor [COMMAND PREFIX...]: sets `status`, and writes the findings to doctor.json.
doctor() {
    use_private_paths
    status=0
    "$@" "${PUBLIC_BIN:-$BUILD}/everprof" doctor --format json "${FLAGS[@]}" >doctor.json ||
        status=$?
    cat doctor.json
    jq -e 'all(.findings[]; (.level == "ok") == (.remedy == null))' doctor.json
}

# found CHECK LEVEL MESSAGE [REMEDY]: there is such a finding, which holds those texts.
found() {
    jq -e --arg check "$1" --arg level "$2" --arg message "$3" --arg remedy "${4:-}" \
        'any(.findings[]; .check == $check and .level == $level and
             (.message | contains($message)) and (.remedy // "" | contains($remedy)))' doctor.json
}

# with_file PATH TEXT COMMAND...
with_file() {
    echo "$2" >stand-in
    # shellcheck disable=SC2016 # the inner shell's
    unshare --mount sh -c 'mount --bind stand-in "$0" && exec "$@"' "$1" "${@:3}"
}

needs_mounts() {
    unshare --mount true || skip "needs a mount namespace"
}

# store_of FILE: 100 samples at its entry point, which has no name once the file is stripped.
store_of() {
    make_store <<END
event cpu-clock
task t pid=1
image i elf=$1
slice 2026-03-01T10:00:00Z
count t i $(readelf -h "$1" | awk '/Entry point/ { print $4 }') 100
END
}

stripped_store() {
    echo 'int main(void) { return 0; }' | cc -g -fPIE -pie -x c -o app -
    mkdir debug && objcopy --only-keep-debug app debug/app.debug && strip app
    store_of "$PWD/app"
}

@test "a missing libpfm4 is named as the cause, and the CPU is not" {
    needs_mounts
    local library
    library=$(realpath "$(cc -print-file-name=libpfm.so.4)")
    doctor with_file "$library" ''
    found pmu warning "libpfm4, which cannot be loaded" "install libpfm4"
    run -1 grep "does not know" doctor.json
    run -0 with_file "$library" '' "$BUILD/everprof" events
    [[ $output == *"libpfm4, which cannot be loaded"* && $output != *"does not know"* ]]
    run ! with_file "$library" '' "$BUILD/everprofd" --config=/dev/null --check --event=INST_RETIRED
    [[ $output == *"'INST_RETIRED'"*"install libpfm4"* ]]
}

@test "with no store and no daemon, every check answers and nothing is made" {
    doctor
    same "$status" 0
    same "$(jq -r '[.findings[].check] | unique | join(" ")' doctor.json)" \
        "daemon helper kallsyms limits pmu privilege store symbols"
    found privilege ok "every CPU"
    found daemon note "no daemon is running" "systemctl start"
    found store note "no store" "everprof record"
    [[ ! -e store ]]
}

@test "the PMU is reported as everprof events finds it" {
    doctor
    if everprof events --format json cycles | jq -e '.events[0].available'; then
        found pmu ok "hardware counters"
    else
        jq -e 'any(.findings[]; .check == "pmu" and (.message | contains("cpu-clock")))' doctor.json
    fi
}

@test "an unprivileged user is told what sudo would add" {
    local paranoid
    paranoid=$(</proc/sys/kernel/perf_event_paranoid)
    ((paranoid >= 1)) || skip "every user may sample this machine"
    usual_store
    admit_other_users
    doctor as_nobody
    found store warning "no permission" "sudo"
    if ((paranoid <= 2)) || as_nobody "$PUBLIC_BIN/everprof" events --format json | jq -e .probed; then
        same "$status" 0
        found privilege warning "only their own commands" "CAP_PERFMON"
    else
        same "$status" 1
        found privilege error "may sample nothing" "perf_event_paranoid=2"
    fi
}

@test "capabilities that naming needs are listed when they are missing" {
    doctor setpriv --bounding-set=-sys_ptrace --inh-caps=-sys_ptrace
    found privilege warning "other users' programs" "grant CAP_SYS_PTRACE"
}

@test "a kernel that refuses perf events is an error" {
    cat >refuse.c <<'END'
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int argc, char **argv) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code});
    return execv(argv[1], argv + 1);
}
END
    cc -o refuse refuse.c
    doctor ./refuse
    same "$status $(jq -r .level doctor.json)" "1 error"
    found privilege error "perf_event_open is refused" "seccomp"
}

@test "a kernel that cannot run the in-kernel helper is named as the cause" {
    needs_mounts
    doctor with_file /proc/sys/kernel/version "#1 SMP Debian 6.1.27-1 (2023-05-08)"
    found helper warning "no deep stacks" "6.1 from 6.1.39"
    doctor setpriv --bounding-set=-sys_admin,-bpf
    found helper warning "cannot run" "CAP_BPF"
}

@test "hidden kernel addresses and a masked kallsyms are told apart" {
    needs_mounts
    doctor with_file /proc/kallsyms "0000000000000000 T _text"
    same "$status" 0
    found kallsyms warning "addresses"
    doctor with_file /proc/kallsyms ""
    found kallsyms warning "lists no function" "masks"
    doctor with_file /proc/kallsyms $'0000000000000000 A fixed_percpu_data\nffffffff81000000 T _text'
    found kallsyms ok "can be named"
}

@test "low limits are named with the setting that raises them" {
    doctor prlimit --nofile=32 --memlock=0 setpriv --bounding-set=-ipc_lock --inh-caps=-ipc_lock
    same "$status" 0
    found limits warning "32 open files" "ulimit -Hn"
    (($(</proc/sys/kernel/perf_event_paranoid) < 0)) || found limits note "locked" "ulimit -Hl"
    needs_mounts
    doctor with_file /proc/sys/kernel/perf_event_max_sample_rate 250
    found limits warning "only 250 Hz" "perf_event_max_sample_rate"
}

@test "the daemon's state is given, and a store other than its own is pointed out" {
    start_daemon --paused
    doctor
    found daemon warning "not sampling" "everprof start"
    found store ok "no samples yet"
    everprof start
    FLAGS=(--store elsewhere)
    doctor
    same "$status" 0
    found daemon ok "process $DAEMON_PID is sampling"
    found store note "another store, $EVERPROF_STORE" "--store"
}

@test "a daemon that does not answer is a warning" {
    start_daemon --paused
    kill -STOP "$DAEMON_PID"
    FLAGS=(--timeout 100ms)
    doctor
    same "$status" 0
    found daemon warning "did not finish"
}

@test "an empty folder is a store to come, but other files and newer formats are errors" {
    mkdir store
    doctor
    same "$status" 0
    touch store/letter.txt
    doctor
    same "$status" 1
    found store error "not a store"
    echo "everprof store 999" >store/format
    doctor
    same "$status" 1
    found store error "format 999" "upgrade"
}

@test "lost samples and a damaged file are warnings" {
    usual_store
    doctor
    found store ok "1000 samples"
    found store warning "20.0% of its last hour's samples were lost" "ring-memory"
    local files=(store/epochs/*/*.samples)
    truncate -s 5 "${files[0]}"
    doctor
    same "$status" 0
    found store warning "${files[0]##*/}"
}

@test "a nearly full disk is a warning" {
    needs_mounts
    usual_store full
    mkdir store
    # shellcheck disable=SC2016 # the inner shell's
    doctor unshare --mount sh -c 'mount -t tmpfs -o size=1m none store && cp -r full/* store &&
        exec "$@"' sh
    found store warning "free" "max-size"
}

@test "images are listed by their unnamed samples of the last hour, each with its cause" {
    make_store <<END
$(declarations)
image gone kind=unverified path='/tmp/gone\\033[31m'
image jit kind=label path=[anonymous]
slice 2026-03-01T08:00:00Z
count main db 0x9000 5000
slice 2026-03-01T10:00:00Z
count main app parse 695
count main gone 0x10 100
count main jit 0 200
count main nowhere 0 5
END
    doctor
    same "$(jq -c '[.findings[] | select(.unnamed) | [.image, .unnamed, .level]]' doctor.json)" \
        '[["[anonymous]",200,"warning"],["/tmp/gone\\x1b[31m",100,"warning"],[null,5,"note"]]'
    found symbols warning "generated code" "perf map"
    found symbols warning "could not be read"
    contains "$(everprof doctor)" \
        $'warning  symbols    10.0% of samples have no name in /tmp/gone\\x1b[31m: the file'
}

@test "unnamed generated code gets the runtime's remedy, and no advice on debug files" {
    make_store <<END
$(declarations)
image jit kind=jit path=[jit]
symbol jit compiled 0x100 0x100
slice 2026-03-01T10:00:00Z
count main jit 0x9000 200
END
    doctor
    found symbols warning "generated code" "written from the start"
    jq -e 'tostring | contains("--debug-dir") | not' doctor.json
}

@test "a stripped program is listed until its debug file is given" {
    stripped_store
    doctor
    found symbols warning "100.0% of samples have no name in $PWD/app: stripped" "--debug-dir"
    found symbols warning "stripped" "DEBUGINFOD_URLS"
    FLAGS=(--debug-dir debug)
    doctor
    found symbols ok "100.0%"
}

@test "a program that was replaced is said to be gone" {
    stripped_store
    cp "$BUILD/everprof" app
    doctor
    found symbols warning "stripped" "no longer at its path"
}

@test "a packaged program's remedy names its debug package at the installed version" {
    command -v dpkg-query || skip "needs dpkg"
    store_of "$(realpath /bin/gzip)"
    doctor
    [[ $(jq -r '.findings[-1].level' doctor.json) != ok ]] || skip "gzip's symbols are installed"
    local package
    package=gzip-dbgsym=$(dpkg-query -W gzip | cut -f2)
    same "$(jq -r '.findings[-1].debug_package' doctor.json)" "$package"
    found symbols warning stripped "apt install $package"
    doctor env PATH=/nonexistent
    same "$(jq -r '.findings[-1].debug_package' doctor.json)" null
}

@test "wrong usage is refused" {
    use_private_paths
    refused 2 "--format" doctor --format yaml
    refused 2 "--timeout" doctor --timeout soon
}
