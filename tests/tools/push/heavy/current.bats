#!/usr/bin/env bats
# push and the current engine, in chdb. `make test-clickhouse` runs this.

load ../../../support/common
load ../../reading
load ../../stacks
load ../push
load engine

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    mkdir chdb
    cat >chdb/config.xml <<END
<clickhouse><tcp_port>9000</tcp_port><remote_servers><everprof><shard>
<replica><host>127.0.0.1</host><port>9000</port></replica>
</shard></everprof></remote_servers></clickhouse>
END
    NODE_PATH=$CHDB/node_modules node "$BATS_TEST_DIRNAME/chdb_server.js" "$PWD/chdb" 3>&- &
    echo $! >chdb.pid
    disown
    wait_until test -s chdb/url
    export SERVERS MOCK=$PWD/mock
    SERVERS=$(<chdb/url)
    start_mock "$MOCK" --upstream "$SERVERS"
    echo "# ClickHouse $(sql 'SELECT version()')" >&3
}

teardown_file() {
    end_processes "$BATS_FILE_TMPDIR"
}

setup() {
    setup_push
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

@test "where inserts are deduplicated, a retry adds no row and --again restores deleted ones" {
    plain_tables
    sql 'ALTER TABLE everprof.samples MODIFY SETTING non_replicated_deduplication_window = 100'
    write_store 10 seal
    fault 0 lose
    run -1 push --all
    no_fault
    push --all
    same "$(sql 'SELECT sum(samples) FROM everprof.samples')" 1000
    sql "DELETE FROM everprof.samples WHERE symbol = 'parse'"
    push --all --again
    matches_report
    sql "DELETE FROM everprof.samples WHERE symbol = 'parse'"
    rm -r state
    push --all
    matches_report
}

@test "names stay text" {
    plain_tables
    check_names_stay_text
}

@test "tables that are missing or different are named as the cause" {
    check_missing_tables
}
