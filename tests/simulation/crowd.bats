#!/usr/bin/env bats

load simulation

# crowd FLAG...: prints how many samples reached the rings.
crowd() {
    local n=0 library
    mkdir images
    for library in $(ldd "$BUILD/everprof" | awk '/libelf|libz\.|liblzma|libjson-c/ { print $3 }'); do
        cp "$library" "images/$((n++))"
    done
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
