#!/usr/bin/env bats
# What push sends, and what it remembers. engines/ has the tests against ClickHouse itself.

load ../../support/common
load ../reading
load ../stacks
load ../functions
load push

setup_file() {
    export MOCK=$BATS_FILE_TMPDIR/mock
    start_mock "$MOCK"
}

teardown_file() {
    end_processes "$BATS_FILE_TMPDIR"
}

setup() {
    setup_push
}

# rows FILTER: of the samples as the table keeps them: the last row of each key.
rows() {
    jq -rs "group_by([.time, .image_id, .host, .file_offset, .id, .run, .slice]) | map(last) | $1" \
        "$MOCK/samples.json"
}

total() {
    rows 'map(.samples) | add'
}

batches() {
    grep -c INTO%20samples "$MOCK/requests"
}

gaps() {
    jq -r '"\(.reason) \(.first_slice)-\(.last_slice) \(.from_time | todate) \(.to_time | todate)"' \
        "$MOCK/gaps.json" | sed 's/2026-03-01T//g' | paste -sd'|'
}

folded_rows() {
    rows 'map({line: ([.app | sub(".*/"; "")] + .stack | join(";")), samples}) | group_by(.line) |
        map("\(.[0].line) \(map(.samples) | add)") | .[]' | sort
}

@test "a row has its names, and sums a minute's slices and a program's threads" {
    write_store 10 seal
    run -0 push --all
    same "$output" "everprof: sent 1000 samples from 1 sealed epoch"
    local id
    id=$(everprof report --image app --format json | jq -r '.rows[0].image_id')
    same "$(rows '.[] | select(.stack == ["main", "parse"]) | del(.id, .run) | tojson')" \
        "$(jq -nc --arg id "$id" '{time: 1772359200, host: "web1", slice: 1,
            image: "/opt/app/bin/app", image_id: $id, app: "/opt/app/bin/app",
            cgroup: "/system.slice/app@1.service", unit: "app@1.service", container: "", job: "",
            rank: -1, event: "cycles", symbol: "parse", file_offset: 4097, samples: 350,
            count: 350000, stack: ["main", "parse"]}')"
    same "$(rows '.[] | select(.job != "") | "\(.job) \(.rank) \(.samples)"')" "42 3 20"
    same "$(rows 'map(select(.container != "") | .samples) | add')" 295
}

@test "a row's id is what earlier versions gave it" {
    write_store 10 seal
    push --job 42
    same "$(grep -o '"id":[0-9]*' "$MOCK/samples.json")" '"id":6206151680219126128'
}

@test "stacks are those of export, with inlined functions" {
    inlined_store
    write_store seal 11 seal
    push --all
    same "$(folded_rows)" "$(everprof export --format folded --event cycles 2>/dev/null |
        cat - <(everprof export --format folded --event cpu-clock 2>/dev/null) | sort)"
    [[ $(folded_rows) == *"outer;middle;inner;leaf 70"* ]]
}

@test "each selector keeps what it keeps in report" {
    write_store 10 seal
    local flags
    for flags in app '--image [kernel]' '--app db --exclude-image libc*' '--unit app --image libc.so.6' \
        '--container 0123' '--job 42 --rank 3' '--cgroup /system.slice --event cycles --host web*'; do
        rm -f "$MOCK/samples.json"
        read -ra flags <<<"$flags"
        push "${flags[@]}"
        same "$(total)" "$(everprof report "${flags[@]}" --format json 2>/dev/null | jq .selected)"
    done
}

@test "a selector that matches nothing is named" {
    write_store 10 seal
    run -0 push --app ap
    [[ $output == *"no program matches 'ap'"*/opt/app/bin/app*"sent 0 samples"* ]]
}

@test "only sealed epochs go, each once, and the store is not written" {
    write_store 10 seal 11
    local before
    before=$(find store -printf '%p %T@\n')
    push --all
    run -0 push --all
    [[ $output == *"no new sealed epoch"*"everprof rotate"* ]]
    same "$(batches) $(total)" "1 1000"
    same "$(find store -printf '%p %T@\n')" "$before"
    write_store 12 seal
    push --all
    same "$(batches) $(total)" "2 3000"
    [ ! -e "$MOCK/gaps.json" ]
}

@test "several stores are all sent, and an archive is refused before any is" {
    write_store 10 seal
    HOST=web2 EVERPROF_STORE=other write_store 10 seal
    everprof archive -o one.archive
    run -1 push --all --store store --store one.archive
    [[ $output == *"is an archive"*"on the host that has the store" && ! -e $MOCK/requests ]]
    run -0 push --all --store store --store other
    [[ $output == *"2000 samples from 2 sealed epochs" ]]
    same "$(total) $(rows 'map(.host) | unique | join(" ")')" "2000 web1 web2"
}

@test "a range picks whole epochs" {
    write_store 10 seal 11 seal 12 seal
    push --all --since '2026-03-01 11:01' --until '2026-03-01 11:30'
    same "$(total) $(rows 'map(.time) | min | todate')" "1000 2026-03-01T11:00:00Z"
    push --all
    same "$(batches) $(total)" "3 3000"
}

@test "a minute that two epochs share, or that the clock returns to, keeps all its samples" {
    write_store 10 10 seal 10 seal
    push --all
    same "$(total)" 3000
}

@test "batches are bounded, and ask to be acknowledged only when stored" {
    write_store 10 seal
    push --all --batch-size 1K
    (($(batches) > 2 && $(total) == 1000))
    awk '$2 > 1024 + 600 { exit 1 }' "$MOCK/requests"
    same "$(grep -c 'insert_distributed_sync=1.*async_insert=0.*INTO%20samples' "$MOCK/requests")" "$(batches)"
}

@test "after a failure it resumes at that epoch, and a lost reply counts once" {
    write_store 10 seal 11 seal 12 seal
    fault 1 lose
    run -1 push --all
    [[ $output == *"no answer from $URL"*"the next push resumes here" ]]
    no_fault
    run -0 push --all --batch-size 1K
    [[ $output == *"2000 samples from 2 sealed epochs" ]]
    same "$(total)" 3000
}

@test "a second push waits for the first, and takes over when that is killed" {
    write_store 10 seal
    fault 1 hang
    push_in_background --all --batch-size 1K
    local first=$PUSH
    wait_until test -e "$MOCK/hung"
    push_in_background --all
    wait_until grep -q "waiting for another push" background.log
    kill -STOP "$first"
    no_fault
    kill -KILL "$first"
    wait "$PUSH"
    same "$(total)" 1000
}

@test "a state that is lost or damaged, or another selection, adds no sample twice" {
    write_store 10 seal
    push --app db
    push --image libc.so.6
    same "$(total)" 465
    push --all
    rm -r state
    push --all
    truncate -s 30 state/everprof-push/????????????????
    run -0 push --all
    [[ $output == *"is damaged"*"sent 1000 samples"* ]]
    same "$(total)" 1000
}

@test "names that come later replace the rows that had none" {
    stripped_store
    mv store/images away
    run -0 push --all
    [[ $output == *"is sent without names"* ]]
    mv away store/images
    push --all --again
    same "$(folded_rows)" "stripped;[stripped];[stripped] 100"
    push --all --again --debug-dir symbols
    same "$(folded_rows)" $'stripped;main;cold 30\nstripped;main;hot 70'
}

@test "where inserts are deduplicated, a retry is dropped and --again restores deleted rows" {
    write_store 10 seal
    local off
    for off in insert_deduplicate=0 deduplicate_insert=disable; do
        rm -rf state "$MOCK"/{*.json,batches}
        echo "$off" >"$MOCK/deduplicate"
        fault 0 lose
        run -1 push --all
        no_fault
        push --all
        same "$(jq -s 'map(.samples) | add' "$MOCK/samples.json")" 1000
        rm "$MOCK"/*.json
        push --all --again
        same "$(jq -s 'map(.samples) | add' "$MOCK/samples.json")" 1000
        [ -s "$MOCK/epochs.json" ]
    done
}

@test "where inserts are deduplicated, a push whose state is lost restores deleted rows" {
    write_store 10 seal
    echo insert_deduplicate=0 >"$MOCK/deduplicate"
    push --all
    rm -r state "$MOCK"/*.json
    push --all
    same "$(jq -s 'map(.samples) | add' "$MOCK/samples.json")" 1000
    [ -s "$MOCK/epochs.json" ]
}

@test "an epoch that was folded first is a gap, once, even if the state is lost" {
    write_store 10 seal
    push --all
    write_store 11 'thin' 12 seal
    run -0 push --all
    [[ $output == *"gap from 2026-03-01 11:00:40 to 11:01:10"*"folded before it could be sent"* ]]
    run -0 push --all
    [[ $output != *gap* ]]
    rm -r state
    run -0 push --all
    [[ $output != *gap* ]]
    same "$(gaps) $(total)" "folded 4-6 11:00:40Z 11:01:10Z 2000"
}

@test "epochs that came and went between two pushes are a gap, and those before the first are not" {
    write_store 09 seal 10 seal
    rm -r store/epochs/*T09*
    push --all
    write_store 11 seal 12 seal
    rm -r store/epochs/*T1[01]*
    run -0 push --all
    [[ $output == *"removed before it could be sent"* ]]
    same "$(gaps) $(total)" "removed 7-9 10:01:10Z 12:00:40Z 2000"
}

@test "an epoch that is removed before the server is first reached is a gap" {
    write_store 09 seal 10 seal 11 seal
    rm -r store/epochs/*T09*
    fault always answer 503
    run -1 push --all
    no_fault
    rm -r store/epochs/*T10*
    push --all
    same "$(gaps) $(total)" "removed 4-6 10:00:40Z 11:00:40Z 1000"
}

@test "an epoch that is folded while push runs is a gap, and no failure" {
    write_store 10 seal 11 seal
    fault 0 hang
    push_in_background --all
    wait_until test -e "$MOCK/hung"
    write_store 'thin' 12 seal
    no_fault
    wait "$PUSH"
    same "$(gaps) $(total)" "folded 4-6 10:01:10Z 11:01:10Z 2000"
}

@test "a store that is erased in an outage leaves a gap, and its new slices are not taken for the old" {
    write_store 10 seal
    push --all
    write_store 11 seal
    fault always answer 503
    run -1 push --all
    no_fault
    rm -r store/epochs/*
    write_store 10 seal
    push --all
    same "$(gaps) $(total)" "removed 4-6 11:00:40Z 11:01:10Z 2000"
}

@test "a damaged file is a gap, spoils no row that was sent, and stops nothing" {
    write_store 10 seal
    push --all
    write_store 11 seal 12 seal
    local id
    id=$(everprof report --image db --format json 2>/dev/null | jq -r '.rows[0].image_id')
    truncate -s -1 store/epochs/*T10*/stacks store/epochs/*T11*/"$id.samples"
    run -0 push --all --again
    [[ $output == *"everprof check"*"damaged before it could be sent"* ]]
    same "$(gaps) $(total)" "damaged 4-6 11:00:40Z 11:01:10Z 2910"
}

@test "names stay text, as report gives them" {
    awkward_stack_store
    write_store seal
    push --all
    same "$(rows 'map([.event, .app, .image, .symbol]) | sort')" \
        "$(everprof report --by app,image,symbol --format json |
            jq '.rows | map([.event, .app, .image, .symbol]) | sort')"
}

@test "an image is sent with a path that the selected programs used" {
    make_store <<END
event cycles
task theirs pid=1 app=/hidden/app
task mine pid=2 app=/pub/app
image lib path=/pub/libz.so
slice 2026-03-01T10:00:00Z
count theirs lib 1 1 path=/hidden/libz.so
count mine lib 1 2
seal
END
    push --app /pub/app
    same "$(rows 'map(.image) | join(" ")')" /pub/libz.so
}

@test "a sample's function goes into its stack, and into columns that a table may lack" {
    function_store "$EVERPROF_STORE"
    make_store "$EVERPROF_STORE" <<<seal
    push --all
    same "$(total)" 1000
    same "$(rows 'map(select(.symbol == "sre_match")) | .[0] | [.function, .language, .stack[3:]] | tojson')" \
        '["prüfe","python",["Cart.total","eval","prüfe","eval","sre_match"]]'
    same "$(rows 'map(select(.samples == 220)) | .[0].stack | join(";")')" \
        'com.acme.Server.serve;com.acme.Orders.price'
    same "$(rows 'map(select(has("function") | not) | .samples) | add')" 150
    grep -q 'skip_unknown_fields=1.*INTO%20samples' "$MOCK/requests"
}

@test "waits go into a table of their own, by minute and state, and only on request" {
    local parked="wait worker kernel schedule 10000 ran=0 from=app:main+4,libc:memcpy"
    write_store "waits on" "slice 2026-03-01T10:00:50Z stacks=1" "$parked" \
        "count main app parse 7" "wait main kernel schedule 2500 state=lock from=app:parse" \
        "slice 2026-03-01T10:01:00Z stacks=1" "$parked" "slice 2026-03-01T10:01:10Z stacks=1" "$parked" seal
    push --all
    [[ ! -s $MOCK/waits.json ]]
    push --all --waits
    same "$(total) $(batches)" "7 1"
    same "$(jq -r '"\(.time % 3600) \(.state) \(.symbol) \(.stack | join(";")) \(.count)"' "$MOCK/waits.json" | sort)" \
        "0 lock parse parse;schedule 2500000000
0 sleep main main;memcpy;schedule 10000000000
60 sleep main main;memcpy;schedule 20000000000"
    run -0 push --all --with-waits
    contains "$output" "sent 40 samples"
}
