#!/usr/bin/env bats

load ../reading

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

# server, a link to it called alias, and a program that never ran.
linked_store() {
    mkdir bin
    for name in server idle; do install -m 755 /bin/true "bin/$name"; done
    ln -s server bin/alias
    make_store <<END
$(declarations)
task s pid=20 comm=server app=$PWD/bin/server
task c pid=21 comm=started-by-this app=/in/container/multi-call
image server path=$PWD/bin/server
image multi path=/in/container/multi-call
slice 2026-03-01T10:00:00Z
count main app parse 5
count s server 0 3
count c multi 0 2
END
}

images() {
    everprof xml "$@" -o images.xml && xmllint --noout --schema "$ROOT/schema/everprof.xsd" images.xml 2>/dev/null &&
        xmllint --xpath '//image/@path | //image/@n' images.xml | xargs
}

@test "a name that a program was started by selects it" {
    linked_store
    same "$(PATH=$PWD/bin:$PATH images app alias)" "path=/opt/app/bin/app n=5 path=$PWD/bin/server n=3"
    same "$(images app started-by-this-link)" "path=/opt/app/bin/app n=5 path=/in/container/multi-call n=2"
}

@test "an idle file is listed with no samples, and a name that is no file is an error" {
    linked_store
    same "$(images app bin/idle)" "path=/opt/app/bin/app n=5 path=$PWD/bin/idle n=0"
    same "$(images app server --pid 7)" "path=/opt/app/bin/app n=5 path=server n=0"
    refused 1 "no image matches 'sevrer'" xml app sevrer
    refused 1 "no program matches 'sevrer'" xml --app app --app sevrer
    refused 1 "no image matches 'sevrer'" export --format folded app sevrer
    same "$(images app sevrer --allow-empty)" "path=/opt/app/bin/app n=5"
}

@test "libxml2 is loaded by the commands that write XML, and by no other" {
    usual_store
    local command
    for command in 'xml --all' 'opreport -X' 'export --format opreport'; do
        # shellcheck disable=SC2086 # a command and its flags
        contains "$(LD_DEBUG=files everprof $command 2>&1 >/dev/null)" libxml2.so
    done
    for command in report opreport 'export --format folded'; do
        # shellcheck disable=SC2086
        [[ $(LD_DEBUG=files everprof $command 2>&1 >/dev/null) != *libxml2.so* ]]
    done
}
