#!/usr/bin/env bats
# What physical PMUs and their drivers do, beyond counting.

load simulation

SPIN="fork 1 100
exec 100 a"
PMU="pmu cpu 4 0-1"

samples() {
    report '[.rows[] | "\(.event) \(.symbol) \(.samples)"] | sort | join("|")' --by symbol
}

@test "time in a virtual machine is the row [guest]" {
    simulate <<END
$PMU
$SPIN
daemon
sample 100 0x401000 3
sample 100 guest 5
END
    same "$(report '[.rows[] | select(.image == "[guest]") | .event, .samples]' --by image)" '["cycles",5]'
}

@test "a PMU that cannot count in guests is still used" {
    simulate <<END
$PMU
event cycles host-only=yes
$SPIN
daemon --stacks=none
sample 100 0x401000 3
sample 100 guest 5
END
    same "$(samples)" "cycles alpha 3"
}
