#!/usr/bin/env bats
# Jobs and ranks, from the environment that a launcher gives.

load ../profiling

# launch VARIABLE=VALUE...: a spin that goes on until the test ends.
launch() {
    background env "$@" nice ./spin 600000
}

have_launches() {
    profile --by job,rank --allow-empty
    [[ $(jq -c '[.rows[] | [.job, .rank]] | sort' profile.json) == "$1" ]]
}

@test "jobs and ranks come from Slurm's and MPI's variables, and no other variable is kept" {
    launch SLURM_JOB_ID=48 SLURM_PROCID=3 TOKEN=not-for-the-store
    start_sampling
    launch SLURM_JOB_ID=49 SLURM_PROCID=0 PMIX_NAMESPACE=77 OMPI_COMM_WORLD_RANK=11
    launch PMIX_NAMESPACE=prterun@1 PMI_RANK=seven
    launch "SLURM_JOB_ID=$(printf '%0200d' 1)" MY_PMI_RANK=4 SLURM_PROCID=5
    wait_until have_launches '[[null,5],["48",3],["49",11],["prterun@1",null]]'
    end_started
    stop_daemon
    run -1 grep -r not-for-the-store "$EVERPROF_STORE"
}

@test "a forked child has its parent's rank, and an exec brings the new environment's" {
    cp "$(command -v bash)" shell
    start_sampling
    # shellcheck disable=SC2016 # for the inner shell
    background env PMI_RANK=1 ./shell -c '(until [[ -e go ]] || ((SECONDS > 60)); do :; done)
        PMI_RANK=2 exec ./spin 600000'
    wait_until have_launches '[[null,1]]'
    touch go
    wait_until profile --rank 2
    read_profile --by app --rank 2
    [ "$(jq -r '.rows[].app' profile.json)" = "$PWD/spin" ]
}
