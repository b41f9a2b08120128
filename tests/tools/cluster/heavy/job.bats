#!/usr/bin/env bats
# A real Open MPI job of 20 ranks on this machine, recorded and clustered.

load ../../../support/common

# record_job STORE [ARGUMENT]: over shared memory and loopback alone.
record_job() {
    everprof record --store "$1" --stacks none --event cpu-clock -- \
        mpirun --allow-run-as-root --oversubscribe --bind-to none --host localhost \
        --mca plm isolated --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo \
        -n 20 ./imbalance "${@:2}"
}

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    mpicc -O1 -g -o imbalance "$BATS_TEST_DIRNAME/imbalance.c"
    record_job uneven
    record_job even even
}

setup() {
    cd "$BATS_FILE_TMPDIR" || return
}

job_in() {
    everprof report --store "$1" --rank 0 --by job --format json | jq -er '.rows[0].job'
}

# holds STORE FILTER [FLAG...]
holds() {
    everprof cluster --store "$1" --job "$(job_in "$1")" "${@:3}"
    everprof cluster --store "$1" --job "$(job_in "$1")" --format json "${@:3}" | jq -e "$2"
}

PLANTED='[.clusters[] | [.members[].rank]] == [[range(7), range(8; 16)], [16, 17, 18, 19], [7]]'

@test "both methods find the planted groups, and the functions that make them" {
    for method in kmeans hierarchical; do
        holds uneven "$PLANTED" --method $method --image imbalance
        holds uneven '(.features | map(.name) | sort) == ["apply_boundary", "solve"]' \
            --method $method --image imbalance
    done
}

# How long a rank waits depends on what else the machine does, so others may stand apart too.
@test "with the time in MPI and the kernel, the straggler is alone and is put in words" {
    holds uneven '.clusters[] | select([.members[].rank] == [7])
        | .finding | test("^rank 7 spends.* [23][.][0-9] times as much in .solve.")'
}

@test "ranks with equal work are one group" {
    holds even '[.clusters[].members | length] == [20]' --image imbalance
    holds uneven '[.clusters[].members | length] == [15]' --image imbalance --rank 0-6,8-15
}
