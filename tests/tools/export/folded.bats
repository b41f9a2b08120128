#!/usr/bin/env bats

load ../reading
load ../stacks

@test "folded stacks are merged across parts, sorted, and hold every sample" {
    stack_store
    run -0 --separate-stderr everprof export --format folded
    same "$output" "app;[stack cut];parse;parse 70
app;main 60
app;main;ns::scan(char const*);memcpy 50
app;main;parse 300
app;main;parse;memcpy 150
app;main;parse;parse;parse;parse 100
db;[stack failed];query 30
db;main;[db];schedule 80
db;main;query;memcpy 120
db;query 40"
    # shellcheck disable=SC2154
    contains "$stderr" "of the stacks, 7.0% cut, 3.0% failed, 4.0% absent"
}

@test "--image and --symbol select by the innermost frame, and callers keep their names" {
    stack_store
    same "$(folded libc.so.6 --app db)" "db;main;query;memcpy 120"
    same "$(folded --image '[kernel]')" "db;main;[db];schedule 80"
    same "$(folded --symbol main)" "app;main 60"
    same "$(folded --symbol 'q*' --until 2026-03-01T10:00:20Z)" "db;[stack failed];query 30"
}

@test "inlined functions get frames, unless --no-inline" {
    inlined_store
    same "$(folded)" "nest;main;outer;middle;inner 30|nest;main;outer;middle;inner;leaf 70"
    same "$(folded --no-inline)" "nest;main;outer 30|nest;main;outer;leaf 70"
}

@test "samples with no stacks stand alone, with a notice" {
    usual_store
    run -0 everprof export --format folded --symbol memcpy
    contains "$output" $'app;memcpy 100\ndb;memcpy 80'
    contains "$output" "no call stacks"
}

@test "samples of different events are never added up" {
    make_store <<END
$(declarations)
event faults
slice 2026-03-01T10:00:00Z stacks=1
count main app parse 5
count main app parse 7 event=faults
END
    same "$(folded)" "app;parse 5"
    same "$(folded --event faults)" "app;parse 7"
    contains "$(everprof export --format folded 2>&1)" "these are of cpu-clock; --event"
}

@test "semicolons and line breaks in names split no frame and no line" {
    awkward_stack_store
    same "$(folded | tr -s x)" 'a:b\x0ac;(7) x:y\x0afn=z 5 3|a:b\x0ac;(7) x:y\x0afn=z 5;bad�\x01 4|a:b\x0ac;(7) x:y\x0afn=z 5;bad�\x01;</script>")  2|a:b\x0ac;(7) x:y\x0afn=z 5;x 1'
}

@test "damaged stacks cost their callers only, and a flat report never opens them" {
    stack_store
    truncate -s 10 store/epochs/*/stacks
    run -0 everprof export --format folded
    contains "$output" "/stacks "
    contains "$output" "app;memcpy 200"
    contains "$output" "54.0% absent"
    same "$(everprof report --format json | jq -c '[.selected, .warnings]')" "[1000,[]]"
}

@test "a selection with no stacks is told why, and to turn them on only if they were off" {
    stack_store
    run -0 everprof export --format folded --since 2026-03-01T10:00:20Z
    contains "$output" "each stands alone; set stacks = unwind"
    truncate -s 10 store/epochs/*/stacks
    run -0 everprof export --format folded --until 2026-03-01T10:00:10Z
    contains "$output" "each stands alone; stacks were recorded, but the files named above are damaged"
    [[ $output != *"stacks = unwind"* ]]
    everprof export --format html --until 2026-03-01T10:00:10Z -o page.html
    grep -q "image and symbol; stacks were recorded, but" page.html
    run ! grep -q "stacks = unwind" page.html

    make_store mixed <<END
$(stack_declarations)
slice 2026-03-01T10:00:00Z stacks=1
count main app parse 2 from=app:main+4
slice 2026-03-01T10:00:10Z
count db db query 1
END
    run -0 everprof export --store mixed --format folded --app db
    contains "$output" "each stands alone; stacks were on only for other samples"
}

@test "export needs a format that it knows, and may be empty" {
    stack_store
    refused 2 "--format: folded" export
    refused 2 "folded" export --format svg
    refused 1 "no program matches" export --format folded --app none
    run -0 everprof export --format folded --app none --allow-empty
    same "$output" ""
}
