#!/usr/bin/env bats
# The exports llvm and bolt, from made stores. heavy/optimisers.bats feeds them to the real tools.
# shellcheck disable=SC2154 # run sets stderr

load ../reading
load optimisers

# app_store [FLAG...]: 3 samples at each instruction of `one`, and 5 at those of each `step`.
app_store() {
    write_sources
    clang "${PROFILING[@]}" -fno-unroll-loops "$@" -o app one.c two.c
    { counts app one 3 && counts app step 5; } | store_of app "${LAST:-}"
}

# body FUNCTION <PROFILE
body() {
    sed -n "/^$1:/,/^[^ ]/ { /^ /p }"
}

@test "llvm has lines from the declaration, callees, and an inlined call for each block of a line" {
    app_store
    run -0 --separate-stderr everprof export --format llvm app
    contains "$stderr" "several functions are called step, and get one profile"
    same "$(wc -l <<<"$stderr")" 1
    grep -Ex 'one:[0-9]+:300' <<<"$output"
    body one <<<"$output" | grep -x ' 3: 300 rare:300'
    body one <<<"$output" | grep -x ' 4: 300 step:300'
    same "$(body step <<<"$output" | grep -cEx ' 1\.[0-9]+: mix:[0-9]+')" 2
    same "$(body step <<<"$output" | grep -cx '  1: 500')" 2
}

@test "llvm keeps static functions apart if the compiler does" {
    app_store -funique-internal-linkage-names
    rm -r store
    counts app '_ZL4step[^>]*' 5 | store_of app
    run -0 --separate-stderr everprof export --format llvm app
    same "$stderr" ""
    same "$(grep -cEx '_ZL4step[jv]\.__uniq\.[0-9]+:[0-9]+:500' <<<"$output")" 2
}

@test "llvm spreads a sample over its block, and gives 0 to the lines that did not run" {
    write_sources
    clang "${PROFILING[@]}" -o app one.c two.c
    counts app rare 1 | head -n 1 | cat - <(counts app one 1 | head -n 1) | store_of app
    everprof export --format llvm app >out
    same "$(body rare <out | cut -d: -f2 | sort -u)" " $((100 / $(instructions app rare | wc -l)))"
    body one <out | grep -x ' 3: 0'
    run -1 grep '^main' out
}

@test "bolt numbers local symbols by their addresses" {
    app_store
    everprof export --format bolt app >out
    same "$(head -n 1 out)" "no_lbr cpu-clock-as-cycles"
    same "$(grep ' 0 ' out | sort | paste -sd'|')" "1 one 0 3|1 step/1 0 5|1 step/2 0 5"
    same "$(grep -c ' one ' out)" "$(instructions app one | wc -l)"
}

@test "thinned history and archives with binaries give the same profiles" {
    app_store
    everprof export --format llvm app >want.llvm
    everprof export --format bolt app >want.bolt
    everprof archive --binaries -o all.epa
    rm -r store
    LAST=thin app_store
    for format in llvm bolt; do
        everprof export --format $format app | diff want.$format -
    done
    rm app
    for format in llvm bolt; do
        everprof export --format $format --store all.epa | diff want.$format -
    done
}

@test "an archive without binaries has the sampled lines for llvm, and bolt asks for the file" {
    app_store
    everprof export --format llvm app >want
    everprof archive -o lines.epa
    mkdir builds && mv app builds
    run -0 --separate-stderr everprof export --format llvm --store lines.epa
    contains "$stderr" "only its sampled lines have counts"
    diff <(sed -E 's/(: [0-9]+) .*/\1/; s/([a-z]):[0-9]+/\1/' want) <(sed -E 's/([a-z]):[0-9]+/\1/' <<<"$output")
    run -1 everprof export --format bolt --store lines.epa
    contains "$output" "BOLT needs its symbol table"
    everprof export --format bolt --store lines.epa --debug-dir builds | grep -x '1 step/2 0 5'
}

@test "a stripped image needs its debug file" {
    app_store
    everprof export --format llvm app >want.llvm
    everprof export --format bolt app >want.bolt
    { counts app one 3 && counts app step 5; } >lines
    mkdir debug && cp app debug/app && strip app && rm -r store
    store_of app <lines
    run -1 everprof export --format llvm app -o out
    contains "$output" "build it with -g"
    run -1 everprof export --format bolt app -o out
    contains "$output" "put the unstripped file in a folder given with --debug-dir"
    [ ! -e out ]
    for format in llvm bolt; do
        everprof export --format $format app --debug-dir debug | diff want.$format -
    done
}

@test "llvm refuses debug data that the compiler could not match" {
    app_store -gline-tables-only -fno-debug-info-for-profiling
    run -1 everprof export --format llvm app
    contains "$output" "compile it with -g -fdebug-info-for-profiling"
    rm -r store
    app_store -fno-debug-info-for-profiling -fpseudo-probe-for-profiling
    run -1 everprof export --format llvm app
    contains "$output" "was built with -fpseudo-probe-for-profiling"
}

@test "llvm takes no discriminators from gcc, which numbers blocks in its own way" {
    write_sources
    gcc -O1 -g -o app one.c two.c
    counts app one 3 | store_of app
    everprof export --format llvm app >out
    body one <out | grep -x ' 1: 300'
    run -1 grep -E '^ +[0-9]+\.' out
}

@test "several builds, several images, the kernel and waits are refused with the remedy" {
    app_store
    clang -O1 -g -o app one.c two.c
    counts app one 7 | sed '1i slice 2026-03-01T11:00:00Z' | store_of app
    for format in llvm bolt; do
        run -2 everprof export --format $format app
        contains "$output" "2 builds are selected; choose one with --image-id"
    done
    id=$(awk '/11:00:10$/ { print $1 }' <<<"$output")
    everprof export --format bolt app --image-id "$id" | grep -x '1 one 0 7'
    rm -r store
    usual_store
    run -2 everprof export --format llvm
    contains "$output" "images are selected; name one"
    run -1 everprof export --format bolt '[kernel]'
    contains "$output" "is no program or shared library"
    run -2 everprof export --format bolt --waits --allow-empty
    contains "$output" "drop --waits"
}
