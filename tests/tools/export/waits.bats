#!/usr/bin/env bats
# Waits in the other formats and commands.

load ../reading
load ../waits

@test "folded stacks of waits are whole, and in nanoseconds" {
    waiting_store
    same "$(everprof export --waits --format folded 2>/dev/null)" \
        "app;main;flush;fsync;submit_bio_wait 8000000000
app;main;park;poll;do_poll 44000000000
app;main;parse;schedule 20000000000
app;main;take_lock;pthread_mutex_lock;futex_wait 64000000000"
}

@test "XML has a class for each state" {
    waiting_store
    everprof xml --waits --all --calls --separate thread -o out.xml
    xmllint --noout --schema "$ROOT/schema/everprof.xsd" out.xml
    local class
    class=$(xmllint --xpath 'string(//class[@state="lock"]/@id)' out.xml)
    same "$(xmllint --xpath 'string(//sym[@name="take_lock"]/@w)' out.xml)" "$class:64000000000"
    same "$(xmllint --xpath 'string(//event/@name)' out.xml)" wait
}

@test "pprof, Callgrind and the page take waits" {
    waiting_store
    everprof export --waits --format pprof | gunzip >profile.pb
    grep -aq nanoseconds profile.pb
    grep -aq runnable profile.pb
    for format in callgrind cachegrind; do
        contains "$(everprof export --waits --format "$format")" "summary: 136 136000000000"
    done
    run -0 everprof export --waits --format html -o page.html
    grep -q '"is_wait":true' page.html
    grep -q 'left out 1 thread' page.html
}

@test "annotate shows the line that waited" {
    compiled_store
    make_store <<END
task hot pid=1 app=$PWD/hot
image hot elf=$PWD/hot
image kernel kind=kernel path=[kernel]
waits on
slice 2026-03-01T10:00:10Z stacks=1
wait hot kernel 0 7000 from=hot:main,hot:cold+4
END
    [[ $(everprof annotate --waits hot) =~ 100.0%\ +7\ +6\ +sink-- ]]
}

# ranks_store OPTION: of 12 processes, three wait for a lock where the others wait for the disk.
ranks_store() {
    rm -rf store
    {
        wait_declarations
        echo "slice 2026-03-01T10:00:00Z seconds=100 stacks=1"
        for i in {1..12}; do
            echo "task r$i pid=$((100 + i)) app=/opt/app/bin/app"
            echo "wait r$i kernel futex_wait $((i <= 3 ? 70000 : 20000)) from=app:take_lock $1"
            echo "wait r$i kernel do_poll $((i <= 3 ? 20000 : 70000)) from=app:flush $1"
        done
    } | make_store
    everprof cluster --waits --format json | jq -c '[.clusters[].members | length] | sort'
}

@test "cluster groups by waits, unless they are too few to tell" {
    same "$(ranks_store "")" "[3,9]"
    same "$(ranks_store n=1)" "[12]"
}
