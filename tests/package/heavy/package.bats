#!/usr/bin/env bats
# What `make deb` built, on a Debian that has only its declared dependencies, under real systemd.
# The tests are one machine's life, in order. `make test-package` runs them.

load ../../support/common
load container

setup_file() {
    export PACKAGE ROOT=$BATS_FILE_TMPDIR/root
    PACKAGE=$(echo "$BUILD"/deb/everprof_*.deb)
    local needs
    needs=$(dpkg-deb --field "$PACKAGE" Depends | sed -E 's/ *[(|][^,]*//g; s/,//g')
    make_root "$needs"
    mkdir -m 755 "$ROOT"
    tar -xf "$TEMPLATE" -C "$ROOT"
    cp "$PACKAGE" "$ROOT/opt/everprof.deb"
    cp "$BUILD"/tests/daemon/programs/{spin,steps} "$ROOT/opt"
    boot "$ROOT"
}

teardown_file() {
    power_off
}

teardown() {
    [[ -z ${MOCK_PID:-} ]] || kill "$MOCK_PID"
    [[ -n ${BATS_TEST_COMPLETED:-} ]] || inside journalctl --quiet --no-pager -n 30 -u 'everprof*'
}

unit() {
    inside systemctl show --value --property "$1" everprof
}

status_holds() {
    inside everprof status --format json | jq -e "$1"
}

spin_samples() {
    inside everprof report --image /opt/spin --format json | jq -e '.selected | select(. > 0)'
}

upgrade_to() {
    local tree=$BATS_TEST_TMPDIR/$1
    dpkg-deb --raw-extract "$PACKAGE" "$tree"
    sed -i "s/^Version: .*/Version: $1/" "$tree/DEBIAN/control"
    dpkg-deb -Znone --build "$tree" "$ROOT/opt/newer.deb"
    inside dpkg --install /opt/newer.deb
}

@test "lintian finds no error and no warning, and the version is the programs'" {
    lintian --allow-root --fail-on error,warning "$PACKAGE" "$BUILD"/deb/libeverprof{1,-dev}_*.deb
    dpkg-deb --extract "$PACKAGE" "$BATS_TEST_TMPDIR"
    [[ $("$BATS_TEST_TMPDIR/usr/bin/everprof" --version) == *" $(dpkg-deb --field "$PACKAGE" Version)" ]]
}

@test "the packages name the sources of what they link statically" {
    [[ $(dpkg-deb --field "$PACKAGE" Built-Using) == "binutils (= "*"), gsl (= "*"), libiberty (= "*")" ]]
    [[ $(dpkg-deb --field "$BUILD"/deb/libeverprof1_*.deb Built-Using) == "libiberty (= "*")" ]]
}

@test "installing brings the user, the manuals and the schemas, and starts nothing" {
    inside dpkg --install /opt/everprof.deb
    [ "$(inside id -gn everprof)" = everprof ]
    [[ $(unit ActiveState) == inactive && $(unit UnitFileState) == disabled ]]
    [ "$(inside systemctl is-enabled everprof-push.timer)" = disabled ]
    [ "$(inside systemctl is-active everprof-push.timer)" = inactive ]
    inside everprofd --check
    cd "$ROOT/usr/share"
    ls man/{man1/everprof.1,man5/everprof.conf.5,man8/everprofd.8}.gz \
        everprof/{everprof.xsd,org.everprof.control.varlink} bash-completion/completions/everprof{,d}
}

@test "a CPU's own event name is encoded, and doctor misses no library" {
    local table=skx name=MEM_LOAD_RETIRED:L3_MISS
    [ "$(uname -m)" = x86_64 ] || table=arm_ac57 name=L1D_CACHE_REFILL
    inside LIBPFM_FORCE_PMU=$table everprofd --check --event="$name"
    run ! inside LIBPFM_FORCE_PMU=$table everprofd --check --event="X$name"
    [[ $output == *"unknown event"* ]]
    run inside everprof doctor
    [[ $output == *pmu* && $output != *"cannot be loaded"* ]]
}

@test "systemd accepts the unit, and rates its exposure at 2.5 or better" {
    run -0 inside systemd-analyze verify --man=no everprof.service
    [ -z "$output" ]
    run -0 inside systemd-analyze security --threshold=25 everprof.service
    grep -o 'exposure level.*[0-9]' <<<"$output" | sed 's/^/# /' >&3
}

@test "systemd accepts push's units, and rates the service's exposure at 1.5 or better" {
    run -0 inside systemd-analyze verify --man=no everprof-push.service everprof-push.timer
    [ -z "$output" ]
    run -0 inside systemd-analyze security --threshold=15 everprof-push.service
    grep -o 'exposure level.*[0-9]' <<<"$output" | sed 's/^/# /' >&3
}

@test "once enabled it samples, and one binary's XML is valid by the installed schema" {
    printf '%s\n' 'event = cpu-clock' 'rate = 499' >>"$ROOT/etc/everprof/everprof.conf"
    inside systemctl enable --now everprof
    inside /opt/spin 400
    inside everprof dump
    inside everprof xml /opt/spin --detail line -o /opt/spin.xml
    xmllint --noout --schema "$ROOT/usr/share/everprof/everprof.xsd" "$ROOT/opt/spin.xml"
    local expected='count(//image) = 1 and //sym[@name = "hot"]/@n > 100 and //l'
    [ "$(xmllint --xpath "$expected" "$ROOT/opt/spin.xml")" = true ]
}

@test "the unit lets the in-kernel helper load" {
    run -0 inside everprof status --format json
    local reason
    reason=$(jq -r '.helper.reason // ""' <<<"$output")
    [[ $reason != *Linux* && $reason != *BTF* ]] || skip "this host cannot run it: $reason"
    jq -e .helper.active <<<"$output"
}

@test "stop and start bound what is sampled, and the XML of two named binaries holds those alone" {
    inside everprof stop
    status_holds '.state != "sampling"'
    inside /opt/steps first 300
    inside everprof start
    inside /opt/steps second 300
    inside everprof dump
    inside everprof stop
    inside everprof xml /opt/spin /opt/steps -o /opt/two.xml
    xmllint --noout --schema "$ROOT/usr/share/everprof/everprof.xsd" "$ROOT/opt/two.xml"
    local expected='count(//image) = 2 and //sym[@name = "hot"] and //sym[@name = "second"]/@n > 75
        and not(//sym[@name = "first"])'
    [ "$(xmllint --xpath "$expected" "$ROOT/opt/two.xml")" = true ]
    inside everprof start
}

@test "push's timer sends a sealed epoch, with credentials that only root can read" {
    local mock=$BATS_TEST_TMPDIR hurry=$ROOT/etc/systemd/system/everprof-push.timer.d
    echo me:s3cret >"$mock/login"
    nsenter --net --target "$INIT" "$BATS_TEST_DIRNAME/../../tools/push/mock_server.py" "$mock" 3>&- &
    MOCK_PID=$!
    wait_until test -s "$mock/url"
    printf '%s\n' "clickhouse = $(<"$mock/url")" 'image = /opt/spin' >>"$ROOT/etc/everprof/push.conf"
    inside everprof rotate
    run -1 inside systemctl start everprof-push
    [[ -s $mock/requests && ! -e $mock/samples.json ]]

    install -m 600 "$mock/login" "$ROOT/etc/everprof/push.credentials"
    mkdir "$hurry"
    printf '%s\n' '[Timer]' RandomizedDelaySec=0 AccuracySec=1ms >"$hurry/now.conf"
    inside systemctl daemon-reload
    inside systemctl enable --now everprof-push.timer
    wait_until test -s "$mock/epochs.json"
    inside systemctl start everprof-push
    [ "$(jq -s 'map(.samples) | add' "$mock/samples.json")" = "$(spin_samples)" ]
    rm -r "$ROOT/etc/everprof/push.credentials" "$hurry"
}

@test "reload takes up a change, and a mistake fails it and changes nothing" {
    local pid settings=$ROOT/etc/everprof/everprof.conf
    pid=$(unit MainPID)
    sed -i 's/^rate = .*/rate = 997/' "$settings"
    inside systemctl reload everprof
    echo 'rat = 5' >>"$settings"
    run -1 inside systemctl reload everprof
    sed -i '$d' "$settings"
    status_holds ".state == \"sampling\" and .pid == $pid and .events[0].rate == 997"
}

@test "restart keeps the samples that were not yet dumped" {
    local before
    before=$(spin_samples)
    inside /opt/spin 200
    inside systemctl restart everprof
    (($(spin_samples) > before + 50))
}

@test "an upgrade restarts the service, and keeps the data and the settings" {
    local pid samples
    pid=$(unit MainPID) samples=$(spin_samples)
    upgrade_to 900
    status_holds ".state == \"sampling\" and .pid != $pid and .events[0].name == \"cpu-clock\""
    [[ $(spin_samples) == "$samples" && $(unit UnitFileState) == enabled ]]
}

@test "an upgrade does not start a service that was shut down" {
    inside everprof shutdown
    upgrade_to 901
    [ "$(unit ActiveState)" = inactive ]
    inside systemctl start everprof
}

@test "removal stops the service, and a new installation finds the data and the settings" {
    local samples
    samples=$(spin_samples)
    inside everprof check
    inside dpkg --remove everprof
    [[ $(unit ActiveState) == inactive && ! -e $ROOT/usr/sbin/everprofd ]]
    [ "$(inside systemctl is-active everprof-push.timer)" = inactive ]
    inside dpkg --install /opt/everprof.deb
    [[ $(spin_samples) == "$samples" && $(unit UnitFileState) == enabled ]]
    grep -x 'event = cpu-clock' "$ROOT/etc/everprof/everprof.conf"
    inside systemctl start everprof
}

@test "purging leaves nothing but the user" {
    inside dpkg --purge everprof
    [ "$(unit ActiveState)" = inactive ]
    inside find /etc /usr /var /run -name '*everprof*' | diff /dev/null -
    inside id everprof
}
