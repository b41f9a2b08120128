#!/usr/bin/env bats
# The installed libeverprof, and examples/rows.c built against it through pkg-config.

load ../../tools/reading

setup_file() {
    export INSTALLED=$BATS_FILE_TMPDIR/prefix EXAMPLE=$BATS_FILE_TMPDIR/rows
    export LIBRARY=$INSTALLED/lib/libeverprof.so PKG_CONFIG_PATH=$INSTALLED/lib/pkgconfig
    make -s BUILD="$BUILD" PREFIX="$INSTALLED" install >/dev/null
    build cc -std=c99 -o "$EXAMPLE" examples/rows.c
}

build() {
    local flags
    read -ra flags < <(pkg-config --cflags --libs everprof)
    "$@" -pedantic-errors -Wall -Wextra -Werror ${SANITIZE:+"-fsanitize=$SANITIZE"} "${flags[@]}" \
        -Wl,-rpath,"$INSTALLED/lib"
}

# agrees KEYS [SELECTOR VALUE]...: the example prints the rows of the JSON report.
agrees() {
    local flags=() i
    for ((i = 2; i < $#; i += 2)); do
        flags+=("--${!i}" "${@:i+1:1}")
    done
    everprof report --format json --by "$1" "${flags[@]}" 2>/dev/null |
        jq -r '.rows[] | del(.percent) | (.[] | arrays) |= (if . == [] then null else join(" < ") end) |
            [to_entries[] | "\(.key)=\(.value // "?")"] | join("\t")' >expected
    [ -s expected ]
    "$EXAMPLE" store "$@" >got
    cut -f2- got | diff expected -
}

@test "the example's rows are those of the JSON report, by every key" {
    make_store <<END
$(declarations)
slice 2026-03-01T10:00:00Z per-cpu=1
count main app parse+1 400 cpu=0
count worker libc memcpy 100 cpu=1
count main app _ZN2ns4scanEPKc 100 cpu=1
seal
slice 2026-03-01T10:01:00Z per-cpu=1
count main app 0x9000 95 cpu=0
count db db query 200 cpu=2
count db kernel schedule 100 cpu=2
count db nowhere 0 5 cpu=2
END
    # Loops need a disassembler, which the library does not have, and only waits have a state.
    local keys
    keys=$(everprof report --by '?' 2>&1 | sed -n 's/.*choose from //p' | tr -d , | sed 's, loop,,; s, state,,')
    contains "$keys" "image symbol"
    for key in $keys process,thread unit,image,symbol; do
        agrees "$key"
    done
    same "$("$EXAMPLE" store symbol | head -1)" \
        $'40.0%\tevent=cpu-clock\tsymbol=parse\tsamples=400\tcount=400000\tfunction_address=?'
}

@test "selectors mean what they do on the command line" {
    usual_store
    agrees symbol image app image 'libc*' pid 7-8
    agrees symbol since 2026-03-01T10:00:10Z until '2026-03-01 10:01'
    agrees thread unit app exclude-image libc.so.6
    agrees image container 0123 symbol memcpy
    agrees app symbol ns::scan event cpu-clock
}

@test "source lines and several events agree too" {
    compiled_store
    make_store <<END
event cycles period=7
task t pid=1
image hot elf=$PWD/hot
slice 2026-03-01T11:00:00Z
count t hot cold 9000
END
    agrees line,symbol
    contains "$(<got)" $'event=cpu-clock\tfile='"$PWD"$'/hot.c\tline=2\tsymbol=hot'
    contains "$(<got)" $'100.0%\tevent=cycles'
}

@test "awkward names come back safe to print" {
    awkward_store
    agrees image,symbol,process
}

@test "a failure is text for the caller, and the library prints nothing" {
    usual_store
    mkdir empty
    run -1 "$EXAMPLE" empty image
    [[ ${#lines[@]} == 1 && $output == "rows: "*empty* ]]
    run -1 "$EXAMPLE" store image,colour
    [[ ${#lines[@]} == 1 && $output == "rows: the grouping has no 'colour'; choose from image, "* ]]
    run -1 "$EXAMPLE" store image since now until 1h
    [[ ${#lines[@]} == 1 && $output == "rows: the range is empty"* ]]
}

@test "an empty selection has no rows, and a notice with the nearest names" {
    usual_store
    run -0 --separate-stderr "$EXAMPLE" store symbol symbol prase
    # shellcheck disable=SC2154 # set by run
    [[ -z $output && $stderr == "rows: no symbol matches 'prase'"*parse* ]]
}

@test "a remedy names selectors, and no flag" {
    usual_store
    run -0 "$EXAMPLE" store symbol image db
    [[ $output == *"selecting the app db adds"* && $output != *--* ]]
    run -0 "$EXAMPLE" store symbol until 2001-01-01
    [[ $output == *"so widen the range" ]]
    run -1 "$EXAMPLE" store cpu
    [[ $output == *"per-cpu = yes in everprof.conf" ]]
}

@test "damage to any file of a store gives a warning or an error, and no other output" {
    usual_store whole
    local file harm status warned=0
    while read -r file; do
        for harm in cut overwrite; do
            rm -rf store && cp -r whole store
            if [[ $harm == cut ]]; then
                truncate -s /2 "store/$file" && truncate -s -9 "store/$file"
            else
                printf 'damaged!' | dd of="store/$file" bs=1 conv=notrunc status=none \
                    seek=$(($(stat -c %s "store/$file") / 2))
            fi
            status=0
            "$EXAMPLE" store image,symbol,line >out 2>err || status=$?
            ((status <= 1))
            same "$(grep -v '^rows: ' err; grep -v $'%\tevent=' out)" ""
            ((status == 0)) || [ -s err ]
            if grep -q '^rows: warning: ' err; then warned=$((warned + 1)); fi
        done
    done < <(find whole -type f -size +0 -printf '%P\n')
    ((warned >= 4))
}

@test "the header compiles as C++, needs no GLib, and pkg-config gives the library's version" {
    printf '%s\n' '#include <everprof.h>' '#include <stdio.h>' \
        'int main() { puts(everprof_version()); return EVERPROF_UNKNOWN == 0; }' >version.cc
    build c++ -std=c++11 -o version version.cc
    same "$(./version)" "$(pkg-config --modversion everprof)"
    same "everprof $(./version)" "$(everprof --version)"
    same "$(pkg-config --cflags --libs everprof | xargs)" \
        "-I$INSTALLED/include -L$INSTALLED/lib -leverprof"
}

@test "it exports the header's functions, each with a version and a manual entry, and no more" {
    grep -E '^[a-zA-Z]' "$INSTALLED/include/everprof.h" | grep -oP 'everprof_\w+(?=\()' | sort >declared
    nm -D --defined-only "$LIBRARY" | awk '$2 != "A" { print $3 }' >exported
    same "$(grep -v @@EVERPROF_ exported)" ""
    cut -d@ -f1 exported | sort | diff declared -
    grep -oP 'everprof_\w+' "$INSTALLED/share/man/man3/libeverprof.3" | sort -u | diff declared -
}

@test "every symbol that was ever released is still there" {
    nm -D --defined-only "$LIBRARY" | awk '{ sub("@@", "@"); print $3 }' | sort >exported
    awk '/^ / { print $1 }' "$ROOT/debian/libeverprof1.symbols" | grep ^everprof_ | sort >released
    [ -s released ]
    same "$(comm -23 released exported)" ""
}

@test "it imports nothing that prints, exits or changes the process" {
    [[ -z ${SANITIZE:-} ]] || skip "a sanitizer brings imports of its own"
    nm -D --undefined-only "$LIBRARY" | awk '{ sub("@.*", ""); print $2 }' >imports
    grep -qx g_malloc imports
    local printing='std(out|err)|(__)?v?[fd]?printf(_chk)?|f?puts|putchar|perror|v?(err|warn)x?|error'
    local logging='(__)?syslog.*|g_(print|printerr|log.*|warn.*|return_if_fail.*|assertion.*)'
    local ending='_?[eE]xit|abort|raise|__assert_fail'
    local changing='signal|sigaction|(g_)?setenv|setlocale|chdir|umask|mallopt|setrlimit.*|fork'
    same "$(grep -xE "$printing|$logging|$ending|$changing" imports)" ""
}

@test "it loads none of the libraries that only the programs need" {
    run -0 ldd "$LIBRARY"
    contains "$output" libglib
    same "$(grep -E 'lib(opcodes|bfd|systemd|xml2|pfm|protobuf|json)' <<<"$output")" ""
}
