#!/usr/bin/env bats

bats_require_minimum_version 1.5.0

events() {
    "$BUILD/everprof" events "$@"
}

need_x86() {
    [ "$(uname -m)" = x86_64 ] || skip "libpfm4 has x86 tables only when it is built for x86"
}

@test "events tries cpu-clock and finds that it works" {
    events --format json | jq -e '.probed and (.events[0] | .name == "cpu-clock" and .available)'
}

@test "events agrees with perf on whether cycles can be counted" {
    counted=$(perf stat -x, -e cycles true 2>&1 | grep -c '^[0-9]' || true)
    events cycles --format json | jq -e ".events[0].available == ($counted > 0)"
}

@test "events says when there is no PMU, and lists hardware events only on request" {
    events --format json | jq -e '.pmu | not' || skip "this machine has a PMU"
    run -0 --separate-stderr events
    # shellcheck disable=SC2154 # run sets it
    [[ $stderr == *"no PMU"* && $output != *branch-misses* ]]
    events --all | grep 'branch-misses.*not available'
}

@test "events matches a glob against names, aliases and unit masks in any case" {
    need_x86
    events '@c*' --format json | jq -e '[.events[].name] == ["@cpu", "@cache"]'
    events CS --format json | jq -e '[.events[].name] == ["context-switches"]'
    LIBPFM_FORCE_PMU=skx events 'mem_load_r*:l3_miss' --format json |
        jq -e '.events[0] | .table == "skx" and .precise and any(.unit_masks[]; .name == "L1_HIT")'
}

@test "events prints unit masks with their descriptions" {
    need_x86
    LIBPFM_FORCE_PMU=amd64_fam19h_zen3 events RETIRED_SSE_AVX_FLOPS | grep -E ':MULT_FLOPS +[A-Z]'
}

@test "events fails when nothing matches, and on wrong usage" {
    run -1 events nothing-like-it
    [[ $output == *"no event matches"* ]]
    run -2 events --format yaml
    run -2 events a b
}
