#!/usr/bin/env bats
# opreport and opannotate, and the profile specification that they share.

load ../reading
load ../stacks
load oprofile

# table OPTION...: opreport's lines with no header, as "a b|a b".
table() {
    "$BUILD/oprofile/opreport" -n "$@" 2>/dev/null | awk '{ $1 = $1; print }' | paste -sd'|'
}

total() {
    "$BUILD/oprofile/opreport" -n "$@" 2>/dev/null | awk '/^ / { sum += $1 } END { print sum }'
}

annotate() {
    "$BUILD/oprofile/opannotate" "$@"
}

@test "the summary has applications, and below each the images that it ran in" {
    usual_store
    same "$(everprof opreport -t 50 2>/dev/null | tail -n +2)" "\
Counted cpu-clock events (cpu-clock) with a unit mask of 0x00 (No unit mask) count 1000
   cpu-clock:1000|
  samples|      %|
------------------
      665 66.5000 app
	   cpu-clock:1000|
	  samples|      %|
	------------------
	      565 84.9624 app
	      100 15.0376 libc.so.6"
    same "$(table -xf)" "565 73.8562 /opt/app/bin/app|200 26.1438 /usr/bin/db"
    same "$(table -mlib -t18)" "565 56.5000 app|200 20.0000 db|180 18.0000 libc.so.6"
}

@test "symbols are in OProfile's columns, of which only those that tell rows apart" {
    usual_store
    everprof opreport --symbols --threshold=20 --output-file out --session-dir=store
    same "$(tail -n +3 out)" "\
samples  %        image name               app name                 symbol name
400      40.0000  app                      app                      parse
200      20.0000  db                       db                       query"
    same "$(table -i parse,ns::scan)" "400 72.7273 parse|150 27.2727 ns::scan(char const*)"
    same "$(table -xw -e 'p*,ns::scan' '*/app')" "00000000 15 100.000 /opt/app/bin/app"
    same "$(table -d -i parse)" \
        "00401000 400 100.000 parse|00401001 300 75.0000|00401002 100 25.0000"
}

@test "image: is the application, lib-image: the image, and a bare word either" {
    usual_store
    same "$(total image:/usr/bin/db) $(total lib-image:/usr/bin/db)" "335 200"
    same "$(total '*/db' '*/libc*') $(total 'image:*/db' 'lib-image:*/libc*,[kernel]')" "435 130"
    same "$(total 'image:*' 'image-exclude:*/libc*,*/db')" 565
    same "$(total tgid:9) $(total tid:8 session:current) $(total event:TIMER count:1000 unit-mask:0)" \
        "335 200 1000"
    same "$(EVERPROF_STORE=none total archive:store)" 1000
    refused 1 "whole paths" opreport 'image:*/libc*'
    refused 1 "event:cpu-clock count:1000" opreport count:7
    refused 1 "no symbol matches 'prase'" opreport -i prase
    refused 1 nightly opreport session:nightly
}

@test "events, CPUs and threads are columns unless they are merged" {
    wide_store
    same "$(table -i parse count:1000)" "40 100.000 20 100.000 parse"
    same "$(table -i parse -m cpu)" "60 100.000 10 100.000 parse"
    same "$(table -i parse -m cpu event:cpu-clock tid:all)" "40 100.000 20 100.000 parse"
    same "$(table -i parse -m cpu,tid event:cpu-clock tgid:7)" "60 100.000 parse"
    same "$(table -i parse cpu:3 count:1000)" "20 100.000 parse"
    contains "$(everprof opreport -l tid:8 -m cpu)" "Processes with a thread ID of 8"
}

@test "the call graph has callers above a symbol, and callees with itself below" {
    stack_store
    same "$(table -c -i ns::scan 'lib-image:*/app' | tr -d -)" "50 100.000 app main|\
0 0 app ns::scan(char const*)|50 100.000 libc.so.6 memcpy|0 0 app ns::scan(char const*) [self]|"
}

@test "braces compare two selections" {
    usual_store
    same "$(table -l -t 10 'image:*/app' '{' tid:7 '}' '{' tid:8 '}')" "100 50.0000 -22.5000 app parse|\
100 50.0000 +++ libc.so.6 memcpy|0 0 --- app ns::scan(char const*)"
    refused 2 "{ A } { B }" opreport '{' tid:7 '}'
    refused 2 "not supported with --xml" opreport -X '{' '}' '{' '}'
}

@test "-X follows the specification, and is valid with whatever it leaves" {
    wide_store
    local n=0 flags
    for flags in -X '-Xdg tid:all' '-Xc -i main tgid:7 -mtid' '-X -t100 -mall' '-Xdc -x -e main'; do
        # shellcheck disable=SC2086 # several flags
        everprof opreport $flags -o $((++n)).xml
    done
    same "$(sums --total <2.xml) $(sums --total <5.xml)" "100 75"
    same "$(xpath 'concat(count(//thread), " ", //@session)' <2.xml)" "3 tid:all"
    need_schema
    xmllint --quiet --noout --schema "$SCHEMA" ./*.xml
}

@test "hostile names reach no terminal as they are" {
    awkward_stack_store
    { everprof opreport -f && everprof opreport -cdgf; } >out
    contains "$(<out)" '</script>")'
    same "$(tr -d '[:print:]\n\t\200-\377' <out)" ""
}

@test "what is not supported is refused by name, with what to use instead" {
    refused 2 "opreport --sort (-s) is not supported; pipe" opreport -l --sort=vma
    refused 2 "--image-path (-p) is not supported; drop it" opannotate -s -p /lib/modules
    refused 2 "--bogus is unknown" opreport --bogus
    refused 2 "-t needs a value" opreport -lt
    refused 2 "no 'sample-file'; choose from image" opreport sample-file:x
    refused 2 "use event:NAME:MASK" opreport unit-mask:0x41
    refused 2 "tid: takes numbers" opreport tid:me
    refused 2 "--source, --assembly or both" opannotate
    refused 2 "redirect" opannotate -a -o out
    contains "$(annotate --help)" "--search-dirs"
}

@test "opannotate puts counts before source lines, wherever the file has moved" {
    compiled_store
    mkdir moved && mv hot.c moved
    run -0 --separate-stderr annotate --source --base-dirs="$PWD" --search-dirs=moved hot
    contains "$output" "
               :volatile int sink;
    70 70.0000 :void hot(void) { /* hot total:     70 70.0000 */
               :sink++;"
    # shellcheck disable=SC2154 # run sets it
    contains "$stderr" "5 samples have no line"
    contains "$(annotate -s --map-prefix "$PWD=moved" hot)" ":sink++;"
    contains "$(annotate -s --source-dir moved hot)" ":sink++;"
    contains "$(annotate -s hot)" "    25 25.0000 :/* line 5 */"
    same "$(table -g -i cold)" "25 100.000 hot.c:5 cold"
}

@test "opannotate writes files below --output-dir, and never over a source" {
    compiled_store
    annotate -s -o 'out%h' hot
    same "$(sed -n 's/ \/\* .* total.*//; s/^[ 0-9.]\{15\}://p' "out%h$PWD/hot.c")" "$(<hot.c)"
    refused 2 "is the source itself" opannotate -s -o / hot
}

@test "opannotate's instructions have every sample" {
    compiled_store
    annotate --assembly --source hot >out
    same "$(awk '/^ *[0-9]+ +[0-9.]+ :/ { sum += $1 } END { print sum }' out)" 100
    contains "$(<out)" "<cold>: /* cold total:     25 25.0000 */
               :void cold(void) {"
    grep -qE '^ +: +[0-9a-f]+:\sret' out
}
