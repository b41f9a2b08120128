#!/usr/bin/env bats
# What the tree offers a contributor.

@test "make help names every target that tests" {
    make -s help >"$BATS_TEST_TMPDIR/help"
    targets=$(sed -n 's/^\.PHONY://p' mk/*.mk | grep -o 'test-[a-z-]*' | grep -vx 'test-heavy\|test-programs')
    [[ $targets == *test-quick* ]]
    for target in $targets; do
        grep -q " $target  " "$BATS_TEST_TMPDIR/help" || { echo "$target is not in the help"; false; }
    done
}

@test "compile_commands.json has every source, and its commands compile" {
    ln -s "$PWD"/{Makefile,mk,scripts} "$BATS_TEST_TMPDIR"
    cp -rs "$PWD"/{daemon,kernel-interface,lib,tools,tests,bench,demo,examples} "$BATS_TEST_TMPDIR"
    cd "$BATS_TEST_TMPDIR"
    make -s BUILD=build compile_commands.json
    diff <(jq -r '.[].file' compile_commands.json | sort) <(find . -name '*.c' -not -name '*.bpf.c' -not -path './build/*' -printf '%P\n' | sort)
    # These need the quoted version, and a generated header.
    for source in tools/main.c tools/export/pprof.c; do
        command=$(jq -er --arg file "$source" '.[] | select(.file == $file).command' compile_commands.json)
        sh -c "$command -fsyntax-only"
    done
}

@test "the benchmark's output replaces each row of the docs once, and nothing else" {
    cp -r --parents bench/*.py bench/README.md docs/performance.md "$BATS_TEST_TMPDIR"
    (cd "$BATS_TEST_TMPDIR/bench" && /usr/bin/python3 -B -c '
import run, table
print(table.markdown({row: [(7777, 8888)] for row in run.ROWS}))' >output && /usr/bin/python3 paste.py output)
    diff <(grep 7,777 "$BATS_TEST_TMPDIR/bench/output") \
        <(cat "$BATS_TEST_TMPDIR"/{docs/performance.md,bench/README.md} | grep 7,777)
    for page in docs/performance.md bench/README.md; do
        # With their line numbers, the other lines are as they were.
        grep -nv 7,777 "$BATS_TEST_TMPDIR/$page" | grep -vxFf <(grep -n '' "$page") | diff /dev/null -
    done
}
