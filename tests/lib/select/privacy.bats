#!/usr/bin/env bats
# No output holds a path, task or name from outside the selection. All that is called "hidden" is.

load ../../tools/reading

# copies_store [SLICE_OPTION [LAST_LINE]]: two users run copies of one program and of two libraries,
# the second of which is only a caller. The hidden copies are seen first.
copies_store() {
    rm -rf store
    make_store <<END
event cpu-clock
task theirs pid=1 uid=1001 comm=hidden app=/hidden/renamed-hidden cgroup=/hidden.service job=hidden
task mine pid=2 uid=1002 comm=tool app=/pub/tool cgroup=/mine.service
image tool path=/pub/tool
symbol tool work 0x401000 16
symbol tool hidden_function 0x402000 16
image lib path=/pub/libz.so
symbol lib inflate 0x401000 16
image caller path=/pub/libcall.so
symbol caller call 0x401000 16
slice 2026-03-01T10:00:00Z stacks=1 ${1:-}
count theirs tool hidden_function 1 path=/hidden/renamed-hidden
count theirs lib inflate 2 path=/hidden/libz.so
count theirs caller call 4 path=/hidden/libhidden.so
slice 2026-03-01T11:00:00Z stacks=1 ${1:-}
count mine tool work 10 from=caller:call+1
count mine lib inflate 20 from=tool:work+1
${2:-}
END
}

# Every kind of output, with its messages.
all_outputs() {
    everprof archive "$@" -o out.epa
    everprof list --store out.epa --format json
    everprof report --store out.epa --inclusive --format json
    everprof list "$@"
    everprof list "$@" --format json
    everprof xml --calls --all "$@"
    everprof report "$@" --by image,app,symbol,cgroup --format csv
    everprof report "$@" --inclusive --format json
    everprof report "$@" --image '*'
    everprof report "$@" --image tool --image 'z*'
    everprof export "$@" --format pprof | gzip -d | tr -d '\0'
    for format in html folded callgrind; do
        everprof export "$@" --format "$format" | grep -a '/pub/\|/hidden\|hidden[._]\|work'
    done
}

hides() {
    all_outputs "$@" >all 2>&1
    run -1 grep -a '/hidden\|-hidden\|hidden[._]\(fun\|ser\|so\)\|"hidden",' all
}

paths() {
    everprof list --format json "$@" | jq -r '[.images[].paths[]] | sort | join(" ")'
}

@test "a selection of tasks or of time has only its own paths, however the store keeps them" {
    for ending in "" seal "thin"; do
        copies_store "" "$ending"
        for selection in --app=/pub/tool --unit=mine --since=2026-03-01T11:00:00Z; do
            hides "$selection"
            same "$(paths "$selection")" "/pub/libz.so /pub/tool"
            same "$(paths --store out.epa)" "/pub/libz.so /pub/tool"
            grep -aq /pub/libcall.so all
        done
    done
    same "$(paths --unit hidden)" "/hidden/libhidden.so /hidden/libz.so /hidden/renamed-hidden"
}

@test "a selection of symbols has only the paths of the tasks that were in them" {
    for ending in "" seal "thin"; do
        copies_store "" "$ending"
        hides --symbol work
        same "$(paths --symbol work)" /pub/tool
        same "$(paths --store out.epa)" /pub/tool
        contains "$(everprof report --symbol 'w*' --inclusive --format json)" /pub/libcall.so
        same "$(paths --symbol hidden_function)" /hidden/renamed-hidden
        same "$(paths --symbol inflate)" "/hidden/libz.so /pub/libz.so"
    done
}

@test "with no selection every path is listed, and an archive can be narrowed later" {
    copies_store "" seal
    everprof archive -o whole.epa
    same "$(paths --store whole.epa)" "$(paths)"
    same "$(paths | wc -w)" 6
    EVERPROF_STORE=whole.epa hides --pid 2
    same "$(paths --store whole.epa --pid 2)" "/pub/libz.so /pub/tool"
}

@test "where the store cannot tell who used a path, an image goes by its file name or by a mark" {
    copies_store links=0 seal
    hides --pid 2
    same "$(paths --pid 2)" "/pub/tool libz.so"
    same "$(paths --store out.epa)" "/pub/tool libz.so"
    grep -aq '\[unknown path\]' all
    same "$(paths | wc -w)" 6

    # A source that knows the path has the last word.
    mv out.epa vague.epa
    copies_store
    same "$(paths --store vague.epa --store store --pid 2)" "/pub/libz.so /pub/tool"
}

@test "a selector that misses suggests no name that another selector left out" {
    copies_store
    refused 1 "no image matches 'renamed'" report --pid 2 --image renamed
    run -1 grep hidden refused.err
    refused 1 "no program matches 'renamed'" report --unit mine --app renamed
    run -1 grep hidden refused.err
    refused 1 renamed-hidden report --image renamed-hiden
}
