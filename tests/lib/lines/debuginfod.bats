#!/usr/bin/env bats
# What the reading commands ask of debuginfod, against a server of the test's own.

load ../../tools/reading

teardown() {
    [[ -z ${SERVER-} ]] || kill "$SERVER"
}

# Four stripped programs, with build IDs aaaa0001 to aaaa0004. p1 has 40 samples in each of two
# functions, and the others have 50, 30 and 10 in one.
stripped_store() {
    local n samples=(0 40 50 30 10)
    mkdir served
    for n in 1 2 3 4; do
        echo "char pad[2 << 20] = {1}; void f$n(void) {} int main(void) { return $n; }" >p.c
        cc -g -Wl,--build-id="0xaaaa000$n" -o "served/aaaa000$n" p.c
        strip -o "p$n" "served/aaaa000$n"
    done
    offset() {
        nm "served/aaaa000$1" | awk -v name="$2" '$3 == name { print "0x" $1 }'
    }
    make_store < <(
        printf '%s\n' "event cpu-clock" "task t pid=1 app=/app"
        for n in 1 2 3 4; do echo "image p$n elf=$PWD/p$n"; done
        printf '%s\n' "slice 2026-03-01T10:00:00Z stacks=1" "count t p1 $(offset 1 main) 40"
        for n in 1 2 3 4; do echo "count t p$n $(offset "$n" "f$n") ${samples[n]}"; done
    )
}

start_server() {
    stripped_store
    touch asked
    python3 "$BATS_TEST_DIRNAME/debug_server.py" "$1" &>server.log 3>&- &
    SERVER=$!
    until [[ -s url ]]; do
        kill -0 "$SERVER"
        sleep 0.05
    done
    DEBUGINFOD_URLS=$(<url)
    export DEBUGINFOD_URLS DEBUGINFOD_CACHE_PATH=$PWD/cache no_proxy=127.0.0.1 DEBUGINFOD_TIMEOUT=60
}

# asked_by ARGUMENT...: the build IDs that a command asks for, with an empty cache.
asked_by() {
    rm -rf cache && : >asked
    everprof "$@" >out 2>said
    sort asked | xargs
}

@test "only the images that are shown are asked about, even as their rows split" {
    start_server prompt
    same "$(asked_by report --top 1)" "aaaa0001 aaaa0002"
    contains "$(<out)" f2
    same "$(asked_by report --inclusive --top 1)" "aaaa0001 aaaa0002"
    same "$(asked_by report --threshold 10)" "aaaa0001 aaaa0002 aaaa0003"
    same "$(asked_by annotate --app app --top 1)" "aaaa0001 aaaa0002"
    same "$(asked_by report --by app)$(asked_by report --by image)$(asked_by opreport)" ""
    same "$(asked_by report --symbol f4)" "aaaa0001 aaaa0002 aaaa0003 aaaa0004"
    same "$(asked_by report --by symbol)" "aaaa0001 aaaa0002 aaaa0003 aaaa0004"
    : >asked
    contains "$(everprof report)" f4
    same "$(<asked)" ""
}

@test "every reading command can turn debuginfod off" {
    start_server prompt
    for command in report "annotate p1 --asm" "xml p1" list "export --format pprof" \
        "archive -o a.epa" "diff --base-store store" "opreport -l" "opannotate -a"; do
        # shellcheck disable=SC2086 # several words
        same "$command $(asked_by $command --no-debuginfod)" "$command "
        [[ -s out || -s a.epa ]] || same "$command $(<said)" "some output"
        rm -f a.epa
    done
    for command in top cluster doctor push; do
        contains "$(everprof "$command" --help)" --no-debuginfod
    done
}

@test "a server that never answers is asked for one file, and a terminal shows the wait" {
    start_server silent
    export DEBUGINFOD_TIMEOUT=2
    for command in "report --top 3" "export --format folded"; do
        : >asked
        script -qec "everprof $command" /dev/null >shown </dev/null
        (($(sort -u asked | wc -l) <= 1))
        contains "$(<shown)" "waiting for debuginfod"
        contains "$(<shown)" "sent no file in 2 s"
    done
}

@test "a download that flows outlasts the wait for a silent server" {
    start_server slow
    DEBUGINFOD_TIMEOUT=4 run -0 everprof report p2
    contains "$output" f2
}
