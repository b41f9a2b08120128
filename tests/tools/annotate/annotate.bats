#!/usr/bin/env bats
# everprof annotate, on real programs with scripted samples.

load ../reading

# The samples in the first event's column of a listing on stdin.
column_sum() {
    awk '/^ +[0-9.]+% +[0-9]+ / { sum += $2 } END { print sum + 0 }'
}

# squeezed ARGUMENT...: a listing with single spaces. Its messages are in the file `said`.
squeezed() {
    everprof annotate "$@" 2>said | tr -s ' '
}

# store_of PROGRAM SAMPLES...: each is "OFFSET NUMBER [event=NAME]".
store_of() {
    make_store < <(
        printf '%s\n' "event cpu-clock" "event page-faults" "task t pid=1" "image i elf=$PWD/$1" \
            "slice 2026-03-01T10:00:00Z"
        printf 'count t i %s\n' "${@:2}"
    )
}

@test "source lines have their samples, and the hottest function comes first" {
    compiled_store
    run -0 squeezed hot
    contains "$output" "hot in $PWD/hot: 70.0% of cpu-clock (70 samples)"
    contains "$output" $' 70.0% 70 2 void hot(void) {\n 3 sink++;'
    contains "$output" " 25.0% 25 5 void cold(void) {"
    same "$(grep -o '^[a-z_]* in' <<<"$output" | xargs)" "hot in cold in _start in"
    same "$(grep warning said | grep -v 'lacks checksums')" ""
}

@test "every view accounts for every sample" {
    compiled_store
    for view in "" --source --asm "--source --asm" --full "--full --asm" "--full --source" \
        "--top 1" "--context 0" "--full --top 2"; do
        # shellcheck disable=SC2086 # several words
        same "$view $(everprof annotate hot $view | column_sum)" "$view 100"
    done
    contains "$(squeezed hot --top 1)" "30.0% 30 (2 more functions"
    same "$(everprof annotate --symbol cold | column_sum)" 25
}

@test "each event has its columns" {
    compiled_store
    rm -r store
    store_of hot "hot 3 event=cpu-clock" "cold 1 event=cpu-clock" "cold 8 event=page-faults"
    run -0 squeezed hot
    contains "$output" "cpu-clock samples page-faults samples"
    contains "$output" " 25.0% 1 100.0% 8 5 void cold(void) {"
}

@test "instructions are those that objdump finds, and targets are named" {
    printf '%s\n' 'void leaf(void) {}' 'int main(int n, char **v) {' 'while (n--)' 'leaf();' '}' >p.c
    cc -g -o p p.c
    store_of p "main 5"
    run -0 squeezed p --asm --full
    same "$(sed -nE 's/^( 100.0% 5)? ([0-9a-f]+)>? [|a-z].*/\2/p' <<<"$output")" \
        "$(objdump --no-show-raw-insn --disassemble=main p | sed -nE 's/^ +([0-9a-f]+):.*/\1/p')"
    contains "$output" " <leaf>"
    target=$(sed -nE 's/.* ([0-9a-f]+) <\+0x[0-9a-f]+>.*/\1/p' <<<"$output" | head -n 1)
    contains "$output" " $target> "
    [[ $(squeezed p --asm --source --full) == *"p.c:4 leaf();"*"<leaf>"* ]]
}

@test "cold stretches are left out, but for the context" {
    { echo 'int main(void) {' && printf '// %s\n' {2..40} && echo 'return 0; }'; } >p.c
    cc -g -o p p.c
    store_of p "main 5" "main+$(($(nm -S -t d p | awk '$4 == "main" { print $2 + 0 }') - 1)) 5"
    numbers() { squeezed p "$@" | sed -nE 's/^( 50.0% 5)? ([0-9]+|\.\.\.)( .*)?$/\2/p' | xargs; }
    same "$(numbers)" "1 2 3 4 ... 38 39 40 41"
    same "$(numbers --context 0)" "1 ... 41"
    same "$(numbers --full)" "$(echo {1..41})"
    contains "$(squeezed p --asm --context 0)" $'\n ...\n'
}

@test "moved sources are found by folder or by prefix" {
    compiled_store
    mkdir -p "moved here/src" && mv hot.c "moved here/src"
    contains "$(squeezed hot --source)" " 70.0% 70 2"
    contains "$(<said)" "cannot find $PWD/hot.c; say where it is now with --source-dir"
    for option in "--source-dir=moved here/src/" "--map-prefix=$PWD/=moved here/src"; do
        contains "$(squeezed hot "$option")" "70 2 void hot(void) {"
        same "$(grep warning said | grep -v 'lacks checksums')" ""
    done
    mkdir "moved here/${PWD##*/}" && mv "moved here/src/hot.c" "moved here/${PWD##*/}"
    contains "$(squeezed hot --source-dir "moved here")" "70 2 void hot(void) {"
}

@test "many missing sources get few warnings" {
    for n in {1..9}; do printf '#line 1 "gone%s.c"\nvoid f%s(void) {}\n' "$n" "$n"; done >p.c
    cc -g -shared -o p p.c
    store_of p f{1..9}" 1"
    same "$(squeezed p --source | grep -c 'gone..c (not read)')" 9
    same "$(grep -c 'cannot find' said) $(grep -c 'further sources' said)" "5 1"
}

@test "a source that is newer than its binary, or too short for it, gets one warning" {
    compiled_store
    touch -d '1 minute' hot.c
    same "$(squeezed hot | column_sum)" 100
    same "$(grep -c "hot.c is newer than $PWD/hot" said)" 1
    echo >hot.c && touch -d '1 hour ago' hot.c
    same "$(squeezed hot | column_sum)" 100
    contains "$(<said)" "hot.c is too short"
}

# warnings_of PROGRAM: what each view that shows source says about p.c, a line for each.
warnings_of() {
    local view
    for view in annotate "annotate --source --asm" "annotate --full" "opannotate -s" \
        "opannotate -s -a"; do
        # shellcheck disable=SC2086 # several words
        everprof $view "$1" 2>&1 >/dev/null | grep 'warning.*p\.c' || true
    done
}

@test "a source's checksum decides whether it was edited, and the files' times do not" {
    for assembler in -fintegrated-as -fno-integrated-as; do
        echo 'int main(void) { return 0; }' >p.c
        clang -gdwarf-5 "$assembler" -o p p.c
        rm -rf store && store_of p "main 5"
        touch -d '1 minute' p.c
        same "$(warnings_of p)" ""
        sed -i s/0/1/ p.c && touch -d '1 hour ago' p.c
        same "$(warnings_of p | grep -c "p.c is not the text that was compiled into $PWD/p,")" 5
    done
}

@test "a source with no checksum is never taken on trust, however new the binary" {
    echo 'int main(void) { return 0; }' >p.c
    cc -gdwarf-4 -o built p.c
    sed -i s/0/1/ p.c && touch -d '1 hour ago' p.c
    cp built p
    store_of p "main 5"
    same "$(warnings_of p | grep -c "p.c cannot be shown to match $PWD/p,")" 5
}

@test "line ends and a byte order mark change nothing" {
    compiled_store
    clean=$(everprof annotate hot --full)
    { printf '\xef\xbb\xbf' && sed 's/$/\r/' hot.c; } >saved && mv saved hot.c
    same "$(everprof annotate hot --full)" "$clean"
}

@test "source text and names cannot act on a terminal" {
    printf 'int main(void) { /* \033[2J \377 \342\200\256 */ }\n' >$'p\033.c'
    cc -w -g -o $'p\a' $'p\033.c'
    store_of $'p\a' "main 5"
    for view in --full --asm; do
        run -0 everprof annotate --symbol main --source "$view"
        contains "$output" '/* \x1b[2J '$'\xef\xbf\xbd'' \u202e */'
        [[ $output != *[$'\033\a']* ]]
    done
}

@test "without lines there are instructions, and --source says what to do" {
    echo 'int main(void) {}' >p.c
    cc -o p p.c
    store_of p "main 5"
    same "$(squeezed p | column_sum)" 5
    contains "$(<said)" "build it with -g"
    refused 1 "it has no line numbers; build it with -g" annotate p --source
}

@test "another build at the image's path is never shown in its place" {
    compiled_store
    mkdir old && mv hot old
    cc -g -O2 -o hot hot.c
    refused 1 "put that build back, or in a folder given with --debug-dir" annotate hot --asm
    refused 1 "its instructions are gone" annotate hot
    same "$(everprof annotate hot --asm --debug-dir old | column_sum)" 100
}

@test "among other images, those with no code keep their samples" {
    compiled_store
    usual_store
    same "$(squeezed '*' --top 0 --asm | column_sum)" "$(selected '*')"
    contains "$(<said)" "[kernel]: the kernel patches its code"
}

@test "code for another architecture has its source, and a clear error for its instructions" {
    [[ $(uname -m) == x86_64 ]] || skip "arm64 is this machine's own architecture"
    command -v aarch64-linux-gnu-gcc || skip "aarch64-linux-gnu-gcc is not installed"
    echo 'int main(void) {}' >p.c
    aarch64-linux-gnu-gcc -g -shared -nostdlib -o p p.c
    store_of p "main 5"
    contains "$(squeezed p)" "5 1 int main(void) {}"
    refused 1 "its code is for arm64, which this machine's libopcodes cannot" annotate p --asm
}

@test "mistakes in the options are named" {
    compiled_store
    refused 2 "say what to annotate" annotate
    refused 2 "--context takes a number of lines, not '-1'" annotate hot --context=-1
    refused 2 "drop it or --context" annotate hot --full --context 2
    refused 2 "--map-prefix takes OLD=NEW" annotate hot --map-prefix /a
    refused 2 "there is no folder 'gone'" annotate hot --source-dir gone
    refused 1 "cold" annotate hot --symbol colt
}
