#!/usr/bin/env bats
# Functions that have no symbol of their own: those of stripped programs, and inlined ones.

load ../reading

# build NAME [FLAG...]: NAME is stripped, and NAME.whole is its twin.
build() {
    cat >work.c <<'END'
#include <time.h>
volatile long sink;
static inline __attribute__((always_inline)) void step(void) {
    for (int i = 0; i < 30000; i++) sink += i;
}
static __attribute__((noinline)) void hot(void) { step(); }
static __attribute__((noinline)) void warm(void) { for (int i = 0; i < 10000 + MORE; i++) sink--; }
int main(void) {
    while (clock() < CLOCKS_PER_SEC / 4) { hot(); warm(); }
}
END
    cc -g -O1 -Wl,--build-id -DMORE=0 -w "${@:2}" -o whole work.c
    strip -o "$1" whole
    mkdir -p twins
    mv whole "twins/$1"
}

# record STORE PROGRAM [FLAG...]
record() {
    everprof record --rate 2000 --store "$1" "${@:3}" -- "$2" >/dev/null 2>&1
}

# start_of PROGRAM FUNCTION
start_of() {
    printf '0x%x' "0x$(nm "twins/$1" | awk -v name="$2" '$3 == name { print $1 }')"
}

@test "a stripped program is split as its twin's symbols would, after the file has gone" {
    build app
    record "$EVERPROF_STORE" ./app --stacks=none
    rm app
    local hot warm named
    hot=$(start_of app hot) warm=$(start_of app warm)
    named=$(rows '.samples' app --debug-dir twins --symbol hot)
    [ "$named" -gt 0 ]
    everprof report app >text
    grep -E " $named +app +app\+$hot$" text
    grep -E "app\+$warm$" text
    same "$(rows '.symbol, .function_address, .samples' --symbol "app+$hot")" "null $hot $named"
    same "$(selected --function "app+$hot")" "$named"
    same "$(rows .symbol --symbol "app+$hot" --debug-dir twins)" hot
    everprof report app --format json >all.json
    jq -e '.unnamed == ([.rows[] | select(.symbol == null).samples] | add)' all.json
    same "$(selected app --symbol '[unknown]')" "$(jq .unnamed all.json)"
    refused 1 "no symbol matches" report --symbol "other+$hot"

    everprof archive --symbol "app+$hot" -o hot.archive
    everprof archive --symbol "app+$warm" -o warm.archive
    same "$(rows '.function_address, .samples' --store hot.archive)" "$hot $named"
    everprof check --store hot.archive
    everprof xml app >out.xml
    run -1 grep -F "app+" out.xml
}

@test "such a function is in call graphs and exports, and is annotated whole" {
    build app
    record "$EVERPROF_STORE" ./app --stacks=unwind
    local hot main
    hot=$(start_of app hot) main=$(start_of app main)
    same "$(rows .function_address --callers "app+$hot" --top 1)" "$main"
    contains "$(everprof export --format folded)" ";app+$main;app+$hot "
    everprof annotate --symbol "app+$hot" --asm --full >text
    grep -F "app+$hot in $PWD/app" text
    local expected
    expected=$(objdump -d --disassemble=hot --no-show-raw-insn twins/app | grep -oE '^ +[0-9a-f]+:' | tr -d ' :')
    [ -n "$expected" ]
    for address in $expected; do
        grep -E " ${address}[ >]" text
    done
}

@test "addresses pair within a build, and never across two" {
    build app
    record first ./app
    record second ./app
    local hot
    hot=$(start_of app hot)
    contains "$(everprof diff --base-store first --store second --top 0)" "app+$hot"
    build app -DMORE=1
    same "$(start_of app hot)" "$hot"
    record third ./app
    everprof diff --base-store first --store third --top 0 >text 2>notices
    run -1 grep -F "app+" text
    same "$(grep -c 'is stripped' notices)" 1

    everprof report --store first --store third app >text 2>notices
    same "$(grep -c 'is stripped' notices)" 1
    same "$(grep -c "app+$hot (" text)" 2
    local label
    label=$(grep -m1 -oE "app\+$hot \([0-9a-f]{8}\)" text)
    same "$(rows .function_address --store first --store third --symbol "$label")" "$hot"
}

@test "an inlined function is selected and annotated by its name" {
    build app
    record "$EVERPROF_STORE" twins/app --stacks=unwind
    local own
    own=$(everprof report --inclusive --format json | jq '.rows[] | select(.symbol == "step").self_samples')
    [ "$own" -gt 0 ]
    same "$(rows '.symbol, .samples' --symbol step)" "hot $own"
    same "$(selected --function step) $(selected --symbol 'step (inlined)')" "$own $own"
    same "$(rows .symbol --callers 'step (inlined)')" hot
    contains "$(everprof annotate --function step)" 'sink += i'
    everprof archive --symbol step -o step.archive
    same "$(selected --store step.archive)" "$own"
}

@test "--own-lines charges a library's inlined code to the line that calls it" {
    mkdir -p usr/include
    echo 'static inline __attribute__((always_inline)) void add(volatile int *n) { *n += 3; }' >usr/include/add.h
    printf '%s\n' '#include <add.h>' 'volatile int sink;' 'int main(void) {' 'add(&sink);' '}' >own.c
    cc -g -O0 -I "$PWD/usr/include" -o own own.c
    local address
    address=$(objdump --dwarf=decodedline own | awk '$1 ~ /add.h$/ && $3 ~ /^0x/ { print $3; exit }')
    make_store <<END
event cycles
task t pid=1 app=$PWD/own
image i elf=$PWD/own
slice 2026-03-01T10:00:00Z
count t i $((address)) 10
END
    same "$(rows '.file, .line' --by line)" "$PWD/usr/include/add.h 1"
    same "$(rows '.file, .line' --by line --own-lines)" "$PWD/own.c 4"
    contains "$(everprof annotate own --own-lines --context 0)" 'add(&sink);'
}

@test "folded days and merged archives keep the split, and can still be named" {
    build app
    local hot warm main
    hot=$(start_of app hot) warm=$(start_of app warm) main=$(start_of app main)
    make_store <<END
event cycles
task t pid=1 app=$PWD/app
image i elf=$PWD/app bounds=1
slice 2026-03-01T10:00:00Z stacks=1
count t i $((hot + 1)) 400 from=i:$((main + 5))
count t i $((hot + 2)) 300 from=i:$((main + 5))
count t i $((warm + 1)) 300 from=i:$((main + 9))
thin
END
    rm app
    same "$(rows '.function_address, .samples')" "$hot 700|$warm 300"
    same "$(rows '.function_address, .samples' --callees "app+$main")" "$hot 700|$warm 300"
    same "$(rows '.symbol, .samples' --callees "app+$main" --debug-dir twins)" "hot 700|warm 300"
    everprof archive -o one.archive
    everprof archive -o two.archive
    same "$(rows '.function_address, .samples' --store one.archive --store two.archive)" "$hot 700|$warm 300"
}
