#!/usr/bin/env bats
# push and two of Debian's servers, as two shards on loopback. `make test-clickhouse` runs this.

load ../../../support/common
load ../../reading
load ../../stacks
load ../push
load engine

free_ports() {
    python3 -c 'import socket
print(*(s.getsockname()[1] for s in [socket.create_server(("127.0.0.1", 0)) for _ in range(6)]))'
}

# configure NAME HTTP HTTPS TCP SHARD...
configure() {
    mkdir "$1"
    cat >"$1/config.xml" <<END
<yandex>
<logger><level>warning</level><console>1</console></logger>
<listen_host>127.0.0.1</listen_host>
<http_port>$2</http_port><https_port>$3</https_port><tcp_port>$4</tcp_port>
<openSSL><server><certificateFile>$PWD/certificate.pem</certificateFile>
<privateKeyFile>$PWD/key.pem</privateKeyFile><verificationMode>none</verificationMode></server></openSSL>
<path>$PWD/$1/</path><tmp_path>$PWD/$1/tmp/</tmp_path><mark_cache_size>100000000</mark_cache_size>
<remote_servers><everprof>
$(printf '<shard><replica><host>127.0.0.1</host><port>%s</port></replica></shard>' "${@:5}")
</everprof></remote_servers>
<users_config>config.xml</users_config>
<profiles><default/><reading><readonly>1</readonly></reading></profiles><quotas><default/></quotas>
<users>$(user default '' default)$(user pusher s3cret default)$(user reader s3cret reading)</users>
</yandex>
END
}

# user NAME PASSWORD PROFILE
user() {
    echo "<$1><password>$2</password><profile>$3</profile><quota>default</quota>"
    echo "<networks><ip>127.0.0.1</ip></networks></$1>"
}

start_server() {
    env -C "$BATS_FILE_TMPDIR/$1" "$CLICKHOUSE_SERVER" --config-file=config.xml \
        >>"$BATS_FILE_TMPDIR/$1.log" 2>&1 3>&- &
    echo $! >"$BATS_FILE_TMPDIR/$1.pid"
    disown
}

await_servers() {
    local server
    for server in $SERVERS; do
        wait_until sql 'SELECT 1' "$server" &>/dev/null || ! cat "$BATS_FILE_TMPDIR"/*.log
    done
}

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    local ports
    read -ra ports < <(free_ports)
    make_certificate
    configure first "${ports[@]:0:3}" "${ports[2]}" "${ports[5]}"
    configure second "${ports[@]:3:3}" "${ports[2]}" "${ports[5]}"
    export SERVERS="http://127.0.0.1:${ports[0]} http://127.0.0.1:${ports[3]}" MOCK=$PWD/mock
    export SECURE=https://127.0.0.1:${ports[1]} NATIVE=http://127.0.0.1:${ports[2]}
    start_server first
    start_server second
    await_servers
    start_mock "$MOCK" --upstream "${SERVERS%% *}"
    echo "# ClickHouse $(sql 'SELECT version()')" >&3
}

teardown_file() {
    end_processes "$BATS_FILE_TMPDIR"
}

setup() {
    setup_push
}

teardown() {
    stop_daemon
}

@test "the documented queries give what report does, on plain tables" {
    plain_tables
    check_documented_queries
}

@test "the documented queries give what report does, on Distributed tables" {
    distributed_tables
    check_documented_queries
}

@test "a lost reply, a kill, another selection, a lost state and two pushes at once count once" {
    distributed_tables
    check_failures_count_once
}

@test "debug symbols that arrive between two tries rename the rows" {
    distributed_tables
    check_late_names_replace
}

@test "an epoch that was folded first is in the table of gaps, once" {
    distributed_tables
    check_gaps
}

@test "names stay text" {
    plain_tables
    check_names_stay_text
}

@test "tables that are missing or different are named as the cause" {
    check_missing_tables
}

@test "the documented queries run when either shard is empty" {
    local server heading
    for server in $SERVERS; do
        distributed_tables
        sql "INSERT INTO everprof_shard.gaps (host) VALUES ('web1')" "$server"
        sql "INSERT INTO everprof_shard.samples (time, event, image_id, samples, count)
            VALUES (now(), 'cycles', '9f3c', 1, 1)" "$server"
        for heading in 'Top functions of the fleet' 'One function by host' 'One build against another' \
            'Folded stacks' Gaps; do
            run -0 sql "$(documented "$heading")"
            ((${#lines[@]} == 1))
        done
    done
}

@test "clickhouse-client takes the two files as they are" {
    drop_tables
    local file
    for file in clickhouse.sql clickhouse-distributed.sql; do
        clickhouse-client --host 127.0.0.1 --port "${NATIVE##*:}" --multiquery <"$SOURCE/schema/$file"
    done
    same "$(sql "SELECT count() FROM system.tables WHERE engine = 'Distributed'")" 4
}

@test "a real recording arrives whole, before and after reset" {
    distributed_tables
    local spin=$BUILD/tests/daemon/programs/spin round
    start_daemon --event=cpu-clock --rate=499 --app="$spin"
    for round in before after; do
        "$spin" 200
        everprof stop
        push --app "$spin"
        cp -a store "$round"
        everprof reset
        everprof start
    done
    (($(sql 'SELECT sum(samples) FROM everprof.samples FINAL') > 50))
    matches_report --store before --store after --app "$spin"
    same "$(sql "$(documented 'Folded stacks' | sed s/cycles/cpu-clock/)" | sort)" \
        "$(everprof export --format folded --store before --store after --app "$spin" 2>/dev/null | sort)"
    same "$(sql 'SELECT count() FROM everprof.gaps')" 0
}

@test "HTTPS and a password work, and a wrong password, port or profile is named" {
    plain_tables
    write_store 10 seal
    umask 077
    echo pusher:s3cret >right
    echo pusher:s3cret2 >wrong
    echo reader:s3cret >reader
    URL=$NATIVE run -1 push --all
    [[ $output == *"HTTP interface"* ]]
    local secure=(push --clickhouse "$SECURE" --all --ca-file "$BATS_FILE_TMPDIR/certificate.pem")
    run -1 everprof "${secure[@]}" --credentials wrong
    [[ $output == *"user or password is wrong"* && $output != *s3cret* ]]
    run -1 everprof "${secure[@]}" --credentials reader
    [[ $output == *"must be allowed to insert"* ]]
    everprof "${secure[@]}" --credentials right
    matches_report
}

@test "nothing is acknowledged while a shard is down, and either server puts a row on the same shard" {
    distributed_tables
    write_store 10 seal 11 seal
    local second=${SERVERS#* } server
    fault 0 hang
    push_in_background --all --batch-size 1K
    wait_until test -e "$MOCK/hung"
    kill -KILL "$PUSH" "$(<"$BATS_FILE_TMPDIR/second.pid")"
    wait_until has_ended "$(<"$BATS_FILE_TMPDIR/second.pid")"
    no_fault
    run -1 push --all
    [[ $output == *"the next push resumes here" ]]
    URL=$second run -1 push --all
    [[ $output == *"no answer from $second"* ]]

    start_server second
    await_servers
    run -0 push --all
    [[ $output == *"from 2 sealed epochs" ]]
    matches_report
    URL=$second push --all
    matches_report
    for server in $SERVERS; do
        (($(sql 'SELECT count() FROM everprof_shard.samples' "$server") > 0))
    done
}
