#!/usr/bin/env bats
# everprof cluster, on stores with known contents. test_groups.c tries its statistics on noise.

load ../reading

solver() {
    cat <<END
event cpu-clock period=1000
image app path=/opt/solver
symbol app solve 0x401000 0x100
symbol app assemble 0x401100 0x100
symbol app boundary 0x401200 0x100
image mpi path=/lib/libopen-pal.so.40
symbol mpi opal_progress 0x401000 0x100
slice 2026-03-01T10:00:00Z
END
}

# worker TASK-OPTIONS SOLVE ASSEMBLE PROGRESS [BOUNDARY]
worker() {
    echo "task t comm=solver app=/opt/solver $1"
    echo "count t app solve $2"
    echo "count t app assemble $3"
    echo "count t mpi opal_progress $4"
    [[ -z ${5:-} ]] || echo "count t app boundary $5"
}

# ranks FIRST LAST SOLVE ASSEMBLE PROGRESS [BOUNDARY]
ranks() {
    local rank
    for ((rank = $1; rank <= $2; rank++)); do
        worker "pid=$((100 + rank)) job=9 rank=$rank" "${@:3}"
    done
}

job_store() {
    {
        solver
        ranks 0 6 1000 500 2000
        ranks 7 7 3100 500 200
        ranks 8 15 1010 490 2000
        ranks 16 19 1000 500 1200 800
    } | make_store
}

# holds FILTER [FLAG...]
holds() {
    everprof cluster --format json "${@:2}" >result.json
    jq -e "$1" result.json || { cat result.json && false; }
}

GROUPS_OF_JOB='[.clusters[] | [.members[].rank]] == [[range(7), range(8; 16)], [16, 17, 18, 19], [7]]'

@test "the text says which ranks differ and in what" {
    job_store
    run -0 everprof cluster --job 9
    [[ $output == *'The 20 processes fall into 3 groups.'*'Compared with ranks 0-6, 8-15:'* ]]
    [[ $output == *"rank 7 spends 3.1 times as much in \`solve\`, and 10% as much in \`opal_progress\`."* ]]
    [[ $output == *"ranks 16-19 spend 23% of their samples in \`boundary\` (against none), and 60% as"* ]]
}

@test "both methods give the groups, and only the features that separate them, by F-ratio" {
    job_store
    for method in kmeans hierarchical; do
        holds "$GROUPS_OF_JOB" --method $method
        holds "$GROUPS_OF_JOB" --method $method --groups 3 --seed 5
        holds '.features | (map(.name) | sort) == ["boundary", "opal_progress", "solve"]
            and map(.f_ratio) == (map(.f_ratio) | sort | reverse)' --method $method
    done
    holds '.clusters[2].members[0] | .host == "web1" and .pid == 107 and .job == "9"'
    holds '(.clusters | length) == 1 and .features == []' --rank 0-6,8-15
}

@test "a straggler with the same mix is said to take more samples" {
    { solver && ranks 0 8 1000 500 2000 && ranks 9 9 2000 1000 4000; } | make_store
    run -0 everprof cluster
    [[ $output == *'rank 9 takes 2.0 times as many samples, in the same mix of functions.'* ]]
}

@test "with few samples, more in the hottest function alone is not called the same mix" {
    { solver && ranks 0 6 90 38 26 && ranks 7 7 207 43 31; } | make_store
    run -0 everprof cluster
    [[ $output == *"rank 7 spends 2.3 times as much in \`solve\`;"* ]]
    { solver && ranks 0 6 90 38 26 && ranks 7 7 207 80 65; } | make_store all
    run -0 everprof cluster --store all
    [[ $output == *'in the same mix of functions'* ]]
}

@test "one group of rows with few samples is said to prove little" {
    { solver && ranks 0 1 120 40 30 && ranks 2 2 180 40 30 && ranks 3 5 1000 500 500; } | make_store
    holds '.notes[0] | contains("about 210 samples each, only a large difference")' --rank 0-2
    holds '.notes == []' --rank 3-5
}

@test "a slope across the ranks is one group, and its range is said" {
    { solver && for r in {0..19}; do ranks "$r" "$r" $((1000 + 100 * r)) 500 500; done; } | make_store
    run -0 everprof cluster
    [[ $output == *'are one group'*"\`solve\` still ranges from 1000 samples in rank 0 to 2900 in rank 19"* ]]
}

@test "threads and processes without a rank go by their ids and names" {
    {
        solver
        for tid in 11 12 13 15; do worker "pid=11 tid=$tid thread=pool" 1000 500 50; done
        worker 'pid=11 tid=14 thread=gc' 10 5000 50
    } | make_store
    run -0 everprof cluster --by thread
    [[ $output == *'Compared with threads 11-13, 15 (pool):'*'thread 14 (gc) spends 10 times as much'* ]]
    holds '.clusters[1].members[0] | .tid == 14 and .rank == null' --by thread
    run -0 everprof cluster
    [[ $output == *'There is only one process'*'process 11 (solver)'* ]]
}

@test "hosts with other builds and periods are alike if they spend alike" {
    local host scale
    for host in a b c d; do
        scale=1
        [[ $host != b ]] || scale=10
        {
            echo "host $host"
            { solver && worker pid=1 $((1000 * scale)) $((500 * scale)) $((200 * scale)); } |
                sed "s/ app / $host /; s/period=1000/period=$((1000 / scale))/"
            [[ $host != d ]] || echo "count t d boundary 4000"
        } | make_store $host
    done
    holds '[.clusters[] | [.members[].host]] == [["a", "b", "c"], ["d"]] and .events[0].period == 1000
        and (.features + .other_features | length) == 4 and .clusters[0].members[0].pid == null' \
        --by host --store a --store b --store c --store d
}

@test "each event has its own features" {
    {
        echo 'event cache-misses period=7'
        solver
        for r in {0..5}; do
            ranks "$r" "$r" 1000 500 500 | sed 's/^count.*/& event=cpu-clock/'
            echo "count t app solve $((r == 2 ? 900 : 100)) event=cache-misses"
        done
    } | make_store
    holds '.clusters[1].members[0].rank == 2 and (.features | map(.name)) == ["solve (cache-misses)"]'
    holds '.clusters[1].finding | contains("9.0 times as many samples of cache-misses")'
}

@test "a process whose rank was learnt late is one row" {
    { solver && worker pid=100 500 250 250 && ranks 0 0 500 250 250 && ranks 1 3 1000 500 500; } | make_store
    holds '[.clusters[] | [.members[] | [.rank, .samples]]] == [[range(4) | [., 2000]]]'
}

@test "ranks of two jobs go by their processes" {
    { solver && ranks 0 2 1000 500 500 && worker 'pid=7 job=8 rank=1' 9000 50 50; } | make_store
    holds '.clusters[1].name == "process 7 (solver, rank 1)"'
}

@test "rows with too few samples are set aside and named" {
    { solver && ranks 0 3 1000 500 500 && worker pid=50 1 1 1; } | make_store
    run -0 everprof cluster
    [[ $output == *'are one group'*'Set aside, with fewer than 20 samples: process 50 (solver).'* ]]
    holds '.set_aside[0].pid == 50 and .set_aside[0].samples == 3'
    holds '(.clusters | length) == 2 and .set_aside == []' --min-samples 1
    holds '.clusters == [] and (.notes[0] | contains("lower --min-samples"))' --min-samples 9999
}

@test "thinned samples keep their processes; folded ones have none, and that is said" {
    { solver && ranks 0 1 1000 500 500 && echo 'thin'; } | make_store
    holds '[.clusters[].members[].samples] == [2000, 2000]'
    rm -r store
    tar -xf "$ROOT/tests/lib/retention/folded-1.tar.gz" --no-same-owner hourly
    mv hourly store
    holds '.clusters == [] and .ownerless == 1000 and (.notes[0] | contains("--by host"))'
    holds '.clusters[0].members[0].samples == 1000' --by host
}

@test "no rows, one row and no variance give every format, with finite numbers" {
    { solver && ranks 0 4 1000 500 500 && ranks 5 5 9000 500 500; } | make_store
    for flags in '--rank 99 --allow-empty' '--rank 0' '--rank 0-4' '--rank 0-4 --groups 3' '--groups 6' ''; do
        for choice in text:kmeans csv:kmeans html:kmeans json:kmeans json:hierarchical; do
            # shellcheck disable=SC2086 # several flags
            everprof cluster $flags --format "${choice%:*}" --method "${choice#*:}" >>all
        done
    done
    run -1 grep -E '[:[,% ]-?(nan|inf)\b|[:[,]-?(NaN|Infinity)\b[],}]' all
    holds '.features[0] | .name == "solve" and .f_ratio == 1e9'
    holds '.components == []' --rank 0-4
}

@test "CSV holds the matrix, whose samples add up to the selection" {
    job_store
    everprof cluster --format csv --raw >raw.csv
    [ "$(head -1 raw.csv)" = 'host,pid,tid,comm,job,rank,group,solve,opal_progress,boundary,assemble' ]
    grep -x 'web1,107,,solver,9,7,3,3100,200,0,500' raw.csv
    holds ".selected == $(awk -F, '{ n += $8 + $9 + $10 + $11 } END { print n }' raw.csv)"
}

@test "names stay text in CSV" {
    { solver && echo "symbol app '=f(a,\"b\")' 0x402000 9" && worker pid=1 9 9 9 && echo 'count t app 0x2000 99'; } | make_store
    run -0 everprof cluster --format csv
    [[ ${lines[0]} == *",group,\"'=f(a,\"\"b\"\")\","* ]]
}

@test "past the cap on features, the rest are summed and a straggler's own is kept" {
    {
        solver
        awk 'BEGIN {
            for (f = 0; f < 300; f++) print "symbol app f" f, 4210688 + 16 * f, 16
            for (p = 0; p < 10; p++) {
                print "task t pid=" p + 1
                for (f = 0; f < 300; f++) print "count t app", 16384 + 16 * f, 100
            }
            print "count t app boundary 9000"
        }'
    } | make_store
    holds '.features[0].name == "boundary" and (.other_features | length) == 256
        and (.other_features[] | select(.name == "[other functions]") | .means[0]) == 4500'
}

@test "more rows than the cap are refused, and more groups than the cap are said" {
    { solver && awk 'BEGIN { for (p = 1; p <= 50001; p++) print "task t pid=" p "\ncount t app 4096 20" }'; } | make_store
    run -1 everprof cluster -o out
    [[ $output == *'50001 rows, and at most 50000'* && ! -e out ]]
    { solver && awk 'BEGIN { for (p = 1; p <= 70; p++)
        print "symbol app f" p, 4210688 + 16 * p, 16 "\ntask t pid=" p "\ncount t app f" p, 500 }'; } | make_store many
    holds '(.clusters | length) == 64 and (.notes[0] | contains("stops at 64"))' --store many
}

@test "more events than the cap are refused" {
    { solver && for e in {1..65}; do
        printf '%s\n' "event e$e" 'slice 2026-03-01T10:00:00Z' 'task t pid=1' "count t app solve 9 event=e$e"
    done; } | make_store
    run -1 everprof cluster
    [[ $output == *'at most 64 can be clustered; choose some with --event'* ]]
}

@test "wrong flags are usage errors that say what would do" {
    job_store
    run -2 everprof cluster --by cpu
    [[ $output == *process*thread*host* ]]
    run -2 everprof cluster --groups 21
    [[ $output == *'20 processes cannot make 21 groups'* ]]
    run -2 everprof cluster --groups 0
    [[ $output == *'from 1 to 64'* ]]
    run -2 everprof cluster --seed x
    run -2 everprof cluster --method dbscan
    run -2 everprof cluster --raw
}
