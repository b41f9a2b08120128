#!/usr/bin/env bats
# Days that format 1 folded.
#
# folded-1.tar.gz has three stores that the last everprof of format 1 wrote from this script:
# plain, hourly and daily. The script has the usual declarations, and 1,000 samples in two hours.
#
#     slice 2026-03-01T10:00:00Z seconds=30 stacks=1 per-cpu=1
#     count main app parse+1 100 cpu=0 from=libc:memcpy+3,app:_ZN2ns4scanEPKc+9
#     event cpu-clock period=3000 running=70
#     slice 2026-03-01T10:00:30Z seconds=30 stacks=1 per-cpu=1 lost=7
#     count worker app parse+2 200 cpu=1 from=libc:memcpy+8,app:_ZN2ns4scanEPKc+20
#     seal
#     slice 2026-03-01T10:01:00Z seconds=30 stacks=1 per-cpu=1
#     count db db query+4 300 cpu=0
#     slice 2026-03-01T11:00:00Z seconds=30 stacks=1 per-cpu=1
#     count db libc memcpy 400 cpu=0 from=db:query+7

load ../../tools/reading

folded_store() {
    tar -xf "$ROOT/tests/lib/retention/folded-1.tar.gz" --no-same-owner
    cp -r hourly store
}

@test "folding changes no row by image, address, program or cgroup, and no gap" {
    folded_store
    for by in image app,cgroup,image symbol address unit; do
        expected=$(everprof report --store plain --by "$by" --format json)
        same "$(everprof report --by "$by" --format json | jq -c 'del(.stores)')" \
            "$(jq -c 'del(.stores)' <<<"$expected")"
        same "$(everprof report --store daily --by "$by" --format json | jq -c .rows)" \
            "$(jq -c .rows <<<"$expected")"
    done
    same "$(echo store/epochs/*.hourly daily/epochs/*.daily | tr -cd '*')" ''
}

@test "a folded day gives valid XML, folded stacks and an archive" {
    folded_store
    everprof xml --all >folded.xml
    xmllint --noout --schema "$ROOT/schema/everprof.xsd" folded.xml
    stacks=$(everprof export --format folded --store plain)
    contains "$stacks" 'parse 300'
    same "$(everprof export --format folded 2>/dev/null)" "$stacks"
    everprof archive -o folded.archive
    same "$(everprof export --format folded --store folded.archive 2>/dev/null)" "$stacks"
    everprof check --store folded.archive
}

@test "a range widens to the minute for programs and to the hour for functions, and says so" {
    folded_store
    range=(--since 2026-03-01T10:00:10Z --until 2026-03-01T10:00:40Z)
    same "$(selected --by app "${range[@]}") $(selected --by symbol "${range[@]}")" '300 600'
    run --separate-stderr everprof report --format json "${range[@]}"
    # shellcheck disable=SC2154
    contains "$stderr" 'the range is widened'
    same "$(jq -r '.from + " " + .to' <<<"$output")" '2026-03-01T10:00:00Z 2026-03-01T10:01:30Z'
    same "$(everprof report --since 2026-03-01T11:00:00Z 2>&1 >/dev/null)" ''
}

@test "a key that folding dropped groups as unknown, and cannot select" {
    folded_store
    make_store <<END
$(declarations)
slice 2026-03-02T10:00:00Z
count db db query 5
END
    same "$(rows '.pid, .samples' --by process --app db)" 'null 700|9 5'
    contains "$(everprof report --by process 2>&1 >/dev/null)" 'processes, threads and CPUs are unknown'
    refused 1 "--pid cannot select among folded samples" report --pid 9
    refused 1 "add --since '2026-03-01 11:00:30'" report --tid 9
    refused 1 "--cpu cannot select" report --cpu 0 --until 2026-03-02
    same "$(selected --pid 9 --since '2026-03-01 11:00:30')" 5
}

@test "a daemon leaves a folded day as it is until it expires" {
    folded_store
    cp -r store/epochs before
    touch store/recording
    apply() {
        everprof record --store store --append --max-age "$1" --fold-age 1s --rate 1 -- true
    }
    apply 3650d
    cmp before/*.hourly store/epochs/*.hourly
    apply 1h
    run ! compgen -G 'store/epochs/*.hourly'
}

@test "check names a damaged folded day" {
    folded_store
    everprof check
    file=$(echo store/epochs/*)
    printf '\377' | dd of="$file" bs=1 seek=60 conv=notrunc status=none
    run -1 everprof check
    contains "$output" "$file"
}
