#!/usr/bin/env bats
# Reading several stores and archives together.
# shellcheck disable=SC2154 # run sets $stderr

load ../../tools/reading

# facts SOURCE...: a report of those, without their names.
facts() {
    everprof report --format json --by image,symbol,thread "${@/#/--store=}" 2>/dev/null |
        jq -cS 'del(.stores, .limits)'
}

# either_way EXPECTED A B
either_way() {
    same "$(facts "$2" "$3")" "$1" && same "$(facts "$3" "$2")" "$1"
}

# refused_either_way MESSAGE A B
refused_either_way() {
    refused 1 "$1" report --store "$2" --store "$3" &&
        refused 1 "$1" report --store "$3" --store "$2"
}

# host_archive NAME FUNCTION [NAME_OF_PARSE]: hosts/NAME.epa, with 10 samples in that function.
host_archive() {
    make_store "$1" <<END
host $1
event cpu-clock
task t pid=1 app=/app
image app path=/app
symbol app ${3:-parse} 0x401000 0x100
symbol app scan 0x402000 0x100
slice 2026-03-01T10:00:00Z
count t app $2 10
END
    mkdir -p hosts
    everprof archive --store "$1" -o hosts/%h.epa
}

@test "hosts merge by image, each bringing the names that it needs" {
    host_archive a parse
    host_archive b parse
    host_archive c scan
    same "$(rows .image,.symbol,.samples --store hosts)" "/app parse 20|/app scan 10"
    same "$(rows .host,.symbol --store hosts --by host,symbol --host b --host c)" "b parse|c scan"
    contains "$(everprof report --store hosts)" "hosts (3 hosts)"
    everprof archive --store hosts --store hosts/a.epa -o fleet.epa
    same "$(facts fleet.epa)" "$(facts a b c)"
    either_way "$(facts a b c)" fleet.epa hosts
    everprof archive --store fleet.epa --host c -o c.epa
    same "$(facts c.epa)" "$(facts c)"
    contains "$(everprof diff --base-store hosts/a.epa --store hosts/c.epa)" scan
    same "$(everprof check --store hosts | grep -c 'is sound')" 3
}

@test "an archive and its store are the store, whatever the archive selected" {
    usual_store
    for selector in --since=2026-03-01T10:00:10Z app --pid=7 --symbol=parse --no-stacks; do
        everprof archive "$selector" -o some.epa
        either_way "$(facts store)" store some.epa
        same "$(facts some.epa some.epa)" "$(facts some.epa)"
    done
    [[ $(everprof report --store some.epa --store store) != *limited* ]]
}

@test "archives of different images and times add up, with the totals once" {
    usual_store
    everprof archive app db -o both.epa
    everprof archive app -o app.epa
    everprof archive db -o db.epa
    either_way "$(facts both.epa)" app.epa db.epa
    everprof archive app db --since 2026-03-01T10:00:10Z -o late.epa
    everprof archive app --until 2026-03-01T10:00:10Z -o early.epa
    either_way "$(facts both.epa)" early.epa late.epa
    everprof archive app --since 2026-03-01T10:00:10Z -o late.epa
    either_way "$(facts both.epa)" late.epa both.epa
    everprof archive --store late.epa --store db.epa --store both.epa -o merged.epa
    same "$(facts merged.epa)" "$(facts both.epa)"
    everprof archive --store merged.epa --pid 7 -o narrowed.epa
    same "$(selected --store narrowed.epa)" 565
}

@test "different selections of one image are refused, unless a source has all of it" {
    usual_store
    everprof archive --pid 7 -o 7.epa
    everprof archive --symbol memcpy -o memcpy.epa
    refused_either_way "cannot be separated; give only one" 7.epa memcpy.epa
    contains "$(<refused.err)" "7.epa (--pid 7)"
    everprof archive libc.so.6 -o libc.epa
    same "$(selected --store 7.epa --store memcpy.epa --store libc.epa)" 745
    everprof archive --tid 7 --tid 8 -o 78.epa
    everprof archive --tid 8 --tid 7 -o 87.epa
    same "$(facts 78.epa 87.epa)" "$(facts 78.epa)"
}

@test "a minute counts once beside all of its slices, and is refused beside some" {
    usual_store
    everprof archive -o all.epa
    everprof archive app -o app.epa
    everprof archive --until 2026-03-01T10:00:10Z -o first.epa
    whole=$(facts store)
    make_store <<<"thin"
    either_way "$whole" store all.epa
    same "$(selected --store app.epa --store store)" 1000
    refused_either_way "one has merged them" store first.epa
    same "$(selected --store first.epa --store store --since 2026-03-01T10:01:00Z)" 400
}

@test "an archive that gives a function another name is outvoted, and named" {
    host_archive a parse
    host_archive forged innocent innocent
    run --separate-stderr everprof report --store hosts
    contains "$stderr" "hosts/forged.epa and hosts/a.epa disagree on its functions"
    same "$(rows .symbol,.samples --store hosts)" "null 20"
    same "$(rows .symbol,.samples --store hosts/forged.epa --store a)" "parse 20"
    host_archive b parse
    same "$(rows .symbol,.samples --store hosts)" "parse 30"
}

@test "what is damaged or foreign in a folder is left out and named" {
    host_archive a parse
    host_archive b parse
    truncate -s -1 hosts/b.epa
    mkfifo hosts/pipe
    touch hosts/.tmp-unfinished
    run --separate-stderr everprof report --store hosts --format json
    same "$(jq .selected <<<"$output")" 10
    contains "$stderr" "hosts/b.epa is cut short"
    contains "$stderr" "hosts/pipe is no archive"
    [[ $stderr != *unfinished* ]]
    refused 1 "copy it or write it again" report --store hosts/b.epa
    run ! everprof check --store hosts
    : >unsent.epa
    refused 1 "nor does it start as an archive does" report --store unsent.epa
}

@test "when all is damaged, the error says so, and not to wait or to widen the range" {
    host_archive a parse
    cp hosts/a.epa tables.epa
    truncate -s -1 hosts/a.epa
    refused 1 "names what is damaged" report --store hosts
    printf 'rot' | dd of=tables.epa bs=1 conv=notrunc status=none \
        seek=$(($(grep -abo "$(head -c 3 tables.epa)T" tables.epa | cut -d: -f1) + 24))
    refused 1 "names what is damaged" report --store tables.epa
    refused 1 "widen --since" report --store tables.epa --since 2026-04-01
}

@test "a thousand archives need few descriptors, and have a short header" {
    host_archive a parse
    tee hosts/{1..1000}.epa <hosts/a.epa >/dev/null
    stores=(hosts/*)
    run bash -c 'ulimit -n 32; everprof report "$@"' - "${stores[@]/#/--store=}"
    contains "$output" "and 998 more (host a)"
    contains "$output" "10  app"
}
