#!/usr/bin/env bats

load simulation

copy_images() {
    local n=0 library
    mkdir images
    for library in $(ldd "$BUILD/everprof" | awk '/libelf|libz\.|liblzma|libjson-c/ { print $3 }'); do
        cp "$library" "images/$((n++))"
    done
}

# crowd FLAG...: prints how many samples reached the rings.
crowd() {
    copy_images
    simulate <<END | cut -d' ' -f1
online 0-7
kernel text=65536
event cpu-clock
${HELPER:-}
daemon --event=cpu-clock $*
crowd 40 images
bustle 1500ms
account cpu-clock
END
}

@test "every sample of a crowd is stored under its image" {
    samples=$(crowd --rate=9973 --stacks=none)
    ((samples > 100000))
    same "$(report '[.samples, .lost, ([.rows[] | select(.image_id) | .samples] | add), (.rows | length)]' --by image)" \
        "[$samples,0,$samples,5]"
}

@test "every stack of a crowd is unwound to its root" {
    samples=$(crowd --rate=199)
    same "$(report '[.samples, .stacks.cut, .stacks.failed, .stacks.absent]' --callers intel_idle)" \
        "[$samples,0,0,0]"
}

@test "the in-kernel helper's pieces of stacks are joined, and unwound to the root" {
    samples=$(HELPER=helper crowd --rate=199)
    same "$(report '[.samples, .lost, .stacks.cut, .stacks.failed, .stacks.absent]' --callers intel_idle)" \
        "[$samples,0,0,0,0]"
}

@test "the helper's stacks go on through hotplug, a stop, and a change of rate that fails or not" {
    copy_images
    samples=$(simulate <<END | cut -d' ' -f1
helper
event cpu-clock
daemon --event=cpu-clock --rate=199
crowd 4 images
bustle 200ms
online 0
wait 2s
online 0-2
wait 2s
bustle 200ms
$ everprof stop >/dev/null && everprof start >/dev/null
bustle 200ms
$ ! everprof start --event=cycles 2>/dev/null
bustle 200ms
$ everprof start --rate=299 >/dev/null
bustle 200ms
account cpu-clock
END
    )
    ((samples > 500))
    same "$(report '[.samples, .stacks.cut, .stacks.failed]' --callers intel_idle)" "[$samples,0,0]"
}

@test "a full ring counts lost samples, and none of the helper's records" {
    copy_images
    simulate >written <<END
helper
online 0
event cpu-clock
daemon --event=cpu-clock@1000000 --ring-memory=256K
crowd 4 images
freeze
bustle 500ms
turn
bustle 100ms
account cpu-clock
END
    same "$(report '[.samples, .samples + .lost, .lost > 0, .stacks.failed]' --callers intel_idle)" \
        "[$(cut -d' ' -f1 written),600,true,0]"
}

@test "where the helper cannot load, stacks are as before, and status and doctor say why" {
    copy_images
    local case
    for case in '# no BTF|CONFIG_DEBUG_INFO_BTF' 'helper refuse=EACCES|refused it (Permission denied)' \
        'put /proc/sys/kernel/osrelease 5.15.0|Linux 6.4' \
        $'helper\nput /proc/sys/kernel/osrelease 6.2.16|Linux 6.4' \
        $'helper\nput /sys/kernel/security/lockdown "none integrity [confidentiality]"|locked down' \
        $'helper\nkernel counts-lost=no|lost samples'; do
        simulate <<END
${case%|*}
daemon --event=cpu-clock
$ everprof status >text && everprof status --format json >json; everprof doctor >findings || true
crowd 2 images
bustle 200ms
END
        jq -e --arg why "${case#*|}" '.helper | .active == false and (.reason | contains($why))' json
        grep '^helper: *not running' text | grep -F "${case#*|}"
        grep '^missing: *deep stacks' text
        grep -A1 '^warning *helper' findings | grep -F "${case#*|}"
    done
    same "$(report '[.samples > 100, .stacks.cut, .stacks.failed]' --callers intel_idle)" "[true,0,0]"
}

@test "the copies of mappings that waiting stacks hold cost no process its own" {
    copy_images
    simulate <<END
daemon --event=cpu-clock --rate=499
fork 1 200
exec 200 c
crowd 1 images
repeat 10001 26000 map 100000 0x{}000 anonymous
freeze
$(printf 'bustle 3ms\nmap 100000 0x30%d000 anonymous\n' {100..169})
turn
sample 200 0x401000 3
END
    same "$(rows image --pid 200)" "c 3"
}
