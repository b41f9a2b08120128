#!/usr/bin/env bats
# How push is configured, how it keeps its secret, and what it says when it cannot send.

load ../../support/common
load ../reading
load push

setup_file() {
    export MOCK=$BATS_FILE_TMPDIR/mock
    start_mock "$MOCK"
    EVERPROF_STORE=$BATS_FILE_TMPDIR/store write_store 10 seal
}

teardown_file() {
    end_processes "$BATS_FILE_TMPDIR"
}

setup() {
    setup_push
    EVERPROF_STORE=$BATS_FILE_TMPDIR/store
    umask 077
}

teardown() {
    end_processes "$BATS_TEST_TMPDIR"
}

# fails STATUS PATTERN COMMAND...: and does not show the password.
fails() {
    run "-$1" "${@:3}"
    # shellcheck disable=SC2053 # a pattern
    [[ $output == *$2* && $output != *s3cret* ]]
}

@test "only the helper links libcurl" {
    [[ $(readelf -d "$BUILD/everprof-push") == *libcurl* && $(ldd "$BUILD/everprof") != *libcurl* ]]
    cp "$BUILD/everprof" .
    fails 1 "everprof-push is neither in*install it too" ./everprof push
}

@test "it must be told where to send, and what" {
    fails 2 "--clickhouse URL" everprof push --all
    fails 2 "name an image, or give --app, --unit or --all" push --event cycles
    fails 2 "--batch-size takes" push --all --batch-size 0
    fails 2 "--timeout: 'soon' is not a duration" push --all --timeout soon
    fails 1 "nowhere" push --all --store nowhere
    fails 1 "cannot keep state*--state" push --all --state /dev/null/state
    fails 2 "such as http://localhost:8123" everprof push --all --clickhouse "${URL#*//}"
    fails 2 "such as http://localhost:8123" everprof push --all --clickhouse "file://$PWD"
    [ ! -e "$MOCK/requests" ]
}

@test "a secret on the command line is refused, and not repeated" {
    local url
    for url in "${URL/\/\////me:s3cret@}" "${URL/\/\////me:s3cret/@}" "$URL/?password=s3cret"; do
        fails 2 "--credentials" everprof push --all --clickhouse "$url"
    done
    fails 2 "--clickhouse" everprof push "${URL/\/\////me:s3cret@}"
    fails 2 "--credentials" push --all --password=s3cret
    fails 2 "name of a file" push --all --credentials me:s3cret
    [ ! -e "$MOCK/requests" ]
}

@test "credentials come from a file, however it was saved, and show in no error or URL" {
    echo 'me:s3cret:é x' >"$MOCK/login"
    printf '\xef\xbb\xbfme:s3cret:é x \r\n\r\n' >login
    run -0 push --all --credentials login
    [[ $output != *warning* && $(<"$MOCK/requests") != *s3cret* ]]
    chmod a+r login
    fails 0 "every user may read login" push --all --credentials login
    echo me:s3cret >wrong
    fails 1 "user or password is wrong*--credentials" push --all --credentials wrong
    echo s3cret >bare
    fails 1 "one line, USER:PASSWORD" push --all --credentials bare
    fails 1 "cannot read the credentials in absent" push --all --credentials absent
    fails 1 "wrong:1: there is no such key" push --all --config wrong
}

@test "a running push has the password neither in its arguments nor in its environment" {
    echo me:s3cret | tee "$MOCK/login" >login
    fault 0 hang
    push_in_background --all --credentials login
    wait_until test -e "$MOCK/hung"
    grep -q everprof-push "/proc/$PUSH/cmdline"
    run -1 grep -q s3cret "/proc/$PUSH/cmdline" "/proc/$PUSH/environ"
    no_fault
    wait "$PUSH"
}

@test "the file gives what the flags do not" {
    printf '\xef\xbb\xbfclickhouse = %s \r\nimage = db\r\nimage = "[kernel]" # too\r\n' "$URL" >push.conf
    fails 0 "sent 170 samples" everprof push --config push.conf
    fails 0 "sent 290 samples" everprof push --config push.conf libc.so.6
    echo "clickhouse = $URL" >>push.conf
    fails 1 "push.conf:4: clickhouse is set twice" everprof push --config push.conf
}

@test "the shipped file sends nothing until it is edited, and its defaults are valid" {
    local shipped=$BATS_TEST_DIRNAME/../../../init/everprof-push.conf
    fails 2 "say where to send in $shipped" everprof push --config "$shipped"
    fails 2 "say what to send in $shipped" push --config "$shipped"
    sed -E 's/^#([a-z])/\1/' "$shipped" >push.conf
    fails 0 "sent 1000 samples" push --config push.conf --store "$EVERPROF_STORE" --all
}

@test "each wrong answer has its cause and remedy, and nothing is taken for sent" {
    local answer expected
    while IFS='|' read -r answer expected; do
        fault "$answer"
        fails 1 "$expected" push --all
    done <<'END'
always answer 404 Code: 81. DB::Exception: Database everprof does not exist.|no tables yet*clickhouse.sql
always answer 200 <html>s3cret|does not answer as ClickHouse does*8123
always answer 200|does not answer as ClickHouse does
always answer 401 s3cret|status 401*--credentials
always answer 307|redirects are not followed
0 answer 200 Down for maintenance|does not answer as ClickHouse does
0 answer 200 Code: 252. DB::Exception: Too many parts|Too many parts (code 252)*resumes
0 answer 413|lower --batch-size
END
    no_fault
    [[ $(<"$MOCK/requests") != *elsewhere* ]]
    fails 0 "sent 1000 samples" push --all
}

@test "a server that hangs is given up" {
    fault always hang
    fails 1 "did not answer within 100ms*--timeout" push --all --timeout 100ms
}

@test "TLS is verified, by authority and by name" {
    make_certificate
    start_mock secure --tls both.pem
    local secure named
    secure=$(<secure/url)
    named=${secure/127.0.0.1/localhost}
    fails 1 "cannot trust*--ca-file" everprof push --clickhouse "$secure" --all
    fails 1 "cannot trust*subject name" everprof push --clickhouse "$named" --all --ca-file certificate.pem
    fails 1 "--ca-file takes a readable PEM file" everprof push --clickhouse "$secure" --all --ca-file absent
    [ ! -e secure/requests ]
    fails 0 "sent 1000 samples" everprof push --clickhouse "$secure" --all --ca-file certificate.pem
}

@test "make install brings the helper, the units and the tables, and keeps an edited configuration" {
    local install=(make -s -C "$BATS_TEST_DIRNAME/../../.." BUILD="$BUILD" DESTDIR="$PWD/root" PREFIX=/opt/ep install)
    install -D /dev/null root/etc/everprof/push.conf
    "${install[@]}"
    [ ! -s root/etc/everprof/push.conf ]
    cd root/opt/ep
    ls share/everprof/clickhouse{,-distributed}.sql lib/systemd/system/everprof-push.timer
    grep '^ExecStart=/opt/ep/bin/everprof push ' lib/systemd/system/everprof-push.service
    fails 0 "sent 1000 samples" bin/everprof push --clickhouse "$URL" --all
}
