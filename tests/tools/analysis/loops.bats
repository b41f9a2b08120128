#!/usr/bin/env bats
# Loops, in report, annotate and xml: real code, with scripted samples.

load ../reading

SOURCE=$BATS_TEST_DIRNAME/loops.c

# Gives each call to depthN in the program `p` 10^N samples.
sample_calls() {
    rm -rf store
    make_store < <(
        printf '%s\n' "event cpu-clock" "task t pid=1" "image i elf=$PWD/p" \
            "slice 2026-03-01T10:00:00Z"
        "${OBJDUMP:-objdump}" -d --prefix-addresses p |
            sed -nE 's/^[0-9a-f]+ <([^>]+)>.*<depth([0-9])>$/\1 \2/p' |
            awk '{ print "count t i", $1, 10 ^ $2 }'
    )
}

build() {
    "$@" -g -nostdlib -fno-stack-protector -Wl,-e,nested -o p "$SOURCE"
    sample_calls
}

line_of() {
    grep -n -m 1 -F "$1" "$SOURCE" | cut -d : -f 1
}

# loops FUNCTION: "depth own total" of each of its rows, sorted.
loops() {
    jq -r --arg name "$1" '[.rows[] | select(.symbol == $name) |
        "\(.depth) \(.samples) \(.total_samples)"] | sort | join("|")' loops.json
}

# check_program COMPILER...: at both levels, each loop is found, and nothing else.
check_program() {
    for level in -O0 -O2; do
        echo "$* $level"
        build "$@" "$level"
        everprof report --by loop --format json >loops.json
        jq -e '([.rows[].samples] | add) == .selected' loops.json
        same "$(loops nested)" "0 1 1|1 10 1110|2 100 1100|3 1000 1000"
        same "$(loops siblings)" "0 1 1|1 10 10|1 10 210|2 100 100|2 100 100"
        same "$(loops unlikely)" "1 20 20"
        same "$(loops inlined)" "0 1 1|1 10 10"
        [[ $(loops switches) =~ ^0\ [0-9\ ]+(\|1\ [0-9\ ]+){2}$ ]]
        same "$(everprof report --by loop,address --format json |
            jq -c '[.rows[] | select(.samples > 0 and .samples != pow(10; .depth))]')" "[]"
        # A loop's lines hold its body and lie in its function, also where that was inlined.
        jq -e --argjson start "$(line_of 'void nested')" --argjson body "$(line_of 'depth3(3)')" \
            --argjson helper "$(line_of 'void helper')" --arg file "$(realpath "$SOURCE")" '.rows |
            (map(select(.depth == 3))[0] | .loop_file == $file and .first_line >= $body - 1 and
                .first_line <= $body and .last_line == $body + 1) and
            (map(select(.symbol == "nested" and .depth == 1))[0] | .first_line > $start and
                .first_line < $body and .last_line == $body + 3) and
            (map(select(.symbol == "inlined" and .depth == 1))[0] | .first_line > $helper and
                .last_line == $helper + 3)' loops.json
    done
}

need_x86() {
    [[ $(uname -m) == x86_64 ]] || skip "this machine is not x86-64"
}

need_arm64() {
    command -v aarch64-linux-gnu-gcc || skip "aarch64-linux-gnu-gcc is not installed"
    OBJDUMP=aarch64-linux-gnu-objdump
}

# assemble LINE...: as the function `f`.
assemble() {
    need_x86
    printf '%s\n' '.macro function name' '.type \name, @function' '\name:' .endm \
        'function depth0; ret' 'function depth1; ret' 'function abort; jmp *%rax' \
        'function die; ud2' 'function f' "$@" 'function end; ret' >p.s
    cc -nostdlib -Wl,-e,0 -o p p.s
    sample_calls
}

@test "gcc's loops are found" {
    check_program gcc -fPIE -pie
    check_program gcc -fno-PIE -no-pie
}

@test "clang's loops are found" {
    check_program clang -fPIE -pie
    check_program clang -fno-PIE -no-pie
}

@test "gcc's loops are found in arm64 code" {
    need_arm64
    check_program aarch64-linux-gnu-gcc
}

@test "clang's loops are found in arm64 code" {
    need_arm64
    check_program clang --target=aarch64-linux-gnu -fuse-ld=lld
}

@test "a loop that runs through a cold part is one row of its function" {
    need_x86
    build gcc -O2
    contains "$(rows .symbol,.samples)" "unlikely.cold 10"
    same "$(rows .symbol,.depth,.samples --by loop --symbol 'unlikely*')" "unlikely 1 20"
}

@test "a jump backwards is no loop, nor is a way through a call that does not return" {
    assemble 'jmp 2f' '1: call depth0' ret '2: call depth0' 'je 1b' 'jg 3f' 'call abort' 'jmp 2b' \
        '3: call die' 'jmp 2b'
    same "$(rows .depth,.samples --by loop)" "0 2"
}

@test "a long function with no way out, or one that is declared noreturn, closes no loop" {
    assemble '1: call depth0' 'call stop' 'jmp 1b' 'function stop' '.fill 4000, 1, 0x90' ud2
    same "$(rows .depth --by loop)" 0
    printf '%s\n' 'void depth0(void) {} _Noreturn void quit(void);' 'void f(void) { depth0();' \
        '__asm__ volatile("1: call depth0; call quit@PLT; jmp 1b"); quit(); }' >p.c
    cc -g -shared -fPIC -fno-semantic-interposition -Wl,-Bsymbolic -o p p.c
    sample_calls
    same "$(rows .depth --by loop)" 0
    strip -g p
    same "$(rows .depth --by loop)" "1|0"
}

@test "a cycle with two ways in is one irreducible loop" {
    assemble 'je 2f' '1: call depth1' '2: call depth1' 'jne 1b' 'call depth0' ret
    same "$(rows .depth,.entries,.samples --by loop)" "1 2 20|0 null 1"
}

@test "padding is no way into a loop, and a call through a register is no way around one" {
    assemble 'jmp 2f' nop '1: call depth1' '2: jne 1b' '3: call depth0' 'pop %rbx' 'jmp *%rax' \
        'jmp 3b'
    same "$(rows .depth,.entries,.samples --by loop)" "1 1 10|0 null 1"
}

@test "text gives a loop's lines, depth and samples, and an outer loop needs none of its own" {
    build cc -O0
    everprof report --by loop --symbol nested | tr -s ' ' >text
    grep -E '^ 0.9% 10 99.9% 1110 loops.c:[0-9]+-[0-9]+ \(depth 1, at 0x[0-9a-f]+\) nested$' text
    grep -Fx ' 0.1% 1 0.1% 1 (no loop) nested' text
    contains "$(everprof report --by loop --format csv)" "loop,parent_loop,depth,entries,"
    assemble '1: nop' '2: call depth1' 'jne 2b' 'jg 1b' ret
    same "$(rows .depth,.samples,.total_samples --by loop)" "2 10 10|1 0 10"
    same "$(rows .parent_loop --by loop)" "$(rows .loop --by loop | cut -d '|' -f 2)|null"
}

@test "where the code is gone, loops are unknown and the rows still add up" {
    usual_store
    run -0 everprof report --by loop
    contains "$output" "/opt/app/bin/app: its loops are unknown: its instructions are gone"
    everprof report --by loop --format json |
        jq -e '([.rows[].samples] | add) == 1000 and all(.rows[]; .depth == null)'
    refused 2 "for a call graph, use --by line" report --by loop --inclusive
}

@test "annotate lists the loops, and draws a bar for each beside their code" {
    build cc -O0
    for view in --source --asm "--source --full"; do
        # shellcheck disable=SC2086 # several words
        everprof annotate --symbol nested $view | tr -s ' ' >text
        grep -E '^ loop loops.c:.*depth 2.*: 99.0% in all, 9.0% its own$' text
        grep -E ' 1000 [0-9a-f]+>? \|\|\| .*depth3' text
        grep -E ' 10 [0-9a-f]+>? \| .*depth1' text
        grep -E ' 1 [0-9a-f]+>? [^|]*depth0' text
    done
}

@test "loops in XML are valid, and add up to their symbols" {
    build cc -O2
    usual_store
    for separate in "" --separate=thread; do
        everprof xml --all --detail loop $separate -o p.xml
        xmllint --noout --schema "$ROOT/schema/everprof.xsd" p.xml
        python3 "$ROOT/tests/tools/xml/xml_sums.py" p.xml
    done
    loop='//d[@sym = //sym[@name = "nested"]/@id]/loop'
    same "$(xmllint --xpath "concat(${loop}[2]/@depth, ' ', ${loop}[2]/@n, ' ', ${loop}[2]/@total-n,
        ' ', ${loop}[2]/@parent = ${loop}[1]/@at, ' ', ${loop}[4]/@depth)" p.xml)" "2 100 1100 true 0"
    refused 2 "--calls cannot go with --detail loop" xml --all --detail loop --calls
}
