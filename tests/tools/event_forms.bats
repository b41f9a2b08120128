#!/usr/bin/env bats
# What everprof asks the kernel for, as strace shows it, beside what `perf record -vv` says it opens.

bats_require_minimum_version 1.5.0

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    strace -o /dev/null true || skip "strace cannot trace here"
}

# opened COMMAND...: the traced calls of perf_event_open.
opened() {
    ASAN_OPTIONS=detect_leaks=0 strace -f -qq -v -X raw -e trace=perf_event_open -o trace "$@" >&2 ||
        true
    cat trace
}

# ours TYPE [COMMAND PREFIX...] -- FLAG: the fields of the first event of that type.
ours() {
    local key call
    call=$(opened "${@:2:$#-3}" "$BUILD/everprof" record --store store --waits=0 --runtimes=none \
        --stacks=none "${@: -1}" -- true | grep -m1 "type=$(printf %#x "$1"),")
    for key in config config1 config2 exclude_user exclude_kernel precise_ip; do
        printf '%#x ' "$(grep -oP "\\b$key=\\K\\w+" <<<"$call")"
    done
}

# theirs TYPE [COMMAND PREFIX...] -- EVENT. perf leaves out a field that is 0.
theirs() {
    local key attr
    attr=$("${@:2:$#-3}" perf record -vv -B -N --no-bpf-event -o /dev/null -e "${@: -1}" true 2>&1 |
        awk -v type="$1" '$1 == "type" && $2 == type { on = 1 } on && /^---/ { exit } on')
    [[ $attr ]] || echo "perf opened nothing"
    for key in config config1 config2 exclude_user exclude_kernel precise_ip; do
        printf '%#x ' "$(grep -oP "\\b$key\\b[ }]*\\K\\w+" <<<"$attr" || echo 0)"
    done
}

same() {
    [[ $1 == "$2" ]] || { printf 'everprof: %s\nperf:     %s\n' "$1" "$2" && false; }
}

@test "terms are encoded as perf encodes them, on a made PMU with a split field" {
    unshare --mount true || skip "needs a mount namespace"
    mkdir -p devices/cpu/{format,events}
    echo 4000 >devices/cpu/type
    echo config:0-7,32-35 >devices/cpu/format/event
    echo config:8-15 >devices/cpu/format/umask
    echo config:23 >devices/cpu/format/inv
    echo config1:0-15 >devices/cpu/format/ldlat
    echo config2:4-7,60-63 >devices/cpu/format/far
    echo event=0xcd,umask=0x1,ldlat=3 >devices/cpu/events/made-loads
    # shellcheck disable=SC2016 # the inner shell's
    local inside=(unshare --mount sh -c 'mount --bind devices /sys/bus/event_source/devices && exec "$@"' -)
    for event in cpu/event=0x28f,umask=3,inv/u cpu/made-loads,ldlat=31,far=0xa5/kpp; do
        same "$(ours 4000 "${inside[@]}" -- "--event=$event")" "$(theirs 4000 "${inside[@]}" -- "$event")"
    done
}

@test "msr/tsc/ is encoded as by perf, is listed, and can be counted but not sampled" {
    [[ -e /sys/bus/event_source/devices/msr/events/tsc ]] || skip "this machine has no msr/tsc/"
    type=$(</sys/bus/event_source/devices/msr/type)
    same "$(ours "$type" -- --count=msr/tsc/)" "$(theirs "$type" -- msr/tsc/)"
    "$BUILD/everprof" stat --store store --format json | jq -e 'any(.rows[]; .event == "msr/tsc/" and .count > 0)'
    "$BUILD/everprof" events 'msr/ts*' --format json |
        jq -e '.events[0] | .name == "msr/tsc/" and .kind == "sysfs" and .count_only and .available'
    run ! "$BUILD/everprof" record --store refused -e msr/tsc/ -- true
    [[ $output == *"give it to --count"* ]]
}

@test "a group's second event joins the first, on the real kernel, and both are sampled" {
    opened "$BUILD/everprof" record --store store --waits=0 --runtimes=none --stacks=none \
        -e '{faults,minor-faults}@1' -- true | grep -E 'config=0x5,.* disabled=0,.*}, -?[0-9]+, [0-9]+, [0-9]+, '
    "$BUILD/everprof" report --store store --format json |
        jq -e '[.rows[].event] | unique == ["minor-faults", "page-faults"]'
}
