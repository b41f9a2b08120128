#!/usr/bin/env bats
# Runs the commands of docs/tutorial.md as they stand there, on scripted samples of its program.

load reading
load waits

TUTORIAL=$BATS_TEST_DIRNAME/../../docs/tutorial.md

# slice_of START SAMPLES: that many on each instruction of `find`, and 100 in `hash`.
slice_of() {
    local start address
    echo "slice $1 stacks=1"
    echo "count words words hash+1 100 from=words:main+1,words:find+1"
    objdump --disassemble=find words | awk -F: '/^ +[0-9a-f]+:/ { print $1 }' |
        while read -r address; do
            echo "count words words find+$((0x$address - 0x${start:=$address})) $2 from=words:main+1"
        done
}

# add_build STORE START SAMPLES: samples of ./words as it is now.
add_build() {
    make_store "$1" <<END
event cpu-clock
task words pid=1 app=$PWD/words cgroup=/system.slice/words.service
image words elf=$PWD/words
$(slice_of "$2" "$3")
END
}

# Builds both versions as the tutorial does, and leaves the stores that `record` and a server would.
follow_first_step() {
    local builds
    mapfile -t builds < <(sed -n 's/^    \(cc .*[^ ]\) *&& everprof record -- \.\/words$/\1/p' "$TUTORIAL")
    same "${#builds[@]}" 2
    cp "$ROOT/demo/words.c" .
    eval "${builds[0]}"
    add_build everprof.data.old 2026-03-01T13:10:00Z 5
    add_build store 2026-03-01T13:10:00Z 5
    eval "${builds[1]}"
    add_build everprof.data 2026-03-01T14:10:00Z 500
    add_build store 2026-03-01T14:10:00Z 500
}

# The commands in standard input: after a prompt, or in code spans with their arguments.
# shellcheck disable=SC2016 # the backquotes are Markdown's
commands() {
    grep -oP '^    \$ \Keverprof .*|`\Keverprof \w+ [^`]+(?=`)'
}

@test "the tutorial's commands find the regression in its program" {
    local command
    follow_first_step
    unset EVERPROF_STORE
    sed '/^## The same on a server/,$d' "$TUTORIAL" | commands >local.commands
    (($(wc -l <local.commands) >= 5))
    while read -r command; do
        run -0 eval "$command"
        contains "$output" find
    done <local.commands
}

@test "the tutorial's commands for a server are understood" {
    local command ids
    follow_first_step
    export EVERPROF_SOCKET=$PWD/no-daemon
    mapfile -t ids < <(everprof report --by image --format json | jq -r '.rows[].image_id')
    same "${#ids[@]}" 2
    # A time of day would depend on when the test runs.
    sed -n '/^## The same on a server/,/^## Part two/p' "$TUTORIAL" | commands |
        sed -E -e 's/ ([0-9]{2}:[0-9]{2})/ 2026-03-01T\1:00Z/g' -e 's/yesterday/2026-03-01/' \
            -e "s/ ID / ${ids[1]} /; s/ ID$/ ${ids[0]}/" >server.commands
    (($(wc -l <server.commands) >= 7))
    while read -r command; do
        case $command in
        "everprof top "*) contains "$(eval "$command" 2>&1)" "needs a terminal" ;;
        "everprof save "*) contains "$(eval "$command" 2>&1)" no-daemon ;;
        *) run -0 eval "$command" ;;
        esac
    done <server.commands
}

@test "the lines that the tutorial quotes are those of its program" {
    local number text
    sed -n 's/^ *words\.c:\([0-9]*\)  /\1 /p' "$TUTORIAL" >quoted
    [[ -s quoted ]]
    while read -r number text; do
        same "$(sed -n "${number}s/^ *//p" "$ROOT/demo/words.c")" "$text"
    done <quoted
}

@test "the commands of the tutorial's second part lead to a lock" {
    make_store <<END
$(wait_declarations)
task pg pid=30 app=/usr/bin/postgres cgroup=/system.slice/postgresql.service
slice 2026-03-01T13:50:00Z seconds=600 stacks=1
count pg app parse 100000
wait pg kernel do_poll 500000 state=io from=app:main,app:park
slice 2026-03-01T14:00:00Z seconds=600 stacks=1
count pg app parse 10000
wait pg kernel do_poll 590000 state=lock from=app:main,app:take_lock,app:park
END
    local steps
    mapfile -t steps < <(sed -n '/^## Part two/,$p' "$TUTORIAL" | commands | sed 's/14:00/2026-03-01T&:00Z/')
    same "${#steps[@]}" 3
    contains "$(eval "${steps[0]}" 2>&1)" "add --waits --inclusive to see where"
    [[ $(eval "${steps[1]}") =~ postgres\ +lock ]]
    [[ $(eval "${steps[2]}") =~ \>\ +app\ +take_lock ]]
}
