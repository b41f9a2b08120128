#!/usr/bin/env bats
# Each profile goes to the tool that it is for, and is compared with that of the tool's own converter.

load ../../reading
load ../optimisers

BOLT=/usr/lib/llvm-19/bin

need() {
    command -v "$1" >/dev/null || skip "needs $1, which make test-all installs"
}

record() {
    ((EUID == 0)) || skip "sampling needs root"
    everprof record --store store -e cpu-clock --rate 4999 --waits 0 -- "$@"
}

# flat PROFILE: each line's count after its inlined calls. Line 0 has an offset over 60000, and is
# left out, as are totals and callees.
flat() {
    llvm-profdata merge --sample --text "$1" -o - | awk '{
        depth = match($0, /[^ ]/) - 1
        if (depth > 0 && $2 ~ /^[0-9]+$/) { if ($1 + 0 < 60000) print path[depth - 1], $1, $2; next }
        sub(/(:[0-9]+)+$/, ""); path[depth] = (depth ? path[depth - 1] : "") $0 }' | sort
}

@test "every line, block and inlined call of C++ has the count that llvm-profgen gives it" {
    profgen=$(clang -print-prog-name=llvm-profgen)
    need "$profgen"
    clang++ "${PROFILING[@]}" -gdwarf-4 -fno-pie -no-pie -Wl,-z,noseparate-code -o app "$BATS_TEST_DIRNAME/shapes.cc"
    samples=0
    for name in $(nm app | awk '$2 ~ /[TtW]/ && $3 ~ /^(_Z|main|sum)/ { print $3 }'); do
        counts app "$name" $((++samples))
    done >lines
    store_of app <lines
    everprof export --format llvm app -o ours
    { wc -l <lines && awk '{ printf "%x-%x:%d\n", $4, $4, 100 * $5 }' lines && echo 0; } >ranges
    "$profgen" --binary=app --unsymbolized-profile=ranges --format=text --output=theirs
    diff <(flat theirs) <(flat ours)
    (($(flat ours | wc -l) > 200))
    flat ours | grep -E '^main .*_ZSt.* [0-9]+\.[0-9]+: '
    flat ours | awk '$1 == "sum" { seen[$3] } END { exit length(seen) < 2 }' # it was unrolled
}

@test "clang weighs the branches of a shared library by a recorded profile" {
    write_sources
    clang "${PROFILING[@]}" -shared -fPIC -o libone.so one.c
    clang -O2 -o app two.c "$PWD/libone.so"
    record ./app
    everprof export --format llvm libone.so -o one.prof
    run -0 clang "${PROFILING[@]}" -fPIC -fprofile-sample-use=one.prof -Rpass-analysis=sample-profile \
        -S -emit-llvm -o one.ll one.c
    grep -E 'one.c:15:.*Applied [1-9][0-9]* samples' <<<"$output"
    grep -E 'one.c:14:.*Applied 0 samples' <<<"$output"
    # The branch to rare() is the one after the comparison with 0x12345678.
    node=$(grep -A3 'icmp eq.*305419896' one.ll | grep -om1 '!prof ![0-9]*')
    read -r taken not_taken < <(sed -nE "s/^${node#* } = .*branch_weights\", i32 ([0-9]+), i32 ([0-9]+).*/\1 \2/p" one.ll)
    ((not_taken > 20 * taken))
}

@test "the samples of a perf.data give the same lines as from perf2bolt" {
    need $BOLT/perf2bolt
    write_sources
    # A third `step` that is data, and a part of `one` that gcc splits off.
    echo '__attribute__((used)) static const int step = 1;' >three.c
    sed -i 's/(noinline)) void rare/(noinline, cold)) void rare/; s/sink == 0x12345678/i % 2/' one.c
    gcc -O2 -fno-pie -no-pie -Wl,--emit-relocs -fuse-ld=lld -o app one.c two.c three.c
    perf record -q --no-buildid-cache -e cpu-clock:u -F 4999 -o perf.data ./app || skip "perf cannot sample here"
    $BOLT/perf2bolt -nl -p perf.data -o theirs app
    read -r offset address < <(readelf -lW app | awk '$1 == "LOAD" && / R E / { print $2, $3 }')
    perf script -i perf.data -F ip,dso | awk '$2 ~ /\/app\)$/ { print $1 }' | sort | uniq -c |
        while read -r samples ip; do
            echo "count task app $((0x$ip - address + offset)) $samples"
        done | store_of app
    everprof export --format bolt app -o ours
    own='^1 (main|one|rare|step)'
    diff <(grep -E "$own" theirs | sort) <(grep -E "$own" ours | sort)
    grep -q '^1 one.cold/1 ' ours
    grep -q '^1 step/2 ' ours
    grep -q '^1 step/3 ' ours
}

@test "BOLT finds the functions of a recorded PIE, and its output is refused as an input" {
    need $BOLT/llvm-bolt
    write_sources
    clang -O2 -fPIE -pie -Wl,--emit-relocs -o app one.c two.c
    record ./app
    everprof export --format bolt app -o app.fdata
    run -0 $BOLT/llvm-bolt app -data app.fdata -o bolted -reorder-blocks=ext-tsp -print-cfg -print-only='step.*,one'
    contains "$output" "normalizing samples by instruction count"
    grep -E 'BOLT-INFO: [3-9] out of [0-9]+ functions .* have non-empty execution profile' <<<"$output"
    (($(grep -cE '^ +Exec Count *: [1-9]' <<<"$output") >= 3))
    record ./bolted
    run -1 everprof export --format bolt bolted
    contains "$output" "was written by BOLT"
}

@test "Go inlines the hot call and devirtualises the hot interface, and only with the profile" {
    prefix=$("$ROOT/scripts/conda-prefix" go-nocgo=1.24) && status=0 || status=$?
    ((status != 77)) || skip "Go 1.24 comes from conda-forge, and micromamba is not installed"
    export GOROOT=$prefix/go GOCACHE=$PWD/cache GOTOOLCHAIN=local GOFLAGS='' CGO_ENABLED=0
    go=$prefix/bin/go
    cp "$BATS_TEST_DIRNAME/hot.go" .
    "$go" build -o hot hot.go
    record ./hot
    everprof export --format pprof hot -o default.pgo
    line() { grep -n "// $1" hot.go | cut -d: -f1; }
    # These are the two steps of `go build -pgo`, which would also compile the runtime again.
    "$go" tool preprofile -i default.pgo -o edges
    run -0 "$go" tool compile -p main -m -pgoprofile=edges hot.go
    grep -E "hot.go:$(line 'hot call'):.*inlining call to large" <<<"$output"
    grep -E "hot.go:$(line 'hot interface'):.*PGO devirtualizing .* to \(\*square\).area" <<<"$output"
    [[ $output != *"hot.go:$(line 'cold call'):"*([0-9])": inlining"* ]]
    run -0 "$go" tool compile -p main -m hot.go
    [[ $output != *"inlining call to large"* && $output != *PGO* ]]
}
