#!/usr/bin/env bats
# Libraries that are mapped from inside another file.

load ../profiling

TURNS=300000000

# library NAME: NAME.so, which needs no loader. Its function NAME loops in line 3 of NAME.c.
library() {
    cat >"$1.c" <<END
const char padding[200000] = {1};
__attribute__((noinline)) static void $1(long n) {
    for (volatile long i = 0; i < n; i++) continue;
}
void enter(long n) { $1(n); __asm__ volatile(""); }
END
    gcc -O1 -g -fomit-frame-pointer -shared -nostdlib -fPIC "$1.c" -o "$1.so"
}

# pack ARCHIVE NAME...: a zip archive of those libraries, each at an offset that NAME.at holds.
pack() {
    /usr/bin/python3 - "$@" <<'END'
import struct, sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as archive:
    for name in sys.argv[2:]:
        entry = zipfile.ZipInfo(name)
        start = archive.fp.tell() + 30 + len(name) + 4
        gap = -start % 65536 % 65532
        entry.extra = struct.pack("<HH", 0xD935, gap) + bytes(gap)
        archive.writestr(entry, open(name + ".so", "rb").read())
        print(start + gap, file=open(name + ".at", "w"))
END
}

# run_from FILE NAME: maps only the page that has the library's code, as a loader would.
run_from() {
    local entry page
    page=$(getconf PAGESIZE)
    entry=$(objdump -F --disassemble=enter "$2.so" | sed -n 's/.*<enter> (File Offset: \(.*\)):/\1/p')
    [[ -e run_at ]] || gcc -D_GNU_SOURCE -O1 "$SOURCES/run_at.c" -o run_at
    ./run_at "$1" $(($(<"$2.at") + entry / page * page)) "$page" $((entry % page)) "$TURNS"
}

# has_line FILE NAME
has_line() {
    read_profile --by image,symbol,line
    at_least 90 ".file == \"$PWD/$2.c\" and .line == 3" "file(\"$1\") and .symbol == \"$2\""
}

@test "two libraries in one zip archive have their own names, lines and callers" {
    library first
    library second
    pack app.zip first second
    # The stacks of other programs would fill the queue in which these wait for their rules.
    start_sampling --stacks=unwind --rate=499 --stack-size=4K --app="$PWD/*"
    run_from app.zip first
    run_from app.zip second
    profile
    at_least 95 '.symbol == "first" or .symbol == "second"' 'file("app.zip")'
    has_line app.zip first
    has_line app.zip second
    everprof export --format folded --app "$PWD/*" >stacks
    grep -q ';main;enter;first ' stacks
    grep -q ';main;enter;second ' stacks
    everprof check

    find "$EVERPROF_STORE/images" -name binary -delete
    has_line app.zip second
}

@test "a library that is appended to a program is the same image as on its own" {
    library appended
    cp spin bundle
    truncate -s %65536 bundle
    stat -c %s bundle >appended.at
    cat appended.so >>bundle
    start_sampling
    run_from bundle appended
    ./steps call ./appended.so enter "$TURNS"
    profile
    (($(distinct image_id '.symbol == "appended"') == 1))
    none 'file("bundle") and .symbol == null'
    [[ $(listed "$PWD/bundle" image_id) == "$(listed "$PWD/appended.so" image_id)" ]]
}
