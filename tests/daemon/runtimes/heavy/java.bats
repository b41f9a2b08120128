#!/usr/bin/env bats
# Real JVMs, with no flag for the profiler: the host's, and conda-forge's JAVA_VERSIONS.

load ../../stacks

FROM_MAIN='^java;.*;JavaMain;.*;call_stub;'

setup_file() {
    local version prefix status
    JAVAS=$(command -v java)
    for version in ${JAVA_VERSIONS-11 17 21 25}; do
        [[ $(java -version 2>&1) != *"version \"$version"[.\"]* ]] || continue
        prefix=$("$ROOT/scripts/conda-prefix" "openjdk=$version") && status=0 || status=$?
        if ((status == 77)); then
            echo "# Java $version is not tested, since micromamba is not installed" >&3
        else
            ((status == 0))
            JAVAS+=" $prefix/lib/jvm/bin/java"
        fi
    done
    export JAVAS CLASSPATH=$BATS_FILE_TMPDIR/classes LC_ALL=C.UTF-8
    javac -encoding UTF-8 --release 11 -d "$CLASSPATH" "$BATS_TEST_DIRNAME"/java/*.java
    mkdir "$BATS_FILE_TMPDIR/dropped"
    mv "$CLASSPATH"/Churn?P[io]ng.class "$BATS_FILE_TMPDIR/dropped"
}

setup() {
    cd -P "$BATS_TEST_TMPDIR" || return
    ln -s "$BATS_FILE_TMPDIR/dropped" .
    # shellcheck disable=SC2034 # background() adds to it
    STARTED=()
}

teardown() {
    end_started
    [[ -z ${PID:-} ]] || rm -f "/tmp/perf-$PID.map"
    stop_daemon
}

sample_java() {
    start_daemon --event=cpu-clock --rate=293 '--app=*/java' "$@"
}

start_program() {
    echo "$*"
    background "$@"
    PID=$!
}

# run_to_gate COMMAND...: the command stops at the gate `done`. Sets PID, and makes `folded`.
run_to_gate() {
    start_program "$@"
    finish_at_gate --pid "$PID"
}

finish_at_gate() {
    reached 'done'
    everprof dump
    rm 'done'
    wait "$PID"
    everprof export --format=folded "$@" >folded
}

line_of() {
    grep -n -m1 -F "$2" "$BATS_TEST_DIRNAME/java/$1.java" | cut -d: -f1
}

# has PATTERN: ten or more samples' stacks match.
has() {
    (($(stacks "$1") >= 10)) && return
    echo "too few samples are in /$1/:" >&2
    awk '{ print $NF, $0 }' folded | sort -rn | head -20 | sed 's/ .*call_stub/ /' | cut -c -400 >&2
    return 1
}

has_whole_stacks() {
    local broken
    broken=$(stacks '\[stack failed\]|\[stack cut\]|\[unnamed java\]')
    echo "$broken of $(stacks .) stacks are broken"
    ((5 * broken < $(stacks .))) || ! grep -E '\[(stack|unnamed)' folded | cut -c -300
}

has_split() {
    local chain='Split\.main;Split\.café𝒜;Split[$][$]Lambda\.applyAsInt;Split\.lambda[$]café𝒜[$]0;Split\.both'
    all_of ';call_stub;.*Split\.heavy' "$FROM_MAIN$chain;Split\.heavy"
    awk -v heavy="$(stacks ';Split\.heavy')" -v light="$(stacks ';Split\.light')" 'BEGIN {
        n = heavy + light; print heavy, light
        exit !(n >= 100 && (heavy / n - 0.75) ^ 2 < 25 * 0.75 * 0.25 / n) }'
    has_whole_stacks
}

@test "inlined methods get their known shares, and their callers have the right lines" {
    sample_java
    for java in $JAVAS; do
        run_to_gate "$java" Split 1000
        has_split
        everprof report --format json --pid "$PID" --callers Split.light --by function,line |
            jq -e --argjson line "$(line_of Split 'return light(')" \
                --argjson first "$(line_of Split 'value = heavy(')" '.rows | length == 1 and (.[0] |
                .function == "Split.both" and .language == "java" and .line == $line and
                .function_file == "Split.java" and .function_line == $first)'
    done
}

@test "the interpreter alone, and each compiler alone, give the same stacks" {
    sample_java
    for flag in -Xint -XX:TieredStopAtLevel=1 -XX:-TieredCompilation; do
        run_to_gate java "$flag" -XX:-UsePerfData Split 700
        has_split
        [[ $flag != -Xint ]] ||
            everprof report --format json --pid "$PID" --function Split.heavy --by function,line |
            jq -e --argjson line "$(line_of Split 'for (long turn')" '.rows[0].line == $line'
    done
}

@test "stubs, JNI, exceptions, deoptimised frames and virtual threads are unwound, with any collector" {
    local collectors=(-XX:+UseG1GC -XX:+UseParallelGC -XX:+UseZGC -XX:+UseSerialGC) n=0
    local work="${FROM_MAIN}Kinds\.main;Kinds\.repeat;Kinds[$][$]Lambda\.run"
    sample_java
    for java in $JAVAS; do
        start_program "$java" -Xmx256m "${collectors[n++ % 4]}" Kinds 300
        for gate in round{0..3}; do
            reached "$gate"
            everprof dump
            rm "$gate"
        done
        finish_at_gate --pid "$PID"
        has "$work;Kinds\.copies;(jbyte_disjoint_arraycopy|java\.lang\.System\.arraycopy)"
        has "$work;Kinds\.callsC;.*Deflater\.deflateBytesBytes;Java_java_util_zip_Deflater_"
        has "$work;Kinds\.dispatches;(vtable chunks|Kinds[$][$]Lambda\.size)"
        has "$work;Kinds\.fails;Kinds\.descend;"
        has "$work;Kinds\.allocates"
        all_of ';call_stub;.*Kinds\.loadsAndSpins' \
            "${FROM_MAIN}Kinds\.main;Kinds\.deoptimised;Kinds\.loadsAndSpins"
        if [[ $("$java" -version 2>&1) == *'version "2'* ]]; then
            has ';Kinds\.lambda[$]main[$][0-9]+;(Kinds\.yields;)+Kinds\.dispatches'
            has 'Continuation\.run;\[stack gap\];(Kinds\.yields;)+Kinds\.dispatches'
        fi
        has_whole_stacks
    done
}

@test "no sample gets the name of a class or of code that took the place of its own" {
    sample_java
    for java in $JAVAS; do
        run_to_gate "$java" -XX:ReservedCodeCacheSize=4m -XX:+UseSerialGC Churn
        # Each class runs in a thread of its name.
        everprof report --format json --pid "$PID" --by thread,function | jq -e '
            def n($thread; $class): [.rows[] | select(.thread_comm == $thread)
                | select(.function // "" | startswith("Churn$" + $class)) | .samples] | add // 0;
            [n("Ping"; "Pong"), n("Pong"; "Ping"), n("Ping"; "Ping"), n("Pong"; "Pong")]
            | debug | .[0] == 0 and .[1] == 0 and .[2] >= 10 and .[3] >= 10'
    done
}

@test "the hottest methods, their callers and their lines are those of Flight Recorder" {
    sed '/jdk.ExecutionSample/,/<\/event>/s/>[0-9]* ms</>3 ms</' \
        "$(dirname "$(readlink -f "$(command -v java)")")/../lib/jfr/profile.jfc" >often.jfc
    sample_java
    run_to_gate java -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints -Xbatch \
        -XX:-TieredCompilation -XX:CompileCommand=quiet '-XX:CompileCommand=compileonly,Mix::*' \
        '-XX:CompileCommand=compileonly,java.util.TreeMap::*' \
        '-XX:CompileCommand=compileonly,java.lang.Integer::*' \
        -XX:StartFlightRecording=settings=./often.jfc,filename=mix.jfr Mix 3000
    jfr print --json --stack-depth 64 --events jdk.ExecutionSample mix.jfr >recording.json
    everprof report --format json --pid "$PID" --by function,line >report.json
    python3 -I "$BATS_TEST_DIRNAME/flight_recording.py" recording.json report.json folded
}

@test "a JVM in a container that started before the daemon is named, and so are its waits" {
    unshare --mount --pid --fork true || skip "namespaces cannot be made here"
    start_program unshare --mount --pid --fork --kill-child --mount-proc java Split 1000 started
    reached started
    sample_java --waits=20
    jvm=$(pgrep -P "$PID")
    is_seen_waiting() {
        everprof dump
        everprof export --format=folded --waits --pid "$jvm" >folded 2>/dev/null
        (($(stacks "${FROM_MAIN}Split\.main;Gate\.pass;java\.lang\.Thread\.sleep.*JVM_Sleep") > 0))
    }
    if everprof status --format json | jq -e .helper.active; then
        wait_until is_seen_waiting
    fi
    rm started
    finish_at_gate --pid "$jvm"
    has_split
}

@test "with runtimes = none nothing is named, even by a perf map, and gaps are marked" {
    sample_java --runtimes=none
    run_to_gate java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit Split 500
    everprof dump
    everprof export --format=folded --pid "$PID" >folded
    grep -q Split.heavy "/tmp/perf-$PID.map"
    (($(stacks 'Split\.') == 0))
    has '\[stack (gap|failed)\];(.*;)?\[anonymous\]$'
}
