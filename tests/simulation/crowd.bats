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
