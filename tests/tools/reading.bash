# Stores with known contents, for the tests of report, xml and list.
# shellcheck shell=bash

bats_require_minimum_version 1.5.0

CONTAINER=0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef

setup() {
    export TZ=UTC EVERPROF_STORE=$BATS_TEST_TMPDIR/store PATH=$BUILD:$PATH
    export ROOT=${BASH_SOURCE[0]%/*}/../..
    cd "$BATS_TEST_TMPDIR" || return
}

make_store() {
    "$BUILD/tests/tools/make_store" "${1:-store}"
}

declarations() {
    cat <<END
event cpu-clock period=1000
task main pid=7 comm=app app=/opt/app/bin/app cgroup=/system.slice/app@1.service
task worker pid=7 tid=8 comm=app thread=worker app=/opt/app/bin/app cgroup=/system.slice/app@1.service
task db pid=9 app=/usr/bin/db cgroup=/system.slice/docker-$CONTAINER.scope
image app path=/opt/app/bin/app
symbol app parse 0x401000 0x100
symbol app _ZN2ns4scanEPKc 0x401100 0x100
image libc path=/lib/libc.so.6
symbol libc memcpy 0x402000 0x40
image db path=/usr/bin/db
symbol db query 0x401000 0x100
image kernel kind=kernel path=[kernel]
symbol kernel schedule 0x100 0x100
image nowhere kind=unknown
END
}

# 1,000 samples: 600 in a sealed epoch, and after a gap of 40 seconds 400 in the journal.
usual_store() {
    make_store "$@" <<END
$(declarations)
slice 2026-03-01T10:00:00Z busy=40
count main app parse+1 200
count worker app parse+2 100
count worker libc memcpy 100
slice 2026-03-01T10:00:10Z busy=40 lost=250
count main app _ZN2ns4scanEPKc 150
count db kernel schedule 50
seal
slice 2026-03-01T10:01:00Z busy=70
count main app parse+1 100
count main app 0x9000 15
count db db query 200
count db libc memcpy+4 80
count db nowhere 0 5
END
}

# A real program, whose function `hot` starts on line 2 of hot.c and `cold` on line 5.
# shellcheck disable=SC2120 # the compiler's flags are optional
compiled_store() {
    printf '%s\n' 'volatile int sink;' 'void hot(void) {' 'sink++;' '}' 'void cold(void) {' \
        'sink--;' '}' 'int main(void) { hot(); cold(); }' >hot.c
    cc -g -O0 "$@" -o hot hot.c
    make_store <<END
event cpu-clock
task hot pid=1 app=$PWD/hot
image hot elf=$PWD/hot
slice 2026-03-01T10:00:00Z
count hot hot hot 50
count hot hot hot+1 20
count hot hot cold 25
count hot hot _start 5
END
}

awkward_store() {
    make_store <<END
event cpu-clock
task t pid=1 comm='=cmd()' app='/bin/<&">'
image i path='/bin/a,b\\nc\\033[31m'
symbol i 'bad\\377\\001' 0x401000 16
symbol i '</script>") ' 0x402000 16
symbol i '@SUM(A1)' 0x403000 16
symbol i $(printf 'x%.0s' {1..17000}) 0x404000 16
slice 2026-03-01T10:00:00Z
count t i 0x1000 4
count t i 0x2000 3
count t i 0x3000 2
count t i 0x4000 1
END
}

# rows FIELDS OPTION...: those fields of a report's rows, as "a b|a b".
rows() {
    everprof report --format json "${@:2}" 2>/dev/null |
        jq -r "[.rows[] | [$1] | map(numbers += 0 | tostring) | join(\" \")] | join(\"|\")"
}

selected() {
    everprof report --format json "$@" 2>/dev/null | jq .selected
}

same() {
    [[ $1 == "$2" ]] || { printf 'got:      %s\nexpected: %s\n' "$1" "$2" && false; }
}

contains() {
    [[ $1 == *"$2"* ]] || { printf 'no "%s" in:\n%s\n' "$2" "$1" && false; }
}

# refused STATUS MESSAGE ARGUMENT...: everprof fails that way, and writes no data.
refused() {
    local status=0
    everprof "${@:3}" >refused.out 2>refused.err || status=$?
    contains "$(<refused.err)" "$2" && same "$status" "$1" && same "$(<refused.out)" ""
}
