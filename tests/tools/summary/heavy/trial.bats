#!/usr/bin/env bats
# Half an hour in 40 seconds, with the real daemon: a quiet stretch, a cron job, a deploy with a
# regression and a lock convoy. The daemon keeps only the programs in this test's folder.
# TRIAL_KEEP names a folder for a copy of the store.

load ../../../support/common
load ../scenes

setup() {
    export PATH=$BUILD:$PATH
    cd "$BATS_TEST_TMPDIR" || return
    mkdir bin
    for program in bash tar gzip sha256sum; do
        cp "$(type -P "$program")" bin/
    done
    cp "$BUILD/tests/daemon/programs/service" bin/shop
    cp "$BUILD/tests/daemon/programs/service" bin/ledger
    head -c 6M /dev/urandom | base64 >orders.db
    cat >nightly-backup.sh <<'END'
while ((SECONDS < 4)); do
    bin/tar c orders.db | bin/gzip >backup.tar.gz
    bin/sha256sum backup.tar.gz orders.db >backup.sums
done
END
    # Real-time priority keeps whatever else the machine runs from holding the programs up.
    chrt --rr 2 true || skip "real-time priority is not allowed here"
}

teardown() {
    kill "${SHOP:-}" "${LEDGER:-}" 2>/dev/null || true
    stop_daemon
}

start_shop() {
    chrt --rr 2 bin/shop 3>&- &
    SHOP=$!
}

# finding JQ-CONDITION: the number of the one finding that meets it.
finding() {
    jq -e "[.findings | to_entries[] | select(.value | $1) | .key] | select(length == 1)[0]" summary.json
}

@test "summary alone leads to the job, the deploy and the convoy, and says nothing of the rest" {
    start_shop
    chrt --rr 2 bin/ledger ledger slow 3>&- &
    LEDGER=$!
    start_daemon --event=cpu-clock --rate=997 --waits=49 --slice=500ms --app="$PWD/bin"
    sleep 12
    local quiet_until
    quiet_until=$(date -u -d '1 second ago' +%FT%TZ)
    chrt --rr 1 bash -c 'exec -a cron bash -c "bin/bash nightly-backup.sh; :"'
    sleep 4
    install "$BUILD/tests/daemon/programs/service-slower" bin/shop.new
    mv bin/shop.new bin/shop
    kill "$SHOP"
    start_shop
    sleep 7
    touch slow
    sleep 6
    rm slow
    sleep 5
    stop_daemon

    [ -z "${TRIAL_KEEP:-}" ] || cp -r "$EVERPROF_STORE" "$TRIAL_KEEP"
    summarize
    local job deploy convoy
    job=$(finding '.kind == "spike" and .command == "gzip" and .parent == "bash nightly-backup.sh"')
    deploy=$(finding '.kind == "rise" and .command == "shop" and .function == "check_coupons"')
    convoy=$(finding '.kind == "wait-rise" and .command == "ledger" and .function == "post_entry"')
    [[ $(jq ".findings[$job].text" summary.json) == *"from cron"* ]]
    [[ $(jq ".findings[$deploy].text" summary.json) == *"new build of $PWD/bin/shop"* ]]
    [ "$(jq '[.findings[] | select(.kind != "gap")] | length' summary.json)" = 3 ]
    grep -q gzip "next-$job"
    grep -m 1 '% \*' "next-$deploy" | grep -q check_coupons
    grep -m 1 '% \*' "next-$convoy" | grep -q post_entry
    [ "$(everprof summary | wc -l)" -le 40 ]

    summarize --until "$quiet_until"
    [ "$(findings .kind)" = "" ]
}
