#!/usr/bin/env bats
# everprof doctor --counters, on whatever this machine has.

bats_require_minimum_version 1.5.0

setup_file() {
    "$BUILD/everprof" doctor --counters --format json >"$BATS_FILE_TMPDIR/found.json" || true
}

holds() {
    cat "$BATS_FILE_TMPDIR/found.json"
    jq -e "$1" "$BATS_FILE_TMPDIR/found.json"
}

has_pmu() {
    "$BUILD/everprof" events --format json | jq -e .pmu
}

@test "the clock and page faults are counted and placed rightly" {
    holds '.findings[:2] | map([.event, .level, .counts, .places, .samples >= 300]) ==
        [["cpu-clock", "ok", "right", "right", true], ["page-faults", "ok", "right", "right", true]]'
}

@test "each hardware event is right, or absent" {
    has_pmu || skip "this machine has no PMU"
    holds '.level != "error" and any(.findings[]; .event == "instructions" and .counts == "right")'
}

@test "a machine with no PMU is told so, which is no failure" {
    ! has_pmu || skip "this machine has a PMU"
    run -0 "$BUILD/everprof" doctor --counters
    [[ $output == *"page-faults: the count is right ("* && $output == *"note "*"(no PMU)"* ]]
}
