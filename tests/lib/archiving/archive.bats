#!/usr/bin/env bats
# Writing archives, and what they hold.
# shellcheck disable=SC2154 # run sets $stderr

load ../../tools/reading

# facts OPTION...: a report, without the names of its stores.
facts() {
    everprof report --format json "$@" 2>/dev/null | jq -cS 'del(.stores, .limits)'
}

stacked_store() {
    make_store <<END
$(declarations)
symbol libc start 0x402100 0x40
symbol libc unused 0x402200 0x40
slice 2026-03-01T10:00:00Z stacks=1
count main app parse+1 30 from=libc:start+4
count db db query 20 from=libc:start+4
slice 2026-03-01T10:00:10Z stacks=1 lost=3
count worker libc memcpy 10 from=libc:start+4,app:parse+9
slice 2026-03-01T11:07:00Z stacks=1
count main app _ZN2ns4scanEPKc+2 5 from=libc:start+4,app:parse+9
${1:-}
END
}

@test "an archive gives the reports of its store, which need not be there" {
    usual_store
    everprof archive -o all.epa
    for keys in image,symbol,address app,thread,unit,container,host time; do
        same "$(facts --store all.epa --by "$keys")" "$(facts --by "$keys")"
    done
    everprof xml --all --detail address >store.xml
    rm -r store
    everprof xml --all --detail address --store all.epa | diff store.xml -
    contains "$(everprof check --store all.epa)" "all.epa is sound: samples 1000"
    contains "$(everprof list --store all.epa)" /usr/bin/db
    ln -s "$BUILD/everprof" opreport
    contains "$(./opreport -l archive:all.epa 2>&1)" memcpy
}

@test "an archive of one image has the range's totals, and says what it was limited to" {
    usual_store
    everprof archive app --since 2026-03-01T10:00:10Z -o %h.epa
    same "$(everprof report --format json --store ./*.epa | jq -c '[.samples, .selected, .lost]')" \
        "[600,265,250]"
    contains "$(everprof report --store ./*.epa)" "was limited to --image app"
    contains "$(everprof report --format json --store ./*.epa | jq .limits)" "--image app"
    run --separate-stderr everprof xml app --store ./*.epa
    contains "$stderr" "was limited to --image app"
    refused 1 "was limited to --image app" report db --store ./*.epa
    contains "$(everprof list --store ./*.epa)" "--image app --since 2026-03-01T10:00:10Z"
}

@test "cluster says once that an archive is partial" {
    usual_store
    everprof archive app -o app.epa
    for format in text json; do
        same "$(everprof cluster --store app.epa --format $format 2>&1 | grep -c "was limited")" 1
    done
}

@test "every selector gives an archive the rows that it gives a report" {
    usual_store
    for selector in --pid=7 --tid=8 --app=db --unit=app --symbol=memcpy '--symbol=ns::*' \
        '--symbol=[unknown]' --exclude-image=libc.so.6 '--image=[kernel]' --event=cpu-clock; do
        everprof archive "$selector" -o some.epa
        same "$(facts --store some.epa --by image,symbol,thread)" \
            "$(facts "$selector" --by image,symbol,thread)"
    done
}

@test "stacks keep their callers in other images, unless told not to" {
    stacked_store
    run --separate-stderr everprof archive app -o app.epa
    contains "$stderr" "calling functions in other images (1)"
    same "$(everprof export --format folded --store app.epa)" \
        "$(everprof export --format folded app)"
    everprof archive app --no-stacks -o flat.epa
    same "$(everprof export --format folded --store flat.epa)" $'app;ns::scan(char const*) 5\napp;parse 30'
    contains "$(everprof check --store flat.epa)" "images 1"
}

@test "thinned history keeps its minutes, addresses and stacks" {
    stacked_store 'thin'
    for selector in --since=2026-01-01 --since=2026-03-01T11:00:00Z app --symbol=parse; do
        everprof archive "$selector" -o day.epa
        same "$(facts --store day.epa --by address)" "$(facts "$selector" --by address)"
        same "$(facts --store day.epa --inclusive)" "$(facts "$selector" --inclusive)"
        same "$(rows .time,.samples --store day.epa --by time --step 1m)" \
            "$(rows .time,.samples "$selector" --by time --step 1m)"
    done
}

@test "an archive has no saved ranges" {
    usual_store
    everprof archive -o all.epa
    refused 2 "all.epa is an archive, which has no saved ranges" report --store all.epa --saved x
}

@test "lines and inlined functions travel without the binary; instructions, with --binaries" {
    compiled_store
    everprof archive -o lines.epa
    everprof archive --no-lines -o names.epa
    everprof archive --binaries -o code.epa
    by_line=$(facts --by symbol,line) by_loop=$(facts --by loop)
    source=$(everprof annotate --source hot | grep sink)
    code=$(everprof annotate --asm --source hot | grep -v ^Store)
    # With the binary at its path, an archive needs none.
    same "$(everprof annotate --source-dir . --asm --source hot --store names.epa | grep -v ^Store)" "$code"
    rm -r hot store
    same "$(facts --store lines.epa --by symbol,line)" "$by_line"
    same "$(everprof annotate --source-dir . --source hot --store lines.epa | grep sink)" "$source"
    same "$(rows .line --store names.epa --by line)" null
    refused 1 "its instructions are gone" annotate --asm hot --store lines.epa
    everprof archive --binaries --store code.epa -o again.epa
    same "$(everprof annotate --source-dir . --asm --source hot --store again.epa | grep -v ^Store)" "$code"
    same "$(facts --store again.epa --by loop)" "$by_loop"
}

@test "an archive of an arm64 program gives its names, lines and loops here" {
    echo '#include <stdio.h>' | aarch64-linux-gnu-gcc -E - >/dev/null ||
        skip "needs gcc-aarch64-linux-gnu and libc6-dev-arm64-cross"
    # shellcheck disable=SC2317 # compiled_store calls it
    cc() { aarch64-linux-gnu-gcc "$@"; }
    compiled_store
    everprof archive --binaries -o arm.epa
    rm -r hot store
    same "$(rows .symbol,.line,.samples --store arm.epa --by symbol,line --top 2)" "hot 3 70|cold 6 25"
    contains "$(everprof annotate --source-dir . --source hot --store arm.epa)" 'sink++'
    same "$(rows .symbol,.depth --store arm.epa --by loop --top 1)" "hot 0"
}

@test "an archive is written whole or not at all" {
    usual_store
    echo old >kept.epa
    refused 1 "no image matches" archive nothing -o kept.epa
    run bash -c 'ulimit -f 0; everprof archive -o kept.epa'
    same "$status $(<kept.epa) $(echo .tmp-*)" "1 old .tmp-*"
    run ! bash -c 'everprof archive -o - >/dev/full'
    refused 2 "name the archive with -o" archive
    everprof archive -o - | cat >piped.epa
    same "$(selected --store piped.epa)" 1000
    everprof archive nothing --allow-empty -o empty.epa
    same "$(selected --store empty.epa --allow-empty)" 0
}

@test "an archive or a folder of them is no bare argument" {
    usual_store
    mkdir hosts
    everprof archive -o hosts/a.epa
    refused 2 "is an archive, and a bare argument names an image; use --store" report hosts/a.epa
    refused 2 "hosts is a folder of archives" report hosts
}
