#!/usr/bin/env bats
# Real Node.js, with no flag for the profiler: the host's, and conda-forge's NODE_VERSIONS.
# shellcheck disable=SC2030,SC2031,SC2034 # the helpers that it loads share its variables

load ../../stacks

TSC=/usr/share/nodejs/typescript/lib/tsc.js
ANONYMOUS='\(anonymous\)[^;]*'

setup_file() {
    local version prefix status
    NODES=$(command -v node)
    for version in ${NODE_VERSIONS-18 20 22 24}; do
        [[ $(node --version) != v$version.* ]] || continue
        prefix=$("$ROOT/scripts/conda-prefix" "nodejs=$version") && status=0 || status=$?
        if ((status == 77)); then
            echo "# Node.js $version is not tested, since micromamba is not installed" >&3
        else
            ((status == 0))
            NODES+=" $prefix/bin/node"
        fi
    done
    export NODES
    BY_CPU_TIME=(--event=cpu-clock "--rate=$RATE" '--app=*/node')
    start_shared_daemon
}

teardown_file() {
    stop_shared_daemon
}

setup() {
    cd -P "$BATS_TEST_TMPDIR" || return
    cp "$BATS_TEST_DIRNAME"/node/*.js .
    STARTED=()
}

# run_to_gate COMMAND...: the command stops at the gate `finished`. Sets PID, and makes `folded`.
run_to_gate() {
    echo "$*"
    background "$@"
    PID=$!
    finish_at_gate --pid "$PID"
}

finish_at_gate() {
    reached finished
    everprof dump
    rm finished
    wait "$PID"
    everprof export --format=folded "$@" >folded
}

line_of() {
    grep -h -n -m1 -F "$1" ./*.js | cut -d: -f1
}

# most_of PERCENT PART WHOLE: of the 20 or more samples whose stack matches PART, so many match WHOLE.
most_of() {
    local part whole
    part=$(stacks "$2") whole=$(stacks "$3")
    ((part >= 20 && 100 * whole >= $1 * part)) && return
    echo "$whole of the $part samples in /$2/ are in /$3/:" >&2
    grep -E -- "${2%$}" folded | head -20 | rev | cut -c -400 | rev >&2
    return 1
}

# has_split SELECTOR...: of a run of split.js.
has_split() {
    local total small
    total=$(stacks ';Cart\.total(;|$)') small=$(stacks ';größe(;|$)')
    most_of 70 ';work(;|$)' ";work;$ANONYMOUS;(Cart\\.total|größe)(;|\$)"
    about "$small" $(((total + small) / 4))
    (($(stacks ":$(line_of 'first step')\\);größe|:$(line_of 'second step')\\);Cart") == 0))

    everprof report --format json --inclusive --by function,line "$@" >profile.json
    jq -e --arg file "$PWD/split.js" --argjson first "$(line_of 'Cart.prototype.total')" \
        '[.rows[] | select(.function == "Cart.total") | [.language, .function_file, .function_line]]
         | unique == [["javascript", $file, $first]]' profile.json
    at_least 60 ".line == $(line_of '// in total')" '.function == "Cart.total"'
    at_least 60 ".line == $(line_of '// in work')" '.function == "work"'
}

@test "interpreted, baseline and optimized code have their functions, lines and callers" {
    local node tier
    for node in $NODES; do
        for tier in '--no-opt --no-sparkplug' '--no-opt --always-sparkplug' --no-concurrent-recompilation; do
            [[ $("$node" -p process.config.variables.v8_enable_maglev) != *1* ]] || tier+=' --no-maglev'
            # shellcheck disable=SC2086
            run_to_gate "$node" $tier split.js 500 finished
            has_split --pid "$PID"
            most_of 90 ';work(;|$)' '^[^;]*;_start;.*;work(;|$)'
        done
        # Optimized code has `mix` only inlined.
        most_of 30 ';Cart\.total(;|$)' ';Cart\.total;mix(;|$)'
    done
}

@test "regular expressions and WebAssembly have their callers, and Maglev's calls their inlined ones" {
    local node
    for node in $NODES; do
        run_to_gate "$node" --allow-natives-syntax others.js finished
        most_of 70 ';matching(;|$)' '_start;.*;repeat;matching;.*\[anonymous\]$'
        most_of 70 ';spinning(;|$)' '_start;.*;repeat;spinning;.*\[webassembly\]$'
        most_of 90 ';callee(;|$)' ';repeat;caller;inlined;callee(;|$)'
        everprof report --format json --inclusive --by function,line --pid "$PID" >profile.json
        at_least 80 ".line == $(line_of '// calls callee')" '.function == "inlined"'
        at_least 80 ".line == $(line_of '// calls inlined')" '.function == "caller"'
    done
}

@test "functions that are collected never lend their names to those that get their addresses" {
    local node
    for node in $NODES; do
        run_to_gate "$node" --expose-gc churn.js 1200 finished
        awk '{ n = $NF; digits = ""
               while (match($0, /;(run|outer|closure|leaf|each)[0-4]/)) {
                   digits = digits substr($0, RSTART + RLENGTH - 1, 1)
                   $0 = substr($0, RSTART + RLENGTH)
               }
               if (digits !~ /^(0*|1*|2*|3*|4*)$/) wrong += n; else if (length(digits) > 1) right += n }
             END { print right + 0 " right, " wrong + 0 " wrong"; exit wrong || right < 10 }' folded
    done
}

@test "a worker thread is named, in a container" {
    need_namespaces
    cat >worker.js <<'END'
new (require("worker_threads").Worker)("./split.js", { argv: process.argv.slice(2) });
END
    background unshare --mount --pid --fork --mount-proc node --no-opt worker.js 500 finished
    PID=$!
    reached finished
    local inner
    inner=$(pgrep -P "$PID")
    finish_at_gate --pid "$inner"
    has_split --pid "$inner"
    (($(stacks '_start;.*;work(;|$)') == 0))
}

# has_function NAME FLAG...: of `everprof report`.
has_function() {
    everprof dump
    everprof report --format json --inclusive --by function "${@:2}" |
        jq -e --arg name "$1" 'any(.rows[]; .function == $name)'
}

@test "processes that ran and collected before the daemon are named, also while they wait" {
    mkfifo input
    local collect='gc(); require("fs").writeFileSync(process.argv[1], "");' waiting
    background node --expose-gc -e "$collect (function awaitInput() { fs.readFileSync('input'); })()" blocked
    waiting=$!
    background node --expose-gc -e "$collect (function spin() { for (;;); })()" running
    PID=$!
    reached blocked
    reached running
    start_daemon --event=cpu-clock --rate=99 '--app=*/node'
    wait_until has_function spin --pid "$PID"
    need_helper
    wait_until has_function awaitInput --waits --pid "$waiting"
}

@test "the TypeScript compiler's functions are those of its perf map, and each is one frame" {
    echo 'export const list = [1, 2].map((x) => x + 1);' >input.ts
    echo 'process.on("exit", () => require("./gate.js").gate("finished"));' >stay.js
    run_to_gate node --perf-basic-prof --interpreted-frames-native-stack --initial-old-space-size=512 \
        -r ./stay.js "$TSC" --noEmit --lib es5 --typeRoots . input.ts
    mv "/tmp/perf-$PID.map" map
    everprof report --format json --inclusive --by function --pid "$PID" >profile.json
    jq -r --arg file "$TSC" '.rows[] | select(.function_file == $file)
        | "\(.function | sub("^[(]anonymous[)]$"; "")) \(.function_line)"' profile.json |
        sed -E 's/^(get|set) (.* )/\2/' | sort -u >ours
    sed -nE "s|^[^ ]* [^ ]* [A-Za-z]*:[~^+*]?'?(.*) $TSC:([0-9]+):[0-9]+\$|\\1 \\2|p" map |
        sed -E 's/^(get|set) (.* )/\2/' | sort -u >theirs
    (($(wc -l <ours) >= 50))
    comm -23 ours theirs | tee unknown
    [[ ! -s unknown ]]

    (($(stacks ";[A-Za-z][^; ]*;[A-Za-z]*:[~^+*][^;]* $TSC") == 0))
    everprof report --format json --by symbol --pid "$PID" >profile.json
    (($(samples ".symbol // \"\" | contains(\"$TSC\")") > 0))
}

@test "an unknown version gets native frames and a notice" {
    cat >node.c <<'END'
int _ZN2v88internal7Version6major_E = 99, _ZN2v88internal7Version6minor_E = 1, v8dbg_TaggedSize = 8;
int main(void) { for (volatile int i = 0;; i++); }
END
    gcc -rdynamic -o node node.c
    background ./node
    has_notice() {
        everprof status | grep -F "$PWD/node gets only native frames: it has V8 99.1"
    }
    wait_until has_notice
    everprof dump
    everprof export --format=folded --app "$PWD/node" >folded
    grep ';_start;.*;main ' folded
}
