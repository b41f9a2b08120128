#!/usr/bin/env bats
# Reading and checking folded days.

load ../../tools/reading

# 1,000 samples in two hours. The period changes in the first, and a gap comes before the second.
history() {
    cat <<END
$(declarations)
slice 2026-03-01T10:00:00Z seconds=30 stacks=1 per-cpu=1
count main app parse+1 100 cpu=0 from=libc:memcpy+3,app:_ZN2ns4scanEPKc+9
event cpu-clock period=3000 running=70
slice 2026-03-01T10:00:30Z seconds=30 stacks=1 per-cpu=1 lost=7
count worker app parse+2 200 cpu=1 from=libc:memcpy+8,app:_ZN2ns4scanEPKc+20
seal
slice 2026-03-01T10:01:00Z seconds=30 stacks=1 per-cpu=1
count db db query+4 300 cpu=0
slice 2026-03-01T11:00:00Z seconds=30 stacks=1 per-cpu=1
count db libc memcpy 400 cpu=0 from=db:query+7
END
}

folded_store() {
    { history && echo "fold ${1:-hourly}"; } | make_store
}

flip() {
    printf '\377' | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

@test "folding changes no row by image, address, program or cgroup, and no gap" {
    history | make_store plain
    folded_store hourly
    { history && echo 'fold hourly' && echo 'fold daily'; } | make_store daily
    for by in image app,cgroup,image symbol address unit; do
        expected=$(everprof report --store plain --by "$by" --format json)
        same "$(everprof report --by "$by" --format json | jq -c 'del(.stores)')" \
            "$(jq -c 'del(.stores)' <<<"$expected")"
        same "$(everprof report --store daily --by "$by" --format json | jq -c .rows)" \
            "$(jq -c .rows <<<"$expected")"
    done
    same "$(echo store/epochs/*.hourly daily/epochs/*.daily | tr -cd '*')" ''
}

@test "a folded day gives lines, valid XML and folded stacks" {
    compiled_store
    by_line=$(rows '.file, .line, .samples' --by line)
    xml=$(everprof xml hot --detail line)
    echo 'fold hourly' | make_store
    same "$(rows '.file, .line, .samples' --by line)" "$by_line"
    same "$(everprof xml hot --detail line | tee folded.xml)" "$xml"
    xmllint --noout --schema "$ROOT/schema/everprof.xsd" folded.xml

    rm -r store && history | make_store plain && folded_store
    same "$(everprof export --format folded 2>/dev/null)" \
        "$(everprof export --format folded --store plain)"
    contains "$(everprof export --format folded)" 'parse 300'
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

@test "what a crash leaves beside a folded day, or a copy holds, is counted once" {
    { history && echo seal; } | make_store
    cp -r store copy
    echo 'fold hourly' | make_store
    same "$(selected --store store --store copy) $(selected --store copy --store store)" '1000 1000'
    cp -r copy/epochs/* store/epochs
    same "$(selected)" 1000
}

@test "samples that are damaged when they are folded count as lost" {
    { history && echo seal; } | make_store
    id=$(rows .image_id db --by image)
    flip store/epochs/*3-*/"$id.samples" 21
    echo 'fold hourly' | make_store
    same "$(everprof report --format json | jq -c '[.samples, .selected, .lost]')" '[700,700,307]'
    everprof check
}

@test "check names a damaged sample file, index, journal and folded day" {
    usual_store
    run everprof check
    same "$status $output" "0 $EVERPROF_STORE is sound: samples 1000, epochs 1, images 4"
    cp -r store sound
    for file in store/epochs/*/*.samples store/epochs/*/manifest store/images/*/index store/journal/*; do
        flip "$file" $(($(stat -c %s "$file") - 2))
        run -1 everprof check
        contains "$output" "$file"
        cp "sound/${file#store/}" "$file"
    done
    rm -r store && folded_store && cp -r store/epochs sound/folded
    file=$(echo store/epochs/*)
    for ((at = 0; at < $(stat -c %s "$file"); at += 37)); do
        flip "$file" "$at"
        cmp -s "$file" sound/folded/* || run -1 everprof check
        contains "$output" "$file"
        cp sound/folded/* "$file"
    done
    refused 1 'there is no store' check --store nowhere
}
