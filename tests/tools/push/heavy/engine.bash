# What must hold on every engine. $SERVERS lists the URLs of the shards, and $MOCK is a proxy before
# the first.
# shellcheck shell=bash

SOURCE=$(dirname "${BASH_SOURCE[0]}")/../../../..

# sql QUERY [URL]
sql() {
    curl --silent --show-error --fail-with-body --data-binary "$1" "${2:-${SERVERS%% *}}"
}

# run_schema FILE URL: HTTP takes one statement at a time.
run_schema() {
    local statement
    while read -rd ';' statement; do
        sql "$statement" "$2" || return
    done < <(grep -v '^--' "$SOURCE/schema/$1")
}

drop_tables() {
    local server
    for server in $SERVERS; do
        sql 'DROP DATABASE IF EXISTS everprof' "$server"
        sql 'DROP DATABASE IF EXISTS everprof_shard' "$server"
    done
}

plain_tables() {
    drop_tables
    run_schema clickhouse.sql "${SERVERS%% *}"
}

distributed_tables() {
    local server
    drop_tables
    for server in $SERVERS; do
        run_schema clickhouse.sql "$server"
        run_schema clickhouse-distributed.sql "$server"
    done
}

# documented HEADING: the query under it.
documented() {
    awk -v heading="### $1" '$0 == heading { found = 1 }
        found && /^```/ { if (fences++) exit; next } fences' "$SOURCE/docs/clickhouse.md"
}

# report KEYS FIELDS [FLAG...]: jq's FIELDS of each row, with tabs between.
report() {
    everprof report --by "$1" --format json "${@:3}" 2>/dev/null |
        jq -r ".rows[] | [$2] | map(. // \"\") | @tsv"
}

# matches_report [FLAG...]: by every column that the two share, and by the minute.
matches_report() {
    local columns=host,event,app,cgroup,unit,container,job,image,image_id,symbol
    same "$(sql "SELECT $columns, rank, toUInt32(time), sum(samples), sum(count)
        FROM everprof.samples FINAL GROUP BY $columns, rank, time" | sort)" \
        "$(report host,app,cgroup,unit,container,job,rank,image,symbol,time \
            ".${columns//,/, .}, .rank // -1, (.time | fromdate), .samples, .count" --step 1m "$@" | sort)"
}

# Two hosts, within the last day. The second has another build of the program.
check_documented_queries() {
    local hour stores=(--store web1 --store web2) old new
    read -r DAY hour < <(date -u -d '2 hours ago' '+%F %H')
    export DAY
    EVERPROF_STORE=web1 write_store "$hour" seal
    HOST=web2 EVERPROF_STORE=web2 write_store "$hour" 'image next path=/opt/app/bin/app' \
        'symbol next parse 0x401000 0x100' "symbol next 'a;b' 0x401100 0x100" 'task idle pid=0' \
        'count main next parse 100' "count idle next 0x1100 900" seal
    push --store web1 --all
    push --store web2 --all
    push --store web2 --all --again
    matches_report "${stores[@]}"

    same "$(sql "$(documented 'Top functions of the fleet')" | cut -f1-3 | sort)" \
        "$(report image,symbol '.image, .symbol, .samples' "${stores[@]}" |
            awk -F'\t' '{ n[$1 FS $2] += $3 } END { for (k in n) print k FS n[k] }' | sort)"
    same "$(sql "$(documented 'Top functions of the fleet')" | head -1)" $'/opt/app/bin/app\tparse\t1140\t2'
    same "$(sql "$(documented 'One function by host')")" $'web1\t520\t690\t69\nweb2\t620\t790\t39.5'
    old=$(report image .image_id --store web1 --image app)
    new=$(report image .image_id --store web2 --symbol 'a;b')
    same "$(sql "$(documented 'One build against another' | sed "s/9f3c%/$old%/; s/a41e%/$new%/")")" \
        $'a;b\t0\t90\nparse\t97.2\t10\n\t2.8\t0'
    same "$(sql "$(documented 'Folded stacks')" | sort)" \
        "$(everprof export --format folded "${stores[@]}" 2>/dev/null | sort)"
}

check_failures_count_once() {
    write_store 10 seal 11 seal 12 seal
    fault 2 lose
    run -1 push --all --batch-size 1K
    fault 2 hang
    push_in_background --all --batch-size 2K
    wait_until test -e "$MOCK/hung"
    kill -KILL "$PUSH"
    no_fault
    push --app db
    push --all
    matches_report

    rm -r state
    push_in_background --all --state other --batch-size 2K
    push --all
    wait "$PUSH"
    matches_report
    same "$(sql "SELECT count() FROM everprof.epochs FINAL WHERE selection = '--all'")" 3
}

check_late_names_replace() {
    stripped_store
    fault 0 lose
    run -1 push --all
    matches_report
    no_fault
    push --all --debug-dir symbols
    matches_report --debug-dir symbols
    same "$(sql "SELECT sum(samples) FROM everprof.samples FINAL WHERE symbol = 'hot'")" 70
}

check_gaps() {
    write_store 10 seal
    push --all
    write_store 11 'thin' 12 seal
    push --all
    rm -r state
    run -0 push --all
    # shellcheck disable=SC2154 # set by run
    [[ $output != *gap* ]]
    same "$(sql "$(documented Gaps)" | cut -f1-4)" $'web1\t2026-03-01 11:00:40\t2026-03-01 11:01:10\tfolded'
    same "$(sql 'SELECT sum(samples) FROM everprof.samples FINAL')" 2000
}

check_names_stay_text() {
    awkward_stack_store
    write_store "task q pid=2 app=\"/it's/é\\\\\\\\\"" "symbol app \"'); DROP TABLE samples; --\" 0x402000 9" \
        'slice 1970-01-01T00:00:10Z' 'count q app 0x2000 1' seal
    push --all
    same "$(sql 'SELECT event, app, image, symbol FROM everprof.samples FINAL FORMAT JSONCompact' | jq '.data | sort')" \
        "$(everprof report --by app,image,symbol --format json |
            jq '.rows | map([.event, .app, .image, .symbol]) | sort')"
}

check_missing_tables() {
    write_store 10 seal
    drop_tables
    run -1 push --all
    [[ $output == *"no tables yet"* ]]
    plain_tables
    sql 'ALTER TABLE everprof.samples DROP COLUMN job'
    run -1 push --all
    [[ $output == *"tables are not this version's"* ]]
}
