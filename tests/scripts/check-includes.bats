#!/usr/bin/env bats
# scripts/check-includes, on a small tree of its own.

setup() {
    check=$BATS_TEST_DIRNAME/../../scripts/check-includes
    cd "$BATS_TEST_TMPDIR" || return
    mkdir -p scripts lib/upper lib/lower
    printf 'lib/upper\nlib/lower\n' >scripts/folders.txt
    echo '#include "lib/lower/b.h"' >lib/upper/a.c
}

@test "an include of a later folder passes, and one of an earlier folder is named" {
    "$check"
    echo '#include "lib/upper/a.h"' >lib/lower/b.c
    run "$check"
    ((status == 1))
    [[ $output == "lib/lower/b.c: may not include lib/upper/a.h; see scripts/folders.txt" ]]
}

@test "a folder that is not in the list is named" {
    mkdir lib/new
    touch lib/new/c.c
    run "$check"
    ((status == 1))
    [[ $output == "lib/new/c.c: its folder is not in scripts/folders.txt" ]]
}
