#!/usr/bin/env bats
# A binary names files. None is opened for the reader that the binary's user could not read.

load ../../support/common
load ../reading

# program_naming PATH [FLAG...]: a program whose `main` is on the first line of that file.
program_naming() {
    printf '#line 1 "%s"\nint main(void) { return 0; }\n' "$1" >a.c
    cc -g -O0 "${@:2}" -o app a.c
}

# ran_by OPTION...: a store in which a task with those options ran the program.
ran_by() {
    rm -rf store
    make_store <<END
event cpu-clock
task t pid=1 app=$PWD/app $*
image i elf=$PWD/app
slice 2026-03-01T10:00:00Z
count t i main 5
END
}

# How many of the three listings show the text.
showings() {
    ln -sf "$BUILD/everprof" opannotate
    {
        everprof annotate app --source "$@"
        everprof annotate app --source --asm --full "$@"
        (($# > 0)) || ./opannotate --source "$PWD/app"
    } 2>said | grep -c 'the text' || true
}

# A secret, in a folder that everyone may enter.
prepare() {
    admit_other_users
    mkdir -m 755 etc
    echo 'the text' >etc/file
    chmod 600 etc/file
    program_naming "$PWD/etc/file"
}

@test "a source is shown only if the user who ran the program could read it" {
    prepare
    ran_by uid=0
    same "$(showings)" 3
    ran_by "uid=$NOBODY"
    same "$(showings)" 0
    contains "$(<said)" "$PWD/etc/file is not shown"
    chmod 640 etc/file
    same "$(showings)" 0
    chgrp "$(id -g "$NOBODY")" etc/file
    same "$(showings)" 3
    chmod 604 etc/file
    same "$(showings)" 0
    chown "$NOBODY" etc/file
    same "$(showings)" 3
    chmod 700 etc
    same "$(showings)" 0
}

@test "an access control list can give and take the right" {
    prepare
    ran_by "uid=$NOBODY"
    # set_acl OTHERS NOBODY: the rights of each, in the kernel's own encoding.
    set_acl() {
        python3 -c 'import os, struct, sys
others, uid, right = map(int, sys.argv[1:])
entries = [(1, 6, 0), (2, right, uid), (4, others, 0), (16, 4, 0), (32, others, 0)]
os.setxattr("etc/file", "system.posix_acl_access",
            struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *e) for e in entries))' \
            "$1" "$NOBODY" "$2"
    }
    set_acl 0 4 || skip "this file system has no access control lists"
    as_nobody cat etc/file
    same "$(showings)" 3
    set_acl 4 0
    run -1 as_nobody cat etc/file
    same "$(showings)" 0
}

@test "where the user is unknown or in a container, only what everyone may read is shown" {
    prepare
    for options in uid=-1 "uid=0 contained=1"; do
        chmod 600 etc/file
        ran_by "$options"
        same "$(showings)" 0
        same "$(showings --source-dir etc)" 2
        chmod 644 etc/file
        same "$(showings)" 3
    done
}

@test "neither an archive nor another user's store or binary can claim to be root's" {
    prepare
    ran_by uid=0
    everprof archive --binaries -o a.epa
    same "$(showings --store a.epa)" 0
    chown "$NOBODY" app
    same "$(showings)" 0
    chown 0 app
    chown "$NOBODY" store
    same "$(showings)" 0
}

@test "links, dots and relative paths lead nowhere else, also from a folder of sources" {
    prepare
    mkdir -m 755 src
    mkdir -m 700 closed
    ln -s ../etc/file src/link.c
    ln -s "$PWD/etc" src/folder
    echo 'the text' >open.c
    ln -s ../open.c closed/link.c
    for path in "$PWD/src/link.c" "$PWD/src/folder/file" "$PWD/src/../etc/file" /old/../etc/file \
        "/proc/self/cwd/etc/file" "$PWD/closed/link.c" etc/file; do
        program_naming "$path" "-fdebug-prefix-map=$PWD/a.c=a.c"
        ran_by "uid=$NOBODY"
        same "$path $(showings) $(showings --source-dir src --map-prefix "/old=$PWD/src")" "$path 0 0"
    done
    ln -s ../open.c src/fair.c
    program_naming "$PWD/src/fair.c"
    ran_by "uid=$NOBODY"
    same "$(showings)" 3
}

@test "a debug link and a .dwo file are opened only if the user could read them" {
    admit_other_users
    lines() {
        everprof report --by line --format json "$@" 2>said | jq -r '.rows[0].line'
    }
    program_naming a.c
    objcopy --only-keep-debug app app.debug
    objcopy --strip-debug --add-gnu-debuglink=app.debug app
    ran_by "uid=$NOBODY"
    same "$(lines)" 1
    chmod 600 app.debug
    same "$(lines)" null
    contains "$(<said)" "app.debug was not used"
    same "$(lines --debug-dir "$PWD")" 1

    printf '%s\n' 'volatile int sink;' \
        'static inline __attribute__((always_inline)) void inner(void) { sink++; }' \
        'int main(void) { inner(); return 0; }' >a.c
    cc -g -O1 -gsplit-dwarf -c a.c
    cc -o app a.o
    rm -r store
    make_store <<END
event cpu-clock
task t pid=1 uid=$NOBODY
image i elf=$PWD/app
slice 2026-03-01T10:00:00Z stacks=1
count t i main+1 5
END
    contains "$(everprof export --format folded)" inner
    chmod 600 a.dwo
    same "$(everprof export --format folded 2>said | grep -c inner)" 0
}
