#!/usr/bin/env bats

load ../reading
load ../stacks

@test "a recursive function counts once in an inclusive total" {
    stack_store
    same "$(rows .symbol,.samples,.self_samples,.percent --inclusive --app app --by symbol)" \
        "$(printf '%s|' 'main 660 60 90.410959' 'parse 620 470 84.931507' 'memcpy 200 200 27.39726' \
            'null 70 0 9.5890411')ns::scan(char const*) 50 0 6.8493151"
}

@test "the samples of a row's own are those of the flat report, for any keys" {
    stack_store
    local by own='[.rows[] | .samples = (.self_samples // .samples) | select(.samples > 0) |
        del(.count, .percent, .self_samples, .self_count, .self_percent, .inlined)] | sort'
    for by in image,symbol image address,image thread,symbol time,unit,symbol app; do
        same "$(everprof report --format json --by "$by" --inclusive | jq -c "$own")" \
            "$(everprof report --format json --by "$by" | jq -c "$own")"
    done
}

@test "an image counts once however many frames it has" {
    stack_store
    same "$(rows .image,.samples --inclusive --by image --top 3)" \
        "/opt/app/bin/app 730|/lib/libc.so.6 320|/usr/bin/db 270"
}

@test "a sample counts once for each arc" {
    stack_store
    same "$(rows .image,.symbol,.samples --callers parse)" \
        "/opt/app/bin/app main 550|/opt/app/bin/app parse 170|[stack cut] null 70"
    same "$(rows .symbol,.samples --callees parse)" "parse 170|memcpy 150"
    same "$(rows .symbol,.samples --callees '[stack cut]')" "parse 70"
}

@test "--callers and --callees match any frame, and selectors the innermost" {
    stack_store
    same "$(rows .symbol,.samples --callers ns::scan)" "main 50"
    same "$(rows .symbol,.samples --callers parse libc.so.6)" "main 150"
    same "$(rows .symbol,.samples --callees main --symbol memcpy)" \
        "parse 150|query 120|ns::scan(char const*) 50"
    same "$(rows .symbol,.samples --callers 'mem*' --callers schedule --app db)" "query 120|null 80"
}

@test "callers can be told apart by call site and by thread" {
    stack_store
    same "$(rows .address,.samples --callers parse --by address --symbol parse --top 2)" \
        "0x401204 300|0x401009 170"
    same "$(rows .tid,.symbol,.samples --callers memcpy --by thread,symbol --app app)" \
        "8 parse 150|7 ns::scan(char const*) 50"
}

@test "every format gives the share of incomplete stacks, and the function's totals" {
    stack_store
    run -0 everprof report --callers query
    contains "$output" "Stacks   7.0% cut, 3.0% failed, 4.0% absent"
    contains "$output" "19.0% of cpu-clock: 190 samples, 70 of them its own, 40 with no caller"
    same "$(everprof report --callers query --format json |
        jq -c '[.stacks, (.focus[] | .samples, .self_samples, .outermost_samples)]')" \
        '[{"cut":70,"failed":30,"absent":40},190,70,40]'
    run -0 everprof report --inclusive --by symbol --format csv --top 1
    contains "$output" "event,symbol,samples,count,percent,self_samples,self_count,self_percent,inlined,function_address
cpu-clock,main,860,860000,86.0,60,60000,6.0,false"
    contains "$output" "7.0% cut, 3.0% failed"
}

@test "rows that overlap are not added up in the row for the rest" {
    stack_store
    same "$(everprof report --inclusive --top 2 | tail -n 2 | tr -s ' ')" \
        $' 62.0% 620 47.0% app parse\n 47.0% (8 more rows)'
}

@test "inlined functions are marked, and have the lines of their calls" {
    inlined_store
    same "$(rows .symbol,.line,.samples,.self_samples,.inlined --inclusive --by symbol,line)" \
        "inner 2 100 30 true|main 5 100 0 false|middle 3 100 0 true|outer 4 100 0 false|leaf 1 70 70 false"
    contains "$(everprof report --callers leaf --by line)" "$PWD/nest.c:2: info: 70.0% inner (inlined)"
    same "$(rows .symbol,.samples --callers leaf --no-inline)" "outer 70"
}

@test "a selection with no stacks is refused, with the remedy" {
    usual_store
    refused 1 "no call stacks; set stacks = unwind" report --callers parse
    refused 1 "no call stacks" report --inclusive
    refused 1 "no call stacks" xml --all --calls
    make_store <<<"$(declarations)"$'\nslice 2026-03-01T11:00:00Z stacks=1\ncount db db query 1'
    refused 1 "no call stacks; try another time range" report --inclusive --app app
}

@test "a function that is on no stack is refused, with the nearest that are" {
    stack_store
    refused 1 $'nearest with samples:\n  parse' report --callers prase
    same "$(rows .symbol --callers prase --allow-empty)" ""
    run -0 everprof report --callees parse --app none --allow-empty
    refused 2 "give one" report --callers parse --inclusive
    refused 2 "--callees needs a function" report --callees ''
}

@test "stacks with a gap have their share, in which a sample counts once" {
    make_store <<END
$(stack_declarations)
image gap kind=label path='[stack gap]'
slice 2026-03-01T10:00:00Z stacks=1
count main app parse+1 70 from=app:main+4
count main app parse+1 30 from=app:main+4,gap,app:parse+9,gap,app:parse+9
END
    run -0 everprof report --inclusive
    contains "$output" "failed, 30.0% with a gap"
}
