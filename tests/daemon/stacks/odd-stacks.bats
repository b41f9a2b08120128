#!/usr/bin/env bats
# Call stacks through code that .eh_frame does not describe, and from unusual roots.

load ../stacks

FROM_START='^[^;]*;_start;.*main;'
MARK='[[]stack (cut|failed|gap)]'

setup_file() {
    export GOCACHE=$BATS_FILE_TMPDIR/cache GO111MODULE=off
    start_shared_daemon
}

teardown_file() {
    stop_shared_daemon
}

build() {
    "${COMPILER:-gcc}" -D_GNU_SOURCE -O2 -pthread -o "$1" "$SOURCES/odd_frames.c" "${@:2}"
}

@test "assembly without rules has its true callers, with or without frame pointers" {
    build omitted -fomit-frame-pointer
    build kept -fno-omit-frame-pointer
    for program in omitted kept; do
        "./$program" plain 80
        "./$program" calling 80
    done
    fold
    all_of ';plain$' "${FROM_START}outer;direct;plain\$"
    all_of ';pushing$' "${FROM_START}outer;direct;calling;pushing\$"
}

@test "a stripped program without unwind tables has whole stacks" {
    build stripped -s -fno-asynchronous-unwind-tables -fno-unwind-tables
    ./stripped calling 150
    fold
    # After libc come main, outer, direct, calling and pushing.
    (($(stacks '^stripped;[^;]*;__libc_start_main[^;]*;[^;]*;[^;]*;[^;]*;[^;]*;[^;]*;[^;]*$') > $(stacks .) * 8 / 10))
    (($(stacks "$MARK.*stripped[^;]*\$") == 0))
}

@test "generated code never hides its caller without a mark" {
    build kept -fno-omit-frame-pointer
    ./kept framed 100
    cp kept other
    ./other frameless 100
    fold
    (($(stacks '^kept;.*;main;outer;direct;[[]anonymous]') > $(stacks '^kept;') * 8 / 10))
    all_of ';[[]anonymous][^;]*$' "${FROM_START}outer;(direct|[[]stack gap]);[[]anonymous][^;]*\$"
    (($(stacks '^other;.*anonymous') >= 5))
}

@test "nor does a generated trampoline" {
    build kept -fno-omit-frame-pointer
    ./kept trampoline 100
    fold
    all_of ';plain$' ';main;[[]stack gap];[[]anonymous][^;]*;plain$'
}

@test "stacks = fp finds the caller of a leaf, and marks a chain that ends early" {
    start_sampling --stacks=fp
    build kept -fno-omit-frame-pointer
    ./kept calling 100
    gcc -D_GNU_SOURCE -O2 -fomit-frame-pointer -pthread -o omitted "$SOURCES/calls.c"
    ./omitted recurse 100 20
    fold
    all_of ';pushing$' ';main;outer;direct;calling;pushing$'
    all_of ';leaf$' '^omitted;[[]stack cut];(recurse;)+leaf$'
}

@test "frame pointers lead on where the snapshot ends" {
    start_sampling --stack-size=2K
    gcc -D_GNU_SOURCE -O2 -fno-omit-frame-pointer -pthread -o kept "$SOURCES/calls.c"
    ./kept recurse 100 40
    fold
    all_of ';leaf$' ';main;(recurse;)+leaf$'
    all_of ';leaf$' ";main;$(printf 'recurse;%.0s' {1..40})leaf\$"
}

@test "musl's stacks are whole from its start, its threads and its signal handlers" {
    command -v musl-gcc || skip "musl-gcc is not installed"
    COMPILER=musl-gcc build static -static
    COMPILER=musl-gcc build dynamic
    for program in static dynamic; do
        for way in signal thread; do
            "./$program" "$way" 80
        done
    done
    fold
    all_of ';handler;.*plain$' "${FROM_START}.*raise.*;handler;outer;direct;plain\$"
    all_of ';plain$' ';(handler|in_thread);outer;direct;plain$'
    (($(stacks "$MARK.*;plain\$") == 0))
}

@test "a stack that makecontext or a coroutine's assembly began is whole" {
    build odd
    ./odd context 80
    ./odd coroutine 80
    fold
    all_of ';plain$' '^odd;([^;]*;in_context|on_new_stack;coroutine);outer;direct;plain$'
    (($(stacks "$MARK.*;plain\$") == 0))
}

@test "stacks are whole in the dynamic loader's start, and on both sides of clone" {
    build odd
    ./odd threads 300
    # About one start in seven has a sample in the loader.
    for _ in {1..200}; do ./odd threads 0; done
    fold
    (($(stacks 'clone') >= 5 && $(stacks '(_dl_|ld-linux)') >= 5))
    # A thread that exits, and a process during execve, have no stack to read.
    run ! grep -E 'stack failed];[^;]*(clone|_dl_|ld-linux|libc)' folded
}

@test "a rule that reads below the stack pointer is followed" {
    [[ $(uname -m) == x86_64 ]] || skip "only x86-64 keeps data below the stack pointer"
    need_helper
    build kept -fno-omit-frame-pointer
    ./kept hidden 100
    fold
    all_of ';hidden_cfa$' "${FROM_START}outer;direct;hidden_cfa\$"
}

@test "without the helper, a rule that reads below the stack pointer gives a mark, and no caller" {
    [[ $(uname -m) == x86_64 ]] || skip "only x86-64 keeps data below the stack pointer"
    start_sampling --stack-size=32K --runtimes=none
    build kept -fno-omit-frame-pointer
    ./kept hidden 100
    fold
    all_of ';hidden_cfa$' '(^kept;[[]stack cut]|;outer;direct);hidden_cfa$'
}

@test "unwind data of an earlier release is made again" {
    build old
    start_sampling
    ./old plain 50
    stop_daemon
    for file in "$EVERPROF_STORE"/images/*/unwind; do
        printf '\0' | dd of="$file" bs=1 seek=8 conv=notrunc status=none
    done
    start_sampling
    ./old calling 100
    fold
    all_of ';pushing$' "${FROM_START}outer;direct;calling;pushing\$"
}

# check_go: the stacks of stacks.go.
check_go() {
    local start='^[^;]*;runtime.goexit[^;]*;runtime.main;main.main;'
    all_of ';main.leaf$' "${start}main.adder;main.leaf\$"
    (($(stacks "${start}main.copier;runtime.memmove\$") >= 5))
    (($(stacks 'main.main;runtime.memmove') == 0))
    # The runtime also asks for callers by itself, for a new thread or a sampled allocation.
    sed -Ei '/;runtime.(mcommoninit|mProf_Malloc);/d' folded
    # Before Go 1.21, the switch hides the function that asked for it.
    all_of ';runtime.callers.func1' \
        "${start}main.asker;(runtime.Callers;)?([[]stack gap]|runtime.callers);runtime.systemstack[^;]*;runtime.callers.func1"
}

@test "Go's functions without frames have their callers, and its system stack the goroutine's" {
    command -v go || skip "Go is not installed"
    go build -o plain "$SOURCES/stacks.go"
    go build -ldflags='-s -w' -o stripped "$SOURCES/stacks.go"
    for program in plain stripped; do
        "./$program"
        fold
        sed -i "/^$program;/!d" folded
        check_go
    done
}

@test "so do those of a program that a C linker has made, and C code has its Go callers" {
    command -v go || skip "Go is not installed"
    go build -ldflags=-linkmode=external -o mixed "$SOURCES"/stacks{,_cgo}.go
    ./mixed
    fold
    check_go
    all_of ';in_c$' ';main.main;main.crosser;.*runtime.asmcgocall[^;]*;(.*;)?in_c$'
}

@test "a sample inside execve has the kernel's frames, and has not failed" {
    echo 'int main(void) { return 0; }' | gcc -x c -o brief -
    loads_are_sampled() {
        for _ in {1..200}; do ./brief; done
        fold
        (($(stacks ';load_elf_binary') >= 20))
    }
    grep -qw load_elf_binary /proc/kallsyms || skip "the kernel does not list load_elf_binary"
    wait_until loads_are_sampled
    (($(stacks 'stack failed.*;load_elf_binary') * 10 < $(stacks ';load_elf_binary')))
}
