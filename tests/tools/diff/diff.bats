#!/usr/bin/env bats

load ../reading
load ../../support/common

teardown() {
    stop_daemon
}

# drawn_store NAME SEED FACTOR: 60,000 seeded draws from 200 functions. f1 has a sixth of them, times
# the factor; f0 has more.
drawn_store() {
    /usr/bin/python3 - "$2" "$3" <<'END' | make_store "$1"
import collections, random, sys
random.seed(int(sys.argv[1]))
weights = [2, float(sys.argv[2])] + [0.65 / n for n in range(2, 200)]
print("event cpu-clock period=1000000\ntask t pid=1\nimage app path=/bin/app")
for n in range(200):
    print(f"symbol app f{n} {0x401000 + 16 * n} 16")
print("slice 2026-03-01T10:00:00Z seconds=100")
for n, count in collections.Counter(random.choices(range(200), weights, k=60000)).items():
    print(f"count t app f{n} {count}")
END
}

# Two builds, at different paths and addresses, one after the other.
two_builds() {
    make_store store <<END
event cpu-clock period=1000000
task t pid=1 app=/v1/app
image old path=/v1/app
symbol old main 0x401000 16
symbol old parse.isra.0 0x401100 16
symbol old gone 0x401200 16
image new path=/v2/app
symbol new main 0x402000 16
symbol new parse 0x402100 16
image libc path=/lib/libc.so.6
symbol libc memcpy 0x402000 64
slice 2026-03-01T10:00:00Z stacks=1
count t old parse.isra.0 1000 from=old:main+1
count t old gone 10 from=old:main+1
count t libc memcpy 2990 from=old:main+1
slice 2026-03-01T10:00:10Z seconds=20 stacks=1
count t new parse 6000 from=new:main+1
count t libc memcpy 6000 from=new:main+1
END
}

RANGES=(--base-until 2026-03-01T10:00:10Z)

# changes FIELDS OPTION...
# Newer versions of jq print a number as it was written, such as 50.0, until something is added.
changes() {
    everprof diff --format json "${@:2}" | jq -r "[.rows[] | [$1] | map(numbers += 0 | tostring) | join(\" \")] | join(\"|\")"
}

@test "a slowdown of one hot function by a tenth ranks first, and is marked" {
    drawn_store before 1 1
    for seed in 2 3 4; do
        drawn_store "after$seed" "$seed" 1.1
        everprof diff --base-store before --store "after$seed" --format json |
            jq -e '.rows[0] | .symbol == "f1" and .significant and .change_points > 0'
    done
}

@test "nothing is marked between draws from one distribution" {
    drawn_store first 1 1
    for seed in 2 3 4 5 6; do
        drawn_store "other$seed" "$seed" 1
        run -0 everprof diff --base-store first --store "other$seed" --fail-above 0
        contains "$output" "none of 200 functions"
    done
}

@test "functions pair across builds, with their shares and CPU time a second" {
    two_builds
    same "$(changes '.image, .symbol, .base.percent, .new.percent, .base.cpu, .new.cpu, .significant' \
        "${RANGES[@]}" --compare share)" \
        "app parse 25 50 0.1 0.3 true|libc.so memcpy 74.75 50 0.299 0.3 true|app gone 0.25 0 0.001 0 true"
    run -0 everprof diff "${RANGES[@]}" --compare share
    contains "$output" "from 400 to 600 ms of CPU time a second"
    [[ $output =~ \+25\.0\ \*\ +25\.0%\ +50\.0%\ +\+200\.0\ +100\.0\ +300\.0\ +app\ +parse ]]
}

@test "cost a second is compared, so a function whose share fell is not marked" {
    two_builds
    same "$(changes '.symbol, (.change_percent * 100 | round), .significant' "${RANGES[@]}")" \
        "parse 5000 true|gone -25 true|memcpy 25 false"
    run -0 everprof diff "${RANGES[@]}"
    contains "$output" "from 400 to 600 ms of CPU time a second: +50.0%, more than sampling noise"
    [[ $output =~ \+50\.0%\ \*\ +\+200\.0\ +100\.0\ +300\.0\ +app\ +parse ]]
}

# recording STORE HOT COLD [OPTION]: one more run of a command that is always busy, in two functions.
recording() {
    make_store "$1" <<END
event cpu-clock period=1000000
task t pid=1
image app path=/bin/app
symbol app hot 0x401000 16
symbol app cold 0x401100 16
slice 2026-03-01T10:00:00Z seconds=$((($2 + $3 + 999) / 1000)) command=1 ${4:-}
count t app hot $2
count t app cold $3
END
}

@test "a recorded command's only hot function fails when it is ten times slower" {
    recording before 999 1
    recording after 9990 10
    run -3 everprof diff --base-store before --store after --fail-above 2
    contains "$output" "from 1000 to 10000 ms of CPU time in a run: +900.0%"
    contains "$output" "hot in app rose from 99.9% to 999.0% of the base's whole cost"
    everprof diff --base-store before --store after --fail-above 2 --compare share
}

# named_recording STORE PROGRAM HOT: a command that also has samples in a library.
named_recording() {
    make_store "$1" <<END
event cpu-clock period=1000000
task t pid=1
image $2 path=/bin/$2
symbol $2 hot 0x401000 16
image libc path=/lib/libc.so.6
symbol libc memcpy 0x402000 64
slice 2026-03-01T10:00:00Z command=1
count t $2 hot $3
count t libc memcpy 100
END
}

@test "the programs of two recorded commands pair under different names" {
    named_recording before bench-old 1000
    named_recording after bench 1000
    named_recording slower bench 2000
    same "$(changes '.image, .symbol, .base.samples, .new.samples' --base-store before \
        --store after)" "bench hot 1000 1000|libc.so memcpy 100 100"
    everprof diff --base-store before --store after --fail-above 2
    run -3 everprof diff --base-store before --store slower --fail-above 2
}

@test "a range within an epoch's last slice can be saved" {
    two_builds
    start_daemon --paused --max-age=3650d --fold-age=3650d
    everprof save brief --since 2026-03-01T10:00:21Z --until 2026-03-01T10:00:28Z
    same "$(selected --saved brief)" 12000
}

@test "one function getting faster does not fail the others" {
    recording before 3000 1000
    recording after 1000 1000
    same "$(changes '.symbol, (.change_percent | round), .significant' --base-store before \
        --store after)" "hot -50 true|cold 0 false"
    everprof diff --base-store before --store after --fail-above 0
    run -3 everprof diff --base-store before --store after --fail-above 2 --compare share
}

@test "appended runs and lost samples do not pass for a change in cost" {
    recording before 3000 1000
    recording before 3000 1000
    recording after 1500 500 lost=2000
    everprof diff --base-store before --store after --format json |
        jq -e '.totals[0] | .cost_per == "run" and .change_percent == 0 and (.significant | not)'
}

# in_turn WORD...: a slice of ten seconds for each word, such as old:2620, or - for no sample.
in_turn() {
    local word i=0
    {
        printf '%s\n' 'event cpu-clock period=1000000' 'task t pid=1' 'image old path=/v1/app' \
            'symbol old work 0x401000 16' 'image new path=/v2/app' 'symbol new work 0x402000 16'
        for word; do
            printf 'slice 2026-03-01T10:%02d:%02dZ\n' $((i / 6)) $((i % 6 * 10))
            [[ $word == - ]] || echo "count t ${word%:*} work ${word#*:}"
            i=$((i + 1))
        done
    } | make_store
    BUILDS=(--base-image-id "$(rows .image_id /v1/app --by image)"
        --image-id "$(rows .image_id /v2/app --by image)")
}

@test "builds that ran in turn are each measured over their own time" {
    in_turn - - old:500 old:2620 old:2620 old:1000 - new:900 new:4420 new:4420 - old:2620 - - -
    same "$(changes '(.base.cpu, .new.cpu) * 1000 | round' "${BUILDS[@]}")" "262 442"
}

@test "builds that filled only a part of their slices have their true cost, also once sealed" {
    local seal
    for seal in '' seal; do
        rm -rf store
        make_store <<END
event cpu-clock period=1000000
task t pid=1
image old path=/v1/app
image new path=/v2/app
slice 2026-03-01T10:00:00Z
count t old 0 524 first-ms=8000 last-ms=9996
slice 2026-03-01T10:00:10Z
count t old 0 262 last-ms=996
count t new 0 884 first-ms=5000 last-ms=6998
$seal
END
        same "$(changes '(.base.cpu, .new.cpu) * 1000 | round' \
            --base-image-id "$(rows .image_id /v1/app --by image)" \
            --image-id "$(rows .image_id /v2/app --by image)")" "262 442"
    done
}

@test "the base of two builds ends where the new range starts" {
    in_turn old:100 old:100 old:100 old:900 new:200 new:200 new:200
    same "$(changes '.base.samples, .new.samples' "${BUILDS[@]}" --base-since 2026-03-01T10:00:00Z \
        --since 2026-03-01T10:00:30Z)" "300 600"
}

@test "two builds of one store are compared by their ids" {
    two_builds
    old=$(rows .image_id /v1/app --by image) new=$(rows .image_id /v2/app --by image)
    same "$(changes '.symbol, .base.samples, .new.samples' --base-image-id "${old::8}" \
        --image-id "${new::8}")" "parse 1000 6000|gone 10 0"
    refused 2 "--image-id too" diff --base-image-id "${old::8}"
}

@test "a saved range is a base" {
    two_builds
    start_daemon --paused --max-age=3650d --fold-age=3650d
    everprof save before --until 2026-03-01T10:00:10Z
    same "$(changes '.symbol, .base.samples, .new.samples' --base-saved before --top 1 \
        --since 2026-03-01T10:00:10Z)" "parse 1000 6000"
    refused 1 "in the base: " diff --base-saved never
}

@test "selectors apply to both sides" {
    two_builds
    same "$(changes '.symbol, .base.percent, .new.percent' "${RANGES[@]}" 'libc*')" "memcpy 100 100"
}

@test "--fail-above exits with 3 only for a rise past the limit, and names it" {
    two_builds
    run -3 --separate-stderr everprof diff "${RANGES[@]}" --fail-above 45 -o result
    contains "${stderr:-}" "parse in app rose from 25.0% to 75.0%"
    [[ -s result ]]
    everprof diff "${RANGES[@]}" --fail-above 51%
}

@test "a missing, overlapping or empty base is refused with the remedy" {
    two_builds
    refused 2 "diff needs a base" diff
    refused 2 "overlap" diff --base-since 2026-03-01
    refused 1 "in the base: " diff --base-until 2020-01-01
    refused 1 "in the base: " diff --base-store nowhere
    refused 2 "--fail-above takes a percentage" diff "${RANGES[@]}" --fail-above lots
}

@test "a minute of old history that both ranges touch counts only for the new one" {
    make_store store <<END
event cpu-clock period=1000000
task t pid=1
image app path=/bin/app
symbol app main 0x401000 16
slice 2026-03-01T10:00:00Z seconds=60
count t app main 100
slice 2026-03-01T10:01:00Z seconds=30
count t app main 100
slice 2026-03-01T10:01:30Z seconds=30
count t app main 100
slice 2026-03-01T10:02:00Z seconds=60
count t app main 400
thin
END
    at=2026-03-01T10:0
    same "$(changes .base.samples,.new.samples --base-since ${at}0:00Z --since ${at}1:30Z)" "100 600"
    same "$(changes .base.samples,.new.samples --base-since ${at}1:30Z --since ${at}0:00Z \
        --until ${at}1:30Z)" "400 300"
    refused 1 "give ranges of whole minutes" diff --since ${at}1:30Z --until ${at}2:00Z
}

@test "sides with no event in common are refused" {
    two_builds
    make_store other <<<$'event cycles\ntask t pid=1\nimage i path=/i\nslice 2026-03-01T10:00:00Z\ncount t i 0 5'
    refused 1 "no event in common" diff --base-store other
}

@test "the page holds both sides' call paths as one tree" {
    two_builds
    everprof diff "${RANGES[@]}" --format html -o page.html
    sed -n 's|^<script id="data"[^>]*>\(.*\)</script>$|\1|p' page.html >data.json
    same "$(jq -r '[.nodes[] | "\(.name) \(.base + 0) \(.new + 0) \(.significant)"] | sort | join("|")' data.json)" \
        "all 100 150 true|gone 0.25 0 true|main 100 150 true|memcpy 74.75 75 false|parse 25 75 true"
}

@test "names stay text in every format of diff" {
    awkward_store
    cp -r store copy
    everprof diff --base-store copy --format json | jq -e '.rows | length == 4'
    everprof diff --base-store copy >text
    everprof diff --base-store copy --format html >page.html
    run ! env LC_ALL=C grep -P '[\x01\x1b\xff]' text page.html
    same "$(grep -c '</script>' page.html)" 2
}

@test "--by time draws bars, and keeps the steps in which nothing ran" {
    usual_store
    run -0 everprof report --by time --step 10s --symbol parse
    [[ $output == *"10:00:00  $(printf '█%.0s' {1..30})"$'\n'* ]]
    contains "$output" "0     -  2026-03-01 10:00:30"$'\n'
    contains "$output" "10:01:00  ██████████"
}
