#!/usr/bin/env bats
# Stacks that only the in-kernel helper can take whole.

load ../stacks

# At this rate, a ring holds all the samples of one run.
BY_CPU_TIME+=(--rate=99)

setup_file() {
    start_shared_daemon
}

teardown_file() {
    stop_shared_daemon
}

build() {
    "${COMPILER:-gcc}" -D_GNU_SOURCE -O2 -fomit-frame-pointer -pthread -o "$1" "$SOURCES/calls.c"
}

# 200 frames of over 200 bytes are more than 32K.
DEEP="$(printf 'recurse;%.0s' {1..200})leaf\$"
IN_LIBC='[^[;]*;|[[]libc[^;]*;'

# whole_or_cut PROGRAM WHOLE: the helper cuts deep stacks while the daemon is far behind.
whole_or_cut() {
    (($(stacks "^$1;$2") >= 5))
    all_of "^$1;.*;leaf\$" "^$1;($2|[[]stack cut];.*leaf\$)"
}

@test "a deep stack is whole in the first thread, in another, and in a coroutine" {
    need_helper
    build calls
    for way in recurse recurse-thread recurse-context; do
        cp calls "$way"
        "./$way" "$way" 300 200
    done
    fold
    whole_or_cut recurse "_start;.*;main;$DEEP"
    whole_or_cut recurse-thread "($IN_LIBC)+recurse_in_thread;$DEEP"
    whole_or_cut recurse-context "($IN_LIBC)recurse_in_context;$DEEP"
}

@test "a stack goes on behind pages that were never touched" {
    need_helper
    build calls
    ./calls sparse 200
    fold
    whole_or_cut calls '_start;.*;main;sparse;leaf$'
}

@test "a stack goes on behind a frame that is too large to copy" {
    need_helper
    build calls
    ./calls huge 200
    fold
    whole_or_cut calls '_start;.*;main;huge;leaf$'
}

@test "OpenSSL's SHA-512, which keeps its frame below the stack pointer, has its callers" {
    need_helper
    cp "$(command -v openssl)" .
    head -c 300M /dev/zero | ./openssl dgst -sha512
    fold
    (($(stacks ';SHA512_Update;') >= 5 + $(stacks '^openssl;[[]stack cut];[^;]*$')))
}

@test "the helper knows processes by their numbers in the daemon's pid namespace" {
    need_helper
    need_namespaces
    build calls
    unshare --pid --fork --mount-proc "$BUILD/everprof" record --store=inside --event=cpu-clock \
        --rate=99 -- unshare --pid --fork ./calls recurse 200 200
    everprof export --format=folded --store=inside >folded
    whole_or_cut calls "_start;.*;main;$DEEP"
}

# 7 is BPF_PROG_TYPE_PERF_EVENT.
holds_sample_program() {
    grep -sqE '^prog_type:\s+7$' /proc/"$1"/fdinfo/*
}

@test "only the broker holds the helper's sample program, and no setting that needs none loads it" {
    need_helper
    local collector
    collector=$(everprof status --format json | jq .pid)
    holds_sample_program "$(pgrep -x everprofd-brkr -P "$collector")"
    run ! holds_sample_program "$collector"
    start_sampling --stack-size=32K --runtimes=none
    everprof status --format json | jq -e '.helper == null'
}
