#!/usr/bin/env bats
# Real Node.js, a real JVM and Go, with the flags that docs/stacks.md gives.

load ../../../support/common

setup() {
    cd -P "$BATS_TEST_TMPDIR" || return
    cp "$BATS_TEST_DIRNAME"/{hot.js,Hot.java,Phases.java} .
}

teardown() {
    [[ -z ${PID:-} ]] || rm -f "/tmp/perf-$PID.map"
    [[ -z ${RUNNING:-} ]] || kill -KILL "$RUNNING" 2>/dev/null || true
    stop_daemon
}

# most_stacks PART WHOLE: of the 50 or more samples whose stack matches PART, nine in ten match
# WHOLE. The rest may fall where a function has not made its frame.
most_stacks() {
    everprof export --format=folded "${@:3}" >folded
    PART=$1 WHOLE=$2 awk '$0 ~ ENVIRON["PART"] { part += $NF; if ($0 ~ ENVIRON["WHOLE"]) whole += $NF }
        END { print whole " of " part; exit !(part >= 50 && whole >= 0.9 * part) }' folded || {
        grep -E "$1" folded | tail -5
        return 1
    }
}

# Low, so that the first stacks can wait some seconds for unwind data without being cut.
RATE=149
NODE_FLAGS=(--perf-basic-prof --interpreted-frames-native-stack --no-turbo-inlining)

@test "Node.js functions are named, with their callers, after the map has gone" {
    PID=$(everprof record "--rate=$RATE" -- node "${NODE_FLAGS[@]}" hot.js 1500)
    rm "/tmp/perf-$PID.map"
    most_stacks 'innerLoop [^;]*$' '^node[^;]*;_start;.*outerLoop .*;[^;]*innerLoop '
}

@test "Node.js in a container with a private /tmp is named" {
    unshare --mount --pid --fork true || skip "namespaces cannot be made here"
    start_daemon "--rate=$RATE"
    unshare --mount --pid --fork sh -c \
        "mount -t tmpfs none /tmp && exec node ${NODE_FLAGS[*]} - 2500" <hot.js
    everprof dump
    most_stacks 'innerLoop [^;]*$' 'outerLoop ' --symbol '*innerLoop*'
}

@test "Node.js functions are named by a jitdump, with no step after the run" {
    everprof record "--rate=$RATE" -- node --perf-prof "${NODE_FLAGS[@]:1}" hot.js 1000
    most_stacks 'innerLoop [^;]*$' '^node[^;]*;_start;.*outerLoop .*;[^;]*innerLoop '
}

JAVA_FLAGS=(-XX:+PreserveFramePointer -XX:CompileCommand=quiet '-XX:CompileCommand=dontinline,Hot::*')

@test "Java methods are named by the map that the JVM writes at exit, in earlier slices too" {
    javac Hot.java
    PID=$(everprof record "--rate=$RATE" --slice=500ms -- java "${JAVA_FLAGS[@]}" \
        -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit Hot 2000)
    most_stacks 'Hot.innerLoop[^;]*$' '^java;[^;]*clone.*JavaMain;.*Hot.innerLoop'
    everprof report --format json --image '[jit]' |
        jq -e '([.rows[] | select(.symbol) | .samples] | add) > 0.95 * .selected'
}

@test "Java methods are named with no map, and as the JVM's own map names them" {
    javac Hot.java
    # Others' new programs would compete for the room in which stacks wait.
    start_daemon "--rate=$RATE" '--app=*/java'
    java "${JAVA_FLAGS[@]}" Hot 1500 finished >/dev/null 3>&- &
    PID=$! RUNNING=$!
    wait_until test -e finished
    everprof dump
    most_stacks 'Hot.innerLoop[^;]*$' 'JavaMain;.*Hot.innerLoop' --pid "$PID"
    jcmd "$PID" Compiler.perfmap
    everprof report --format json --pid "$PID" --symbol '*innerLoop*' | jq -r '.rows[].symbol' >ours
    cut -d ' ' -f 3- "/tmp/perf-$PID.map" | grep -Fx "$(sort -u ours)"
}

@test "a JVM without frame pointers never skips a caller without a mark" {
    cat >Chain.java <<'END'
public class Chain {
    static volatile int sink;
    static void leaf() { sink = (int) System.nanoTime(); }
    static void middle() { leaf(); sink = 0; }
    static void outer() { middle(); sink = 0; }
    public static void main(String[] arguments) {
        for (int i = 0; i < 10000000; i++) outer();
    }
}
END
    javac Chain.java
    everprof record -- java -XX:CompileCommand=quiet '-XX:CompileCommand=dontinline,Chain::*' \
        -XX:CompileCommand=exclude,Chain::main -Xbatch -XX:-TieredCompilation Chain
    everprof export --format=folded >folded
    # The interpreter calls leaf only in the first moments.
    awk '/Chain.leaf/ { all += $NF; if (!/(middle\(\)|\[stack [a-z]+\]);void Chain.leaf/) skipped += $NF }
        END { print skipped " of " all; exit !(all >= 50 && skipped < 0.05 * all) }' folded
}

@test "with runtimes = none, a JVM's memory is not read" {
    javac Hot.java
    everprof record "--rate=$RATE" --runtimes=none -- java Hot 700
    everprof report --format json --image '[jit]' | jq -e '.selected > 20 and .unnamed == .selected'
}

@test "Java methods that were unloaded keep their names, and get none of their successors'" {
    javac Phases.java
    mkdir phases
    mv Phases?Early.class Phases?Late.class phases
    everprof record "--rate=$RATE" -- java -XX:ReservedCodeCacheSize=8m -XX:-TieredCompilation \
        -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit Phases >pid
    PID=$(<pid)
    # Each phase has a thread of its name.
    everprof report --format json --image '[jit]' --by thread,symbol >report.json
    jq -e 'def n($thread; $class): [.rows[] | select(.thread_comm == $thread)
            | select(.symbol // "" | contains($class)) | .samples] | add // 0;
        n("Early"; "Late") == 0 and n("Late"; "Early") == 0 and
        n("Early"; "Early") > 50 and n("Late"; "Late") > 50' report.json
}

@test "a Go program, which has no .eh_frame, has whole stacks" {
    cp "$BATS_TEST_DIRNAME/hot.go" .
    GOCACHE=$PWD/cache GO111MODULE=off go build -o hot hot.go
    everprof record --rate=499 -- ./hot
    most_stacks 'main.innerLoop[^;]*$' '^hot;runtime.goexit[^;]*;runtime.main;main.main;'
}

@test "a stripped, position-independent Go program with C in it has its names and callers" {
    GOCACHE=$PWD/cache GO111MODULE=off go build -buildmode=pie -ldflags='-s -w -linkmode=external' \
        -o mixed "$BATS_TEST_DIRNAME"/../../programs/stacks{,_cgo}.go
    everprof record --rate=999 -- sh -c './mixed; ./mixed'
    most_stacks ';main.leaf ' '^mixed;runtime.goexit;runtime.main;main.main;main.adder;main.leaf '
}
