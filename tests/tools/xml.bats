#!/usr/bin/env bats

load reading

validate() {
    xmllint --noout --schema "$ROOT/schema/everprof.xsd" "$1"
}

sound() {
    validate "$1" && /usr/bin/python3 "$BATS_TEST_DIRNAME/xml_sums.py" "$1"
}

value() {
    xmllint --xpath "string($1)" out.xml
}

# Adds a second event, CPUs and another period to compiled_store.
varied_store() {
    compiled_store
    make_store <<END
$(declarations)
event cpu-clock period=2000
event faults period=7
image hot elf=$PWD/hot
slice 2026-03-01T10:00:10Z per-cpu=1
count main hot hot 9 cpu=0
count worker hot hot 8 cpu=2
count worker hot cold 7 cpu=2 event=faults
count db libc memcpy 6 cpu=0 event=faults
count db libc 0x9000 5 cpu=0
count db nowhere 0 4 cpu=2
END
}

@test "every detail and separation is valid, and every level adds up" {
    varied_store
    for detail in image symbol line address; do
        for separate in '' thread cpu thread,cpu; do
            everprof xml --all --detail $detail --separate "$separate" -o out.xml
            sound out.xml
            same "$(value /profile/@selected)" 139
        done
    done
}

@test "an image is exported alone, with its symbols" {
    usual_store
    everprof xml app -o out.xml
    same "$(value 'count(//image)') $(value /profile/@samples) $(value //image/@n)" '1 1000 565'
    grep -F '<sym id="0" name="parse" at="401000" size="256" n="400"/>' out.xml
    same "$(value '//sym[2]/@name') $(value '//sym[not(@name)]/@n')" 'ns::scan(char const*) 15'
    same "$(value 'count(//processes | //details | //@w)') $(value //event/@period)" '0 1000'
}

@test "exporting one image opens no other image's files" {
    usual_store
    id=$(rows .image_id --by image app)
    # LeakSanitizer cannot run under ptrace.
    ASAN_OPTIONS=detect_leaks=0 strace -f -o trace -e trace=%file everprof xml app >out.xml
    grep -F "$id.samples" trace
    same "$(grep -oE '[0-9a-f]{32}' trace | sort -u)" "$id"
}

@test "lines and addresses cite their symbol and file" {
    compiled_store
    everprof xml hot --detail line -o out.xml
    hot='//d[@sym = //sym[@name = "hot"]/@id]'
    same "$(value "//file[@id = $hot/@f]/@path") $(value "$hot/l[@l = 2]/@n")" "$PWD/hot.c 70"
    everprof xml hot --detail address -o out.xml
    grep -F '<a o="0" l="2" n="50"/><a o="1" l="2" n="20"/>' out.xml
}

@test "counts name their class, and carry weights where the period varied" {
    varied_store
    everprof xml hot -o out.xml
    same "$(value //image/@n), $(value //image/@w)" '117 1:7, 134000 1:49'
    everprof xml libc.so.6 --separate cpu --event faults -o out.xml
    same "$(value //class/@cpu) $(value //image/@n) $(value 'count(//@w)')" '0 6 0'
}

@test "multiplexing gives weights, and a range in which the period held gives none" {
    make_store <<END
$(declarations)
slice 2026-03-01T10:00:00Z
count main app parse 1
event cpu-clock period=3000
slice 2026-03-01T10:00:10Z
count main app parse 2
event cpu-clock period=3000 running=50
slice 2026-03-01T10:00:20Z
count main app parse 4
END
    everprof xml app --since 2026-03-01T10:00:10Z --until 10:00:20 -o out.xml
    same "$(value //event/@period) $(value //sym/@n) $(value 'count(//@w)')" '3000 2 0'
    everprof xml app --since 2026-03-01T10:00:20Z -o out.xml
    same "$(value //event/@period) $(value //sym/@n) $(value //sym/@w)" '3000 4 24000'
}

@test "two static functions of one name are two symbols, and one row of a report" {
    make_store <<END
$(declarations)
symbol app parse 0x405000 0x10
slice 2026-03-01T10:00:00Z
count main app 0x1000 3
count main app 0x5000 2
END
    everprof xml app -o out.xml
    same "$(value 'count(//sym[@name = "parse"])') $(value '//sym[@at = "405000"]/@n')" '2 2'
    same "$(rows .symbol,.samples)" 'parse 5'
}

@test "the schema rejects each dangling reference and each id used twice" {
    varied_store
    everprof xml --all --detail line --separate thread -o out.xml
    for edit in '<class id="0" event=' '<process host=' '<in image=' '<s sym=' '<d sym=' \
        ' thread=' ' f='; do
        sed -E "s/($edit)\"[0-9]+\"/\1\"999\"/" out.xml >bad.xml
        run ! validate bad.xml
        contains "$output" 'keyref'
    done
    sed 's/<l /<l f="999" /' out.xml >bad.xml
    run ! validate bad.xml
    contains "$output" 'keyref'
    for element in event class image sym thread; do
        sed "s/<$element id=\"1\"/<$element id=\"0\"/" out.xml >bad.xml
        run ! validate bad.xml
        contains "$output" 'Duplicate key'
    done
}

@test "the check of sums notices a wrong count" {
    compiled_store
    everprof xml hot --detail line | sed 's/<l l="2" n="70"/<l l="2" n="71"/' >bad.xml
    run ! sound bad.xml
    contains "$output" AssertionError
}

@test "awkward names stay text" {
    awkward_store
    everprof xml --all --separate thread -o out.xml
    sound out.xml
    same "$(value '//sym[2]/@name')$(value 'string-length(//sym[4]/@name)')" '</script>") 17000'
}

@test "an empty selection is an error, or with --allow-empty a valid file" {
    usual_store
    refused 1 'no image matches' xml none
    everprof xml none --allow-empty --detail line --separate thread,cpu --until 2020-01-01 -o out.xml
    sound out.xml
    everprof xml none --allow-empty -o out.xml
    sound out.xml
}

@test "20 exports at once to one path leave one whole file" {
    varied_store
    mkdir out
    seq 20 | xargs -P 20 -I{} everprof xml --all --detail address -o out/profile.xml
    same "$(ls -A out)" profile.xml
    sound out/profile.xml
}

@test "xml must be told what to export" {
    usual_store
    refused 2 '--all' xml
    refused 2 'image, symbol, line, address' xml --all --detail full
    refused 2 'thread, cpu' xml --all --separate lib
}
