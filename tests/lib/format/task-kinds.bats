#!/usr/bin/env bats
# A part with many like processes lists kinds of tasks. The journal never does, so it is the oracle.

load ../../tools/reading

# Forty jobs of two users, in two minutes. Every fifth has a copy of libc, and only in the second.
like_jobs() {
    declarations
    echo 'function f file=/job.py line=3'
    for ((i = 0; i < 40; i++)); do
        echo "task t$i pid=$((5000 - 37 * i)) tid=$((5000 - 37 * i + i % 3)) born=$((i * i))" \
            "started=$((9 * i + 1)) comm=job thread=$( ((i % 4)) && echo job || echo "pool-$i")" \
            "app=/opt/app/bin/app uid=$((1000 + i % 2)) command=job cgroup=/jobs$((i % 2)).service"
    done
    for minute in 0 1; do
        echo "slice 2026-03-01T10:0$minute:00Z seconds=60 stacks=1"
        for ((i = 0; i < 40; i++)); do
            if ((i % 5 == 0)); then
                ((minute == 0)) || echo "count t$i libc memcpy $((i + 1)) path=/private/libc.so.6"
            else
                echo "count t$i libc memcpy $((i + 1)) $( ((i % 7)) || echo from=f:4)"
                echo "count t$i app parse+$i $((1 + minute))"
            fi
        done
    done
}

answer() {
    everprof report --format json --top 0 "$@" | jq -c .rows
}

@test "sealed, thinned and archived jobs give what their journal gives" {
    like_jobs | make_store journal
    { like_jobs && echo seal; } | make_store sealed
    { like_jobs && echo thin; } | make_store thinned
    everprof archive --store sealed -o jobs.archive
    for question in '--by process,thread' '--by user,unit,symbol' '--by function' '--pid 4963' \
        '--tid 4928 --by image' '--user 1001 --by time,image' '--by process --function f'; do
        read -ra words <<<"$question"
        expected=$(answer --store journal "${words[@]}")
        [[ $expected == *samples* ]]
        for store in sealed thinned jobs.archive; do
            same "$(answer --store "$store" "${words[@]}")" "$expected"
        done
    done
    same "$(selected --store sealed --pid 4963)" 7
}

@test "a path that only a like process used at another time is not shown" {
    { like_jobs && echo seal; } | make_store
    run everprof list --format json --until 2026-03-01T10:01:00Z
    [[ $output == */lib/libc.so.6* && $output != *private* ]]
    run everprof list --format json --since 2026-03-01T10:01:00Z
    [[ $output == */private/libc.so.6* ]]
}
