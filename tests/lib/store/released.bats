#!/usr/bin/env bats
# Stores that released versions wrote. Neither they nor what they hold may ever change.

load ../../support/common

RELEASED=$BATS_TEST_DIRNAME/released

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    use_private_paths
    export PATH=$BUILD:$PATH
}

teardown() {
    stop_daemon
}

unpack() {
    rm -rf store
    tar --no-same-owner -xzf "$1"
}

@test "every released store is sound, and holds what it held" {
    for archive in "$RELEASED"/*.tar.gz; do
        unpack "$archive"
        everprof check
        "$RELEASED/describe-store" | diff "${archive%.tar.gz}.json" -
    done
}

@test "a daemon takes over every released store, and its samples stay" {
    for archive in "$RELEASED"/*.tar.gz; do
        unpack "$archive"
        ! id everprof &>/dev/null || chown -R everprof: store
        start_daemon --paused --fold-age=3650d --max-age=3650d
        everprof rotate
        stop_daemon
        [[ -z $(ls store/journal) ]]
        "$RELEASED/describe-store" | diff "${archive%.tar.gz}.json" -
    done
}

@test "every released archive is sound, and holds what its store does" {
    local archive rows=(report --format json --by 'image,symbol,line,process')
    for archive in "$RELEASED"/*.archive; do
        unpack "${archive%.archive}.tar.gz"
        everprof check --store "$archive"
        everprof "${rows[@]}" --store "$archive" | jq -e '.rows | select(length > 0)' >archived
        everprof "${rows[@]}" | jq .rows | diff - archived
    done
}

@test "a store of format 1 takes new samples, and old and new are folded and archived together" {
    rows() {
        everprof report --format json --by image,app "$@" | jq -c '[.rows[] | {image, app, samples}] | sort'
    }
    unpack "$RELEASED/format-1.tar.gz"
    local old mixed
    old=$(rows --app /srv/calls)
    everprof record --store store --append --rate 499 --event cpu-clock:u -- \
        "$BUILD/tests/daemon/programs/calls" libc 100
    [[ $(<store/format) == "everprof store 2" ]]
    [[ $(rows --app /srv/calls) == "$old" ]]
    mixed=$(rows)
    [[ $mixed == *tests/daemon/programs/calls* ]]

    ! id everprof &>/dev/null || chown -R everprof: store
    start_daemon --paused --fold-age=1s --max-age=3650d
    wait_until bash -c '! ls store/epochs | grep -qE "Z$"'
    stop_daemon
    everprof check
    [[ $(rows) == "$mixed" ]]
    everprof archive -o both.archive
    [[ $(rows --store both.archive) == "$mixed" ]]
    [[ $(rows --store both.archive --store "$RELEASED/format-1.archive" --app /srv/calls) == "$old" ]]
}
