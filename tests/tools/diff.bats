#!/usr/bin/env bats

load reading
load ../support/common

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
changes() {
    everprof diff --format json "${@:2}" | jq -r "[.rows[] | [$1] | map(tostring) | join(\" \")] | join(\"|\")"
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
        "${RANGES[@]}")" \
        "app parse 25 50 0.1 0.3 true|libc.so memcpy 74.75 50 0.299 0.3 true|app gone 0.25 0 0.001 0 true"
    run -0 everprof diff "${RANGES[@]}"
    contains "$output" "from 400 to 600 ms of CPU time a second"
    [[ $output =~ \+25\.0\ \*\ +25\.0%\ +50\.0%\ +\+200\.0\ +100\.0\ +300\.0\ +app\ +parse ]]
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
    run -3 --separate-stderr everprof diff "${RANGES[@]}" --fail-above 20 -o result
    contains "${stderr:-}" "parse in app rose from 25.0% to 50.0%"
    [[ -s result ]]
    everprof diff "${RANGES[@]}" --fail-above 25%
}

@test "a missing, overlapping or empty base is refused with the remedy" {
    two_builds
    refused 2 "diff needs a base" diff
    refused 2 "overlap" diff --base-since 2026-03-01
    refused 1 "in the base: " diff --base-until 2020-01-01
    refused 1 "in the base: " diff --base-store nowhere
    refused 2 "--fail-above takes a percentage" diff "${RANGES[@]}" --fail-above lots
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
    same "$(jq -r '[.nodes[] | "\(.name) \(.base) \(.new) \(.significant)"] | sort | join("|")' data.json)" \
        "all 100 100 false|gone 0.25 0 true|main 100 100 false|memcpy 74.75 50 true|parse 25 50 true"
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
    contains "$output" "0  2026-03-01 10:00:30"$'\n'
    contains "$output" "10:01:00  ██████████"
}
