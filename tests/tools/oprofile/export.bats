#!/usr/bin/env bats
# everprof export --format opreport.

load ../reading
load ../stacks
load oprofile

xml() {
    everprof export --format opreport "$@" 2>/dev/null
}

@test "an application is a binary, its other images are modules, and no sample is dropped" {
    usual_store
    same "$(xml | sums)" "app app /opt/app/bin/app 15|app app ns::scan(char const*) 150|\
app app parse 400|app libc.so.6 memcpy 100|db [kernel] schedule 50|db [unknown] [unknown] 5|\
db db query 200|db libc.so.6 memcpy 80"
    same "$(xml | xpath 'concat(//binary[1]/count, " ", count(//classes), " ", //@setupcount)')" \
        "565 0 1000"
    same "$(xml --app db --since 2026-03-01T10:01 | sums --total)" \
        "$(selected --app db --since 2026-03-01T10:01)"
}

@test "with threads the executable is a module, and each occurrence owns its details" {
    usual_store
    same "$(xml --separate thread --details --symbol parse | sums)" \
        "app 7 app parse 300|app 8 app parse 100"
    same "$(xml --separate thread --details --symbol parse | xpath '//@vmaoffset' | xargs)" \
        "vmaoffset=00401001 vmaoffset=00401002"
}

@test "events and CPUs are classes, and a kernel thread's application is the kernel" {
    wide_store
    same "$(xml | sums)" \
        "[kernel] [kernel] schedule c0 5|app app parse c0 60|app app parse c1 10|app libc.so.6 memcpy c1 25"
    same "$(xml --separate cpu | xpath '//class' | tr -d '"\n')" "<class name=c0 cpu=0 event=0/>\
<class name=c1 cpu=3 event=0/><class name=c2 cpu=0 event=1/><class name=c3 cpu=3 event=1/>"
    same "$(xml --separate cpu --symbol parse | sums)" \
        "app app parse c0 40|app app parse c1 20|app app parse c2 10"
}

@test "debug information gives each symbol's first line, and each address's" {
    compiled_store
    same "$(xml --debug-info --details | xpath 'concat(//symboldata[@name="cold"]/@file, ":",
        //symboldata[@name="cold"]/@line, " ", count(//detaildata[@line=2]), " ",
        count(//detaildata/@file), " ", //symboldata[@name="hot"]/@startingaddr)')" \
        "$PWD/hot.c:5 2 0 $(nm hot | awk '$3 == "hot" { print substr($1, 9) }')"
}

@test "each arc is a callee of one symbol and a caller of another" {
    stack_store
    same "$(xml --calls --app app | sums --arcs)" "[stack cut]>parse 70|\
main>ns::scan(char const*) 50|main>parse 550|ns::scan(char const*)>memcpy 50|parse>memcpy 150|\
parse>parse 170"
}

@test "every combination of modes is valid, and adds up to the selection" {
    need_schema
    wide_store
    local n=0 modes
    for modes in {,--details}\ {,--debug-info}\ {,--calls}\ {,--separate=thread}\ {,--separate=cpu}; do
        # shellcheck disable=SC2086 # several flags
        xml $modes -o $((++n)).xml
    done
    xml --details --separate thread --app none --allow-empty -o empty.xml
    xml --since 2030-01-01 --allow-empty -o no-events.xml
    xmllint --quiet --noout --schema "$SCHEMA" ./*.xml
    for n in 1 8 21 32; do
        same "$(sums --total <$n.xml)" 100
    done
}

@test "hostile names stay text" {
    awkward_stack_store
    xml --calls --details --separate thread -o out.xml
    contains "$(sums <out.xml)" '</script>")  2'
    same "$(tr -d '[:print:]\n\200-\377' <out.xml)" ""
    need_schema
    xmllint --quiet --noout --schema "$SCHEMA" out.xml
}

@test "a real recording is valid in the fullest mode, with the total of report" {
    everprof record --store real --per-cpu=yes -- sh -c 'head -c 60M /dev/zero | sha256sum'
    xml --store real --details --debug-info --calls --separate thread,cpu -o out.xml
    same "$(sums --total <out.xml)" "$(selected --store real)"
    need_schema
    xmllint --quiet --noout --schema "$SCHEMA" out.xml
}

@test "modes that the samples or the format lack are refused" {
    usual_store
    refused 1 "no call stacks" export --format opreport --calls
    refused 1 "CPUs were not kept apart" export --format opreport --separate cpu
    refused 2 "are for --format opreport" export --format folded --details
}
