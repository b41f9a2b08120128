#!/usr/bin/env bats
# What can be said of the page without a browser.

load ../reading

# export_page STORE [FLAG...]: leaves page.html, and its data in data.json.
export_page() {
    "$BATS_TEST_DIRNAME/stores" "$1" | make_store
    everprof export --format html -o page.html "${@:2}" 2>messages
    run ! grep -v '^everprof: ' messages
    sed -n 's|^<script id="data" type="application/json">\(.*\)</script>$|\1|p' page.html >data.json
}

samples_in_page() {
    jq '[.events[].runs[] | .[range(4; length; 2)]] | add' data.json
}

@test "the page has every selected sample" {
    export_page stacks --app app --since 2026-03-01T10:00:10Z
    same "$(samples_in_page)" "$(selected --app app --since 2026-03-01T10:00:10Z)"
    same "$(jq -c '[.steps[] | .to_ms - .from_ms]' data.json)" "[10000,10000,10000]"
}

@test "a gap is left out of the timeline and noted" {
    export_page stacks
    printf '%s\n' 'event cpu-clock' 'slice 2026-03-01T10:01:00Z' | make_store
    everprof export --format html >page.html
    contains "$(<page.html)" '"to_ms":1772359240000},{"from_ms":1772359260000,'
    contains "$(<page.html)" "Sampling was off for 20s"
}

@test "a long range has a few hundred steps" {
    printf '%s\n' 'event cpu-clock' 'slice 2026-03-01T0'{0..9}:{00..59}':00Z seconds=60' | make_store
    export_page deep
    same "$(jq '.steps | length | . > 200 and . < 250' data.json)" true
}

@test "hosts whose slices are out of step share steps that do not overlap" {
    export_page stacks
    printf '%s\n' 'host other' 'event cpu-clock' 'slice 2026-03-01T10:00:'{0..3}4Z | make_store other
    everprof export --format html --store store --store other >page.html
    same "$(grep -o '"from_ms":[0-9]*,"to_ms":[0-9]*' page.html | sed 's/"[a-z_]*":17723592//g' | xargs)" \
        "00000,10000 10000,20000 20000,30000 30000,44000"
}

@test "no name puts a tag or a control byte into the page" {
    export_page hostile
    same "$(tr -cd '<\000-\011\013-\037' <data.json)" ""
    same "$(jq -r '.symbols[].name' data.json | sort)" \
        "$(everprof report --format json | jq -r '.rows[].symbol' | sort)"
    iconv -f UTF-8 -t UTF-8 page.html >/dev/null
}

@test "the page forbids the network and names no address and no store" {
    export_page stacks
    contains "$(head -c 400 page.html)" "content=\"default-src 'none'; script-src 'sha256-"
    run ! grep -F -e '://' -e "$EVERPROF_STORE" page.html
}

@test "pruning bounds the tree and loses no sample" {
    export_page bushy
    same "$(samples_in_page)" "$(selected)"
    same "$(jq '.events[0].pruned > 0 and (.nodes.up | length) < 112000' data.json)" true
}

@test "an empty selection is refused and leaves no page" {
    "$BATS_TEST_DIRNAME/stores" stacks | make_store
    refused 1 nosuch export --format html --app nosuch -o page.html
    [[ ! -e page.html ]]
}
