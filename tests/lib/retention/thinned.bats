#!/usr/bin/env bats
# Reading and checking thinned history.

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

thinned_store() {
    { history && echo thin; } | make_store
}

# Two minutes of 200 commands in three images, where few samples fit.
crowd() {
    declarations
    for ((i = 0; i < 200; i++)); do
        echo "task t$i pid=$((100 + i)) app=/bin/t$i"
    done
    for minute in 0 1; do
        echo "slice 2026-03-01T10:0$minute:00Z seconds=60 stacks=1"
        for ((i = 0; i < 200; i++)); do
            echo "count t$i app parse+$((i % 7)) $((1 + i % 5))"
            echo "count t$i libc memcpy $((1 + i % 3)) from=app:parse+2"
            echo "count t$i db query+4 $((i == 0 ? 5000 : 1))"
        done
    done
}

flip() {
    printf '\377' | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

@test "thinning with room changes no row, stack or gap" {
    history | make_store plain
    thinned_store
    for by in image app,cgroup,image symbol address unit process,thread,cpu; do
        same "$(everprof report --by "$by" --format json | jq -c 'del(.stores, .unnamed, .unnamed_percent)')" \
            "$(everprof report --store plain --by "$by" --format json |
                jq -c 'del(.stores, .unnamed, .unnamed_percent)')"
    done
    same "$(everprof export --format folded)" "$(everprof export --format folded --store plain)"
    same "$(selected --pid 9) $(selected --cpu 1)" '700 200'
    compgen -G 'store/epochs/*.thinned'
}

@test "thinned history gives lines and valid XML" {
    compiled_store
    by_line=$(rows '.file, .line, .samples' --by line)
    xml=$(everprof xml hot --detail line)
    echo thin | make_store
    same "$(rows '.file, .line, .samples' --by line)" "$by_line"
    same "$(everprof xml hot --detail line | tee thinned.xml)" "$xml"
    xmllint --noout --schema "$ROOT/schema/everprof.xsd" thinned.xml
}

@test "a range widens to the minute" {
    thinned_store
    range=(--since 2026-03-01T10:00:10Z --until 2026-03-01T10:00:40Z)
    same "$(selected --by app "${range[@]}") $(selected --by symbol "${range[@]}")" '300 300'
    same "$(everprof report --format json "${range[@]}" | jq -r '.from + " " + .to')" \
        '2026-03-01T10:00:00Z 2026-03-01T10:01:00Z'
}

@test "totals stay exact by the minute where few samples are kept, and in an archive" {
    crowd | make_store plain
    cp -r plain store
    printf 'thin bytes=1 seed=%d\n' 1 2 | make_store
    everprof archive -o all.archive
    totals() {
        rows '.time, .app, .image, .samples, .count' --top 0 --step 1m "$@"
    }
    for source in store all.archive; do
        everprof check --store "$source"
        same "$(totals --by time,app,image --store "$source")" \
            "$(totals --by time,app,image --store plain)"
        same "$(selected --by symbol --app /bin/t7 --store "$source")" 12
    done
    same "$(rows '.symbol, .samples' --by symbol --store all.archive)" \
        "$(rows '.symbol, .samples' --by symbol)"
    kept=$(everprof report --by symbol --format json | jq .kept)
    ((kept >= 400 && kept < 600))
    same "$(everprof report --by symbol --format json --store all.archive | jq .kept)" "$kept"
    same "$(selected --store store --store all.archive) $(selected --store store --store plain)" \
        "$(selected --store plain) $(selected --store plain)"
}

@test "a question about owners alone is exact, with or without a choice of images" {
    crowd | make_store plain
    { crowd && echo thin bytes=1; } | make_store
    for by in app time,app; do
        same "$(rows '.time, .app, .samples, .count' --top 0 --step 1h --by "$by")" \
            "$(rows '.time, .app, .samples, .count' --top 0 --step 1h --by "$by" --store plain)"
    done
    same "$(selected --by app --image db) $(selected --by app --exclude-image db)" '10398 1998'
    run everprof list --format json
    [[ $output == *libc.so.6* && $output != *'all images'* ]]
}

@test "a thread that is blocked for long keeps its exact wait, however few samples are kept" {
    waits() {
        declarations
        echo 'waits on'
        for ((i = 0; i < 100; i++)); do
            echo "task t$i pid=7 tid=$((100 + i)) app=/opt/app/bin/app"
        done
        for ((slice = 0; slice < 30; slice++)); do
            printf 'slice 2026-03-01T10:%02d:%02dZ seconds=20 stacks=1\n' $((slice / 3)) $((slice % 3 * 20))
            ((slice < 6)) || echo 'wait worker app parse+1 20000 state=lock ran=0'
            echo 'wait db db query 20000 ran=0'
            for ((i = 0; i < 100; i++)); do
                echo "wait t$i app parse+2 $((1000 * (1 + (i + slice) % 4))) state=lock"
            done
        done
    }
    waits | make_store plain
    { waits && echo 'thin bytes=1' && echo 'thin bytes=1'; } | make_store
    everprof check
    for question in '--by time,state --step 1m' '--by thread,symbol --tid 8' '--by thread --pid 9'; do
        read -ra flags <<<"$question --waits --idle --format json"
        same "$(everprof report "${flags[@]}" | jq -c '[.rows[] | del(.kept, .effective_samples)]')" \
            "$(everprof report "${flags[@]}" --store plain | jq -c '[.rows[] | del(.kept, .effective_samples)]')"
    done
    (($(everprof report --waits --by thread --tid 8 --format json | jq '.rows | length') == 1))
}

@test "what a crash leaves beside a thinned file, or a copy holds, is counted once" {
    { history && echo seal; } | make_store
    cp -r store copy
    echo thin | make_store
    same "$(selected --store store --store copy) $(selected --store copy --store store)" '1000 1000'
    cp -r copy/epochs/* store/epochs
    same "$(selected)" 1000
}

@test "samples that are damaged when they are thinned count as lost" {
    { history && echo seal; } | make_store
    id=$(rows .image_id db --by image)
    flip store/epochs/*3-*/"$id.samples" 21
    echo thin | make_store
    same "$(everprof report --format json | jq -c '[.samples, .selected, .lost]')" '[700,700,307]'
    everprof check
}

@test "damage to a thinned file's totals or samples leaves the next one sound" {
    thinned_store
    cp -r store sound
    for ((at = 70; at < $(stat -c %s sound/epochs/*); at += 61)); do
        rm -r store && cp -r sound store
        flip store/epochs/* "$at"
        everprof report >/dev/null 2>&1 || continue # a summary is damaged, so no part is left
        echo thin | make_store
        [[ -n $(ls store/epochs) ]] && everprof check >/dev/null || continue
        same "$(everprof report --by app --format json | jq '.samples + .lost')" 1007
        same "$(selected --by app)" "$(selected --by symbol)"
        mended=$((${mended:-0} + 1))
    done
    ((mended > 3))
}

@test "check names a damaged sample file, index, journal and thinned file" {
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
    rm -r store && thinned_store && cp -r store/epochs sound/thinned
    file=$(echo store/epochs/*)
    for ((at = 0; at < $(stat -c %s "$file"); at += 37)); do
        flip "$file" "$at"
        cmp -s "$file" sound/thinned/* || run -1 everprof check
        contains "$output" "$file"
        cp sound/thinned/* "$file"
    done
    refused 1 'there is no store' check --store nowhere
}

@test "the step that is chosen for a range that ends in a long gap still tells minutes apart" {
    {
        declarations
        for minute in 10 11 12; do
            echo "slice 2026-03-20T10:$minute:00Z seconds=60"
            echo "count main app parse $minute"
        done
        echo thin
        echo 'slice 2026-04-20T10:00:00Z seconds=60'
        echo 'count main app parse 1'
    } | make_store
    same "$(rows '.time[11:16], .samples' --by time --until 2026-04-19T00:00:00Z)" \
        '10:12 12|10:11 11|10:10 10'
}

@test "an archive with no stacks keeps the exact totals of images, and the exact counts" {
    { crowd && echo 'exact instructions 12345'; } | make_store plain
    cp -r plain store
    echo 'thin bytes=1' | make_store
    everprof archive --no-stacks -o flat.archive
    everprof check --store flat.archive
    same "$(rows '.app, .image, .samples' --by app,image --top 0 --store flat.archive)" \
        "$(rows '.app, .image, .samples' --by app,image --top 0 --store plain)"
    contains "$(everprof stat --format csv --store flat.archive)" 12345
}

@test "list and archive do not call exact totals estimates" {
    crowd | make_store
    same "$(everprof list 2>&1 >/dev/null)" ''
    echo 'thin bytes=1' | make_store
    same "$(everprof list 2>&1 >/dev/null)" ''
    same "$(everprof archive -o all.archive 2>&1 | grep -c thinned)" 0
}

@test "slices from before waits were sampled still have none when they are thinned with later ones" {
    upgrade() {
        declarations
        printf '%s\n' 'slice 2026-03-01T10:00:00Z seconds=30' 'count main app parse 500' seal \
            'waits on' 'slice 2026-03-01T10:00:30Z seconds=30' 'count main app parse 50' \
            'wait main app parse 20000 state=lock'
    }
    upgrade | make_store plain
    { upgrade && echo thin && echo thin; } | make_store
    for source in plain store; do
        same "$(everprof report --waits --format json --store "$source" | jq .waits.unsampled_ns)" \
            30000000000
    done
}

@test "a program is found by the link that started it" {
    make_store <<END
event cpu-clock
image python path=/usr/bin/python3.11
symbol python main 0x401000 0x100
task direct pid=5 comm=python3.11 command=python3.11 app=/usr/bin/python3.11
task linked pid=6 comm=python3 command='python3 job.py' app=/usr/bin/python3.11
slice 2026-03-01T00:00:00Z
count direct python main 7
slice 2026-03-01T00:01:00Z
count linked python main 5
thin
END
    [ "$(everprof report --image python3 --format json | jq .selected)" = 12 ]
}
