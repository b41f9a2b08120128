# For the tests of push: stores, and mock_server.py. Load ../support/common and ../tools/reading first.
# shellcheck shell=bash

MOCK_SERVER=$(dirname "${BASH_SOURCE[0]}")/mock_server.py
export no_proxy='*'

# start_mock FOLDER [FLAG...]: its URL is then in FOLDER/url.
start_mock() {
    mkdir -p "$1"
    "$MOCK_SERVER" "$@" >"$1/log" 2>&1 3>&- &
    echo $! >"$1.pid"
    disown
    wait_until test -s "$1/url"
}

# Ends the processes that have a .pid file in the folder.
end_processes() {
    local file
    for file in "$1"/*.pid; do
        [[ -e $file ]] || continue
        kill -KILL "$(<"$file")"
        wait_until has_ended "$(<"$file")"
        rm "$file"
    done
}

# Makes certificate.pem for 127.0.0.1, and both.pem, which has its key too.
make_certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem 2>/dev/null
    cat certificate.pem key.pem >both.pem
}

# Call from setup(), with $MOCK running.
setup_push() {
    export TZ=UTC EVERPROF_STORE=$BATS_TEST_TMPDIR/store XDG_STATE_HOME=$BATS_TEST_TMPDIR/state
    cd "$BATS_TEST_TMPDIR" || return
    rm -f "$MOCK"/{*.json,requests,login,fault,hung,deduplicate,batches}
    URL=$(<"$MOCK/url")
}

push() {
    everprof push --clickhouse "$URL" "$@"
}

# Sets PUSH to its pid.
push_in_background() {
    "$BUILD/everprof" push --clickhouse "$URL" "$@" 2>>background.log 3>&- &
    # shellcheck disable=SC2034 # for the caller
    PUSH=$!
}

fault() {
    echo "$*" >"$MOCK/fault"
}

no_fault() {
    rm "$MOCK/fault"
}

# epoch_script HOUR: 1,000 samples in two minutes of 2026-03-01, or of $DAY. Unsealed.
epoch_script() {
    local hour=${DAY:-2026-03-01}T$1
    cat <<END
slice $hour:00:40Z stacks=1
count main app parse+1 200 from=app:main+4
count worker app parse+1 100 from=app:main+4
count worker libc memcpy 150 from=app:main+4,app:parse+20
count rank libc memcpy 20 from=app:main+4,app:parse+20
slice $hour:00:50Z stacks=1
count main app parse+1 50 from=app:main+4
count main app parse+2 70 from=app:main+4,app:_ZN2ns4scanEPKc+3
count db libc memcpy 120 from=db:main+1,db:query+1
count db kernel schedule 80 from=db:main+1,db:0x9000
slice $hour:01:00Z
count main app parse+1 100
count main app 0x9000 15
count db db query 90
count db nowhere 0 5
END
}

push_declarations() {
    declarations | sed 's/^event .*/event cycles period=1000/'
    cat <<END
host ${HOST:-web1}
task rank pid=11 app=/opt/app/bin/app job=42 rank=3
symbol app main 0x401200 0x100
symbol db main 0x401200 0x100
END
}

# write_store STEP...: one run of the daemon. A step is an hour for epoch_script, or a line.
write_store() {
    local step
    {
        push_declarations
        for step; do
            if [[ $step == [0-9][0-9] ]]; then epoch_script "$step"; else echo "$step"; fi
        done
    } | make_store "$EVERPROF_STORE"
}

# A program that was stripped, with 100 samples, and its debug file in symbols/.
stripped_store() {
    printf '%s\n' 'volatile int sink;' 'static void hot(void) { sink++; }' \
        'static void cold(void) { sink--; }' 'int main(void) { hot(); cold(); }' >whole.c
    cc -g -O0 -Wl,--build-id=0x1234abcd -o whole whole.c
    strip -o stripped whole
    mkdir -p symbols/.build-id/12
    objcopy --only-keep-debug whole symbols/.build-id/12/34abcd.debug
    local hot cold main
    read -r cold hot main <<<"$(nm whole | awk '$3 ~ /^(hot|cold|main)$/ { printf "0x%s ", $1 }')"
    make_store <<END
event cycles
task t pid=1 app=$PWD/stripped
image i elf=$PWD/stripped
slice 2026-03-01T10:00:00Z stacks=1
count t i $((hot + 1)) 40 from=i:$((main + 5))
count t i $((hot + 2)) 30 from=i:$((main + 5))
count t i $((cold + 1)) 30 from=i:$((main + 9))
seal
END
}

same() {
    diff <(echo "$1") <(echo "$2")
}
