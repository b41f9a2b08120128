#!/usr/bin/env bats

load ../reading
load ../stacks

validate() {
    xmllint --noout --schema "$ROOT/schema/everprof.xsd" "$1"
}

export_sound() {
    everprof xml --calls -o out.xml "$@" && validate out.xml &&
        /usr/bin/python3 "$BATS_TEST_DIRNAME/xml_sums.py" out.xml
}

value() {
    xmllint --xpath "string($1)" out.xml
}

# arc CALLER CALLEE [CONDITION]
arc() {
    value "//c[@sym=//sym[@name='$1']/@id]${3:-}/to[@sym=//sym[@name='$2']/@id]/@n"
}

@test "arcs come last, and count a recursive stack once each" {
    stack_store
    export_sound --app app --detail line
    same "$(value 'name(/profile/*[last()])')" calls
    same "$(arc main parse) $(arc parse parse) $(arc parse memcpy)" "550 170 150"
    same "$(value 'concat(//calls/@cut, " ", //calls/@failed, " ", //calls/@absent)')" "70 0 0"
}

@test "callers outside the selection are declared, with no samples" {
    stack_store
    export_sound libc.so.6
    same "$(arc query memcpy)" 120
    same "$(value "count(//image[@path='/usr/bin/db'][@n=0]/sym[@n=0])")" 2
    same "$(value 'sum(//image/@n)')" "$(value 'string(/profile/@selected)')"
}

@test "arcs are kept apart by thread, CPU and event" {
    make_store <<END
$(stack_declarations)
event faults
slice 2026-03-01T10:00:00Z stacks=1 per-cpu=1
count main app parse 5 cpu=0 from=app:main+1
count main app parse 6 cpu=3 from=app:main+2 event=faults
count worker app parse 7 cpu=3 from=app:main+1
END
    export_sound --all --separate thread,cpu --detail address
    same "$(arc main parse '[@thread=//thread[@tid=7]/@id]')" "5 3:6"
    same "$(arc main parse '[@thread=//thread[@tid=8]/@id]')" "1:7"
    export_sound --all
    same "$(arc main parse)" "12 1:6"
}

@test "the schema refuses an arc that cites what is not declared" {
    stack_store
    export_sound --all --separate thread
    local edit
    for edit in 's/<to sym="/&99/' 's/<c sym="/&99/' 's/<c sym="[0-9]*" thread="/&99/'; do
        sed "$edit" out.xml >bad.xml
        run ! validate bad.xml
        contains "$output" "No match found for key-sequence"
    done
}

@test "arcs join real functions, whatever their names, and need symbols" {
    inlined_store
    export_sound --all
    same "$(arc outer leaf)" 70
    awkward_stack_store
    export_sound --all
    export_sound --app none --allow-empty
    refused 2 "drop --calls" xml --all --calls --detail image
}
