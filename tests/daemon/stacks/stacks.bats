#!/usr/bin/env bats
# Call stacks of real programs, built without frame pointers.

load ../stacks

FROM_START='^[^;]*;_start;.*;main;'

setup_file() {
    start_shared_daemon
}

teardown_file() {
    stop_shared_daemon
}

build() {
    "${COMPILER:-gcc}" -D_GNU_SOURCE -O2 -fomit-frame-pointer -pthread -o "$1" "$SOURCES/calls.c" \
        "${@:2}"
}

@test "a stack goes through the distribution's libc to the root" {
    ./calls libc 300
    fold
    all_of ';leaf$' "${FROM_START}through_libc;.*compare;leaf\$"
    about "$(stacks ';leaf$')" $((300 * RATE / 1000))
}

@test "a stack goes through a signal frame" {
    ./calls signal 200
    fold
    all_of ';leaf$' "${FROM_START}through_signal;.*raise.*;handler;leaf\$"
}

@test "a call through cx is not taken for a system call" {
    [[ $(uname -m) == x86_64 ]] || skip "only x86-64 has that register"
    everprof record --store=faults --event=page-faults:u@1 --stack-size=4K -- ./calls cx 50
    everprof export --store=faults --format=folded >folded
    all_of ';landing$' "${FROM_START}through_cx;landing\$"
}

@test "a stack comes out of the vDSO" {
    ./calls vdso 300
    fold --image '[vdso]'
    all_of . "${FROM_START}into_vdso;.*clock_gettime"
}

@test "a stack comes out of the PLT, also where the linker describes none" {
    build by-lld -fuse-ld=lld
    for program in calls by-lld; do
        everprof record --store=faults --event=page-faults:u@1 --stack-size=4K -- "./$program" plt 100
        everprof export --store=faults --format=folded >folded
        all_of "^$program;.*(madvise|usleep)@plt\$" "^$program;_start;.*;main;into_plt;[a-z]*@plt\$"
    done
}

@test "a stack comes out of the dynamic linker's resolver" {
    LD_BIND_NOT=1 ./calls vdso 300
    fold
    (($(stacks "${FROM_START}into_vdso;[^;]*(_dl_|ld-linux)") > $(stacks .) / 2))
    (($(stacks 'stack (cut|failed)') < $(stacks .) / 20))
}

@test "kernel frames join the user frames that made the system call" {
    ./calls kernel 300
    fold
    # The loader reads too, before main.
    all_of ';(main|[[]stack [a-z]+]);.*vfs_read' "${FROM_START}into_kernel;.*read.*;vfs_read"
}

@test "a realigned frame is unwound" {
    for COMPILER in gcc clang; do
        build "by-$COMPILER"
        "./by-$COMPILER" realigned 150
    done
    fold
    all_of ';leaf$' "${FROM_START}realigned[^;]*;leaf\$"
}

@test "a thread's stack ends at clone, and shows its inlined frames" {
    ./calls thread 200
    fold
    all_of ';leaf$' '^calls;[^;]*clone[^;]*;[^;]*;in_thread;inlined;leaf$'
}

@test "stripped, static and sectionless programs have whole stacks" {
    build stripped -s
    build static -static
    build sectionless -s
    printf '\0\0\0\0\0\0\0\0' | dd of=sectionless bs=1 seek=40 conv=notrunc status=none
    printf '\0\0\0\0' | dd of=sectionless bs=1 seek=60 conv=notrunc status=none
    for program in stripped static sectionless; do
        "./$program" libc 150
        fold
        all_of "^$program;.*qsort" "^$program;[^;]*;__libc_start_main.*qsort"
    done
}

@test "recursion keeps its depth, and counts once in an inclusive total" {
    ./calls recurse 200 50
    fold
    all_of ';leaf$' "${FROM_START}$(printf 'recurse;%.0s' {1..50})leaf\$"
    read_profile --inclusive
    (($(samples '.symbol == "recurse"') == $(stacks ';recurse(;|$)')))
}

@test "a stack deeper than the snapshot is marked, counted, and its share printed" {
    ./calls recurse 200 1500
    fold 2>notices
    all_of ';leaf$' '^calls;[[]stack cut];recurse;.*;leaf$'
    grep -E '[0-9]% cut' notices
}

@test "stack-size sets how deep a stack may be" {
    start_sampling --stack-size=4K
    ./calls recurse 150 50
    fold
    all_of ';leaf$' '^calls;[[]stack cut];recurse;.*;leaf$'
}

@test "code with neither unwind data nor frame pointers is unwound by its instructions" {
    build bare -fno-asynchronous-unwind-tables -fno-unwind-tables
    ./bare recurse 150 3
    fold
    all_of ';leaf$' "${FROM_START}recurse;recurse;recurse;leaf\$"
}

@test "code with frame pointers and no unwind data is followed" {
    build framed -O0 -fno-asynchronous-unwind-tables -fno-unwind-tables -fno-omit-frame-pointer
    ./framed recurse 150 3
    fold
    all_of ';leaf$' "${FROM_START}recurse;recurse;recurse;leaf\$"
}

@test "stacks = fp follows frame pointers" {
    start_sampling --stacks=fp
    build framed -O0 -fno-omit-frame-pointer
    ./framed recurse 200 3
    fold
    all_of ';leaf$' ';main;recurse;recurse;recurse;leaf$'
}

@test "a new program's first samples have stacks, though it has ended" {
    build brief -DNEW_TO_THE_DAEMON -Wl,--build-id=0x0123456789abcdef
    ./brief libc 40
    fold
    all_of ';leaf$' "${FROM_START}through_libc;.*compare;leaf\$"
}

@test "the leaves of the stacks add up to the flat counts" {
    ./calls libc 100
    ./calls kernel 100
    ./calls recurse 100 400
    fold
    read_profile
    (($(stacks .) == $(samples)))
    # Reading the clock is inlined there.
    (($(stacks ';leaf(;cpu_time_us)?$') == $(samples '.symbol == "leaf"')))
}

@test "damaged unwind data is done without" {
    build damaged -Wl,--build-id=0xda3a9ed0
    read -r size offset < <(objdump -h damaged | awk '$2 == ".eh_frame" { print $3, $6 }')
    head -c $((16#$size)) /dev/zero | tr '\0' '\377' |
        dd of=damaged bs=1 seek=$((16#$offset)) conv=notrunc status=none
    ./damaged recurse 150 3
    ./calls libc 150
    fold
    all_of '^damaged;.*leaf$' '^damaged;_start;.*;main;recurse;recurse;recurse;leaf$'
    all_of '^calls;.*leaf$' '^calls;_start;.*;leaf$'
}

@test "stack bytes reach no file, and the daemon cannot dump core" {
    start_sampling
    secret=$(./calls secret 200)
    fold
    all_of ';leaf$' "${FROM_START}with_secret;leaf\$"
    everprof stop
    run ! grep -rF "$secret" "$EVERPROF_STORE" "$DAEMON_LOG"
    grep -E '^Max core file size +0 +0' "/proc/$DAEMON_PID/limits"
}
