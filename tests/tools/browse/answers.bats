#!/usr/bin/env bats
# What the server answers.

load ../reading
load ../waits
load server

stacks_store() {
    "$BATS_TEST_DIRNAME/../html/stores" "${1:-stacks}" | make_store
}

# by FIELD [COLUMN]: the samples of the data's runs by that field of their origins, or their counts.
by() {
    jq -r --arg field "$1" --arg column "${2:-}" '. as $data | [.events[0].runs[] |
        {name: $data[$field + "s"][$data.origins[.[1]][$field]],
         n: (([.[range(4; length; 2)]] | add) * (if $column == "" then 1 else .[2] end))}] |
        group_by(.name) | map("\(.[0].name) \(map(.n) | add | round)") | join("|")'
}

# source_of NAME [PARAMETERS]: asks as the page does, with the id from data.json.
source_of() {
    local id
    id=$(jq -r --arg name "$1" '.image_ids[first(.symbols[] | select(.name == $name)).image]' data.json)
    get source "symbol=$1&image=$id${2:+&$2}"
}

@test "any range is served, down to one slice" {
    stacks_store
    serve
    same "$(get "" | data_of_page)" '{"served":true}'
    same "$(get data | by unit)" "app.service 800|db.service 200"
    same "$(get data "$(range 10:00:10 10:00:30)" | by command)" "app 300|db 200"
    same "$(get data "$(range 10:00:10 10:00:20)" | jq -c '[.samples.selected, .kept, .steps[][]]')" \
        "[270,270,$(ms 10:00:10),$(ms 10:00:20)]"
    contains "$(get data "$(range 11:00:00 12:00:00)")" "refused with 404"
}

@test "nothing outside the command line's selection is served" {
    stacks_store
    serve --unit app --since 2026-03-01T10:00:05Z --until 2026-03-01T10:00:30Z
    same "$(get data "$(range 09:00:00 11:00:00)" | by unit)" "app.service 300"
    same "$(get extent | jq -c '[.from_ms, .to_ms]')" "[$(ms 10:00:10),$(ms 10:00:30)]"
    contains "$(get data "$(range 10:00:06 10:00:07)")" "404: that time is outside"
    contains "$(get data "$(range 10:00:30 10:00:40)")" "404: that time is outside"
    contains "$(get diff "$(range 10:00:00 10:00:10 base_)&since=$(ms 10:00:10)")" "404: that time is outside"
    get save | data_of_page >data.json
    same "$(jq .samples.selected data.json)" 300
    run ! grep -e db -e query data.json
}

@test "the extent follows the store" {
    stacks_store
    serve
    same "$(get extent | jq -c '[.from_ms, .to_ms, .has_waits]')" "[$(ms 10:00:00),$(ms 10:00:40),false]"
    make_store <<END
$(wait_declarations)
$(waiting_slice 2026-03-01T10:00:40Z)
END
    same "$(get extent | jq -c '[.to_ms, .has_waits]')" "[$(ms 10:00:50),true]"
    same "$(get data "since=$(ms 10:00:40)" | jq .samples.selected)" 16000
}

@test "a folder of archives is served by host" {
    mkdir fleet
    local host
    for host in a b; do
        { echo "host $host" && "$BATS_TEST_DIRNAME/../html/stores" stacks; } | make_store $host
    done
    everprof archive --store a -o fleet/a.evp 2>/dev/null
    everprof archive --store b --unit db -o fleet/b.evp 2>/dev/null
    serve --store fleet
    same "$(get data | by host)" "a 1000|b 200"
    stop TERM
    serve --store fleet/b.evp
    same "$(get data | by host)" "b 200"
}

@test "waits have states and nanoseconds, also in the exported page" {
    waiting_store
    serve
    local seconds="disk 8000000000|io 4000000000|lock 64000000000|runnable 20000000000"
    same "$(get data waits=1 | by state count)" "$seconds"
    same "$(everprof export --format html --waits 2>/dev/null | data_of_page | by state count)" "$seconds"
    same "$(get data waits=0 | jq -c '[.states, .events[].is_wait]')" "[[],false]"
}

@test "findings are those of summary, from the start of the history" {
    {
        declarations
        echo "event cpu-clock period=10000000"
        for minute in {00..59}; do
            echo "slice 2026-03-01T10:$minute:00Z seconds=60"
            echo "count main app parse 600"
            [[ $minute != 3[01] ]] || echo "count db db query 12000"
        done
        echo "slice 2026-03-03T10:00:00Z seconds=60"
        echo "count main app parse 600"
    } | make_store
    serve
    get findings | jq -c .findings >findings.json
    same "$(jq -c '.[] | select(.kind == "spike") | [.command, .from_ms, .to_ms]' findings.json)" \
        "[\"db\",$(ms 10:30:00),$(ms 10:32:00)]"
    same "$(jq -c '[.[].text]' findings.json)" \
        "$(everprof summary --since 2026-03-01T10:00:00Z --format json 2>/dev/null | jq -c '[.findings[].text]')"
    same "$(everprof export --format html 2>/dev/null | data_of_page | jq -c .findings)" "$(<findings.json)"
}

@test "two ranges are compared as diff does" {
    stacks_store
    serve
    local ranges
    ranges="$(range 10:00:00 10:00:20 base_)&$(range 10:00:20 10:00:40)"
    everprof diff --format html --base-since 2026-03-01T10:00:00Z --base-until 2026-03-01T10:00:20Z \
        --since 2026-03-01T10:00:20Z --until 2026-03-01T10:00:40Z >diff.html 2>/dev/null
    same "$(get diff "$ranges")" "$(data_of_page <diff.html)"
    get diff "$ranges&save=1" | cmp - diff.html
    contains "$(get diff "$(range 10:00:00 10:00:30 base_)&since=$(ms 10:00:20)")" "400: the two ranges overlap"
}

@test "a function has its annotated source" {
    compiled_store
    serve
    get data >data.json
    source_of hot | jq -r .listing >listing
    grep -qE '100.0% +70 +2 +void hot\(void\) \{' listing
    contains "$(source_of hot "$(range 11:00:00 12:00:00)")" "refused with 404"
    contains "$(get source "symbol=$PWD/hot.c&image=$(jq -r '.image_ids[0]' data.json)")" "refused with 404"
}

@test "a function outside the selection has no source" {
    compiled_store
    everprof export --format html 2>/dev/null | data_of_page >data.json
    serve --symbol hot
    contains "$(source_of hot)" "void hot"
    contains "$(source_of cold)" "404: 'cold' has no samples of its own in the selection"
    stop TERM
    serve --image-id "$(jq -r '.image_ids[0]' data.json | tr 0-9a-f 1-9a-f0)"
    contains "$(source_of hot)" "404: that function's image is not in the selection"
}

@test "a runtime's function has its source" {
    printf '%s\n' 'def total():' '    return 42' >cart.py
    make_store <<END
$(declarations)
function total file=cart.py line=1
slice 2026-03-01T10:00:00Z stacks=1
count main app parse 30 from=total:2
END
    serve --source-dir .
    get data >data.json
    source_of total | jq -r .listing >listing
    grep -qE '100.0% +30 +2 +return 42' listing
}

@test "the saved page is the exported one with a view, and names stay text" {
    stacks_store hostile
    serve
    get save 'view=%3C/script%3E%26zoom' >saved.html
    contains "$(<headers)" "Content-Disposition: attachment"
    everprof export --format html >exported.html 2>/dev/null
    same "$(data_of_page <saved.html | tr -cd '<\000-\011\013-\037')" ""
    same "$(data_of_page <saved.html | jq -r .view)" '</script>&zoom'
    same "$(data_of_page <saved.html | jq -cS 'del(.view)')" "$(data_of_page <exported.html | jq -cS .)"
    run ! grep -F -e "$TOKEN" -e "connect-src" saved.html
    get data | iconv -f UTF-8 -t UTF-8 | jq -e '.symbols | any(.name | startswith("</script><img"))'
    contains "$(<headers)" "Content-Type: application/json"
    get data '%3Cb%3E%1B=1' >/dev/null
    contains "$(<headers)" "Content-Type: text/plain"
    same "$(tr -cd '\033' <body)" ""
}

@test "a long range has exact totals, and an unbiased subset that says its size" {
    # Every slice is alike, which a draw at fixed intervals would turn into wrong shares.
    {
        declarations
        awk 'BEGIN { for (s = 0; s < 200; s++) {
            printf "slice 2026-03-01T10:%02d:%02dZ stacks=1\n", s / 6, s % 6 * 10
            print "count db db query 12300"
            for (c = 0; c < 20; c++) printf "count main app parse+%d 3\ncount main app _ZN2ns4scanEPKc+%d 7\n", c, c
            if (s % 50 == 49) print "seal" } }'
    } | make_store
    serve
    get data >data.json
    same "$(jq -r '. as $data | .events[0].totals | group_by(.[1]) |
        map("\($data.commands[$data.origins[.[0][1]].command]) \(length) \(map(.[2]) | add)") | sort | join("|")' data.json)" \
        "app 200 40000|db 200 2460000"
    same "$(jq .samples.selected data.json)" 2500000
    # The weight is 100, so about 400 of app's samples are drawn, and 3 in 10 of those are in parse.
    jq -e '.kept - 2460000 | . > 380 and . < 420' data.json
    jq -e '. as $data | [.events[0].runs[] | . as $run | foreach range(3; length; 2) as $i (0; . + $run[$i];
        select($data.frames[$data.nodes.frame[.]].name == "parse") | $run[$i + 1])] | add |
        . > 12000 - 4600 and . < 12000 + 4600' data.json
    get data | cmp - data.json
    stop TERM
    serve --unit app
    same "$(get data | jq -c '[.samples.selected, .kept, ([.events[0].totals[][2]] | add)]')" "[40000,40000,40000]"
}

@test "steps of seconds are not filled from the minutes of a digest" {
    minute() {
        for second in 0 1 2 3 4 5; do
            echo "slice 2026-03-01T10:0$1:${second}0Z stacks=1"
            echo 'count main app parse 10000'
        done
    }
    { declarations && minute 0 && minute 1 && echo thin && minute 2 && minute 3 && echo digest; } |
        make_store
    serve
    get data >digested.json
    rm store/epochs/*/digest.thinned
    same "$(get data | jq -c .events)" "$(jq -c .events digested.json)"
}
