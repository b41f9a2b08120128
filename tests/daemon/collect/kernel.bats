#!/usr/bin/env bats
# Code that is in no file: the kernel, the vDSO, and what the kernel compiles.

load ../profiling

setup_file() {
    start_shared_daemon
}

teardown_file() {
    stop_shared_daemon
}

need_kallsyms() {
    grep -q '^0*[1-9a-f][0-9a-f]* T _stext$' /proc/kallsyms || skip "the kernel hides its addresses"
}

at_end_or_declined() {
    [[ -e end ]] || has_ended "$1"
}

# The code stays loaded until the test ends.
run_kernel_code() {
    need_kallsyms
    grep -qs '[12]' /proc/sys/net/core/bpf_jit_enable || skip "the kernel compiles no BPF"
    background ./kernel_code "$1" 300 "$PWD/end"
    wait_until at_end_or_declined $!
    [[ -e end ]] || skip "the kernel declines to load or run the program"
}

@test "the kernel's hottest function is the one that perf finds" {
    need_kallsyms
    perf record -q -N -e cpu-clock -F "$RATE" -o perf.data -- ./steps random 400
    local count symbol
    read -r count _ symbol < <(perf report -i perf.data --stdio -q -F sample,sym | sort -rn)
    profile
    took 400 '.image == "[kernel]" and .symbol != null'
    about "$(samples ".image == \"[kernel]\" and .symbol == \"$symbol\"")" "$count"
}

@test "a loop on clock_gettime is in the vDSO, under no other function's name" {
    ./steps clock 300
    profile
    at_least 25 '.image == "[vdso]" and .image_id != null'
    at_least 100 '.symbol == null or (.symbol | test("clock_gettime"))' '.image == "[vdso]"'
    [[ $(listed '[vdso]' symbols) != none ]]
}

@test "a BPF program that is loaded after the start is named" {
    run_kernel_code bpf
    profile
    at_least 70 '.image == "[bpf]" and (.symbol // "" | test("^bpf_prog_[0-9a-f]{16}_multiply$"))'
}

@test "a seccomp filter is not taken for the BPF program beside it" {
    run_kernel_code seccomp
    profile
    at_least 40 '.image == "[kernel] (dynamic code)" and .symbol == null'
    none '.symbol // "" | endswith("_never_run")'
    # The in-kernel helper runs for some microseconds in this program's exec.
    (($(samples '.image == "[bpf]"') <= 2))
}
