#!/usr/bin/env bats
# Generated code, named by perf maps and jitdump files. runtimes/ has the same with real runtimes.

load ../stacks

# Only the last test has stacks.
STACKS_RATE=$RATE RATE=1999

setup_file() {
    start_shared_daemon --stacks=none "--rate=$RATE"
}

teardown_file() {
    stop_shared_daemon
}

teardown() {
    end_started
    [[ -z ${MAP:-} ]] || rm -f "$MAP"
    stop_daemon
}

# generate STEP...: sets MAP, the path of its perf map, which does not exist yet. Then `proceed`.
generate() {
    background "./${GENERATOR:-generate}" gate:ready "$@"
    PID=$! MAP=/tmp/perf-$!.map
    reached ready
    rm -f "$MAP"
}

proceed() {
    rm ready
    wait "$PID"
}

proceed_with_a_dump_between() {
    rm ready
    reached between
    everprof dump
    rm between
}

@test "names are kept after the process and its map have gone" {
    generate anonymous 'name:JS:*hot /srv/app.js:1:2' run:300
    proceed
    everprof dump
    rm "$MAP"
    profile
    took 300 '.image == "[jit]" and .symbol == "JS:*hot /srv/app.js:1:2"'
}

@test "generated code with no map is labelled anonymous" {
    generate anonymous run:200
    proceed
    profile
    took 200 '.image == "[anonymous]" and .symbol == null'
}

@test "at a reused address the later entry wins from then on" {
    generate anonymous name:first run:400 gate:between name:second run:400 gate:end
    proceed_with_a_dump_between
    reached end
    profile
    took 400 '.symbol == "first"'
    took 400 '.symbol == "second"'
}

@test "a JVM's map names nothing" {
    start_sampling --stacks=none "--rate=$RATE" --slice=1h
    cp generate java
    GENERATOR=java generate anonymous run:200 name:seen gate:between run:400 name:seen
    proceed_with_a_dump_between
    wait "$PID"
    profile
    took 600 '.image == "[anonymous]" and .symbol == null'
    none '.symbol == "seen"'
}

@test "samples stay anonymous if they were stored before the first map" {
    generate anonymous run:200 gate:between name:late run:100
    proceed_with_a_dump_between
    wait "$PID"
    profile
    took 200 '.image == "[anonymous]" and .symbol == null'
    took 100 '.symbol == "late"'
}

@test "a map that is written only at exit names the samples before it" {
    start_sampling --stacks=none "--rate=$RATE" --slice=1h
    generate anonymous run:200 name:late
    proceed
    profile
    took 200 '.symbol == "late"'
}

@test "thousands of mappings of a memfd are one image" {
    generate memfd:3000 name:method run:400
    proceed
    profile
    took 400 '.symbol == "method"'
    (($(distinct image_id '.symbol == "method"') == 1))
    none '.image // "" | contains("memfd")'
}

@test "a map that grows past the cap is followed no further, and names nothing from then on" {
    generate anonymous name:before run:200 gate:between flood:80000 run:200 gate:end
    proceed_with_a_dump_between
    reached end
    profile
    took 200 '.symbol == "before"'
    took 200 '.image == "[jit]" and .symbol == null'
    grep "process $PID .*past the limit" "$BATS_FILE_TMPDIR/daemon.log"
}

# The test, not the program, makes the map.
ignored_with_notice() {
    proceed
    profile
    took 150 '.image == "[anonymous]"'
    grep -F "$MAP $1" "$BATS_FILE_TMPDIR/daemon.log"
}

@test "a map that is a symbolic link is ignored, with a notice" {
    generate anonymous name:linked run:150
    ln -s "$PWD/elsewhere" "$MAP"
    ignored_with_notice "is not a regular file"
}

@test "a map that is a FIFO is ignored, with a notice" {
    generate anonymous run:150
    mkfifo "$MAP"
    ignored_with_notice "is not a regular file"
}

@test "another user's map is ignored, with a notice" {
    generate anonymous run:150
    install -o "$NOBODY" <(echo "1000 ffff0000 planted") "$MAP"
    ignored_with_notice "belongs to another user"
}

@test "a map that an earlier process with that pid left is ignored" {
    generate anonymous name:stale gate:written run:150
    background bash -c "until [[ -e written ]]; do sleep 0.01; done; touch -d '1 hour ago' $MAP; rm written"
    proceed
    profile
    took 150 '.image == "[anonymous]"'
}

@test "a map is found in a container's own /tmp, under its own pid" {
    need_namespaces
    background unshare --mount --pid --fork --kill-child sh -c \
        'mount -t tmpfs none /tmp && exec ./generate anonymous name:contained run:300 gate:end'
    reached end
    profile
    took 300 '.symbol == "contained"'
}

@test "a jitdump names each function at an address for its own time, and follows a move" {
    # Longer slices time their samples less finely. One may end before the process has a jitdump.
    start_sampling --stacks=none "--rate=$RATE" --slice=1m
    ./generate anonymous run:100 dump:first flush: run:200 dump:second flush: run:200 \
        move: flush: run:200
    profile
    took 100 '(.image == "[jit]" or .image == "[anonymous]") and .symbol == null'
    took 200 '.symbol == "first"'
    took 400 '.symbol == "second"'
}

@test "a jitdump that is flushed late names the samples that were stored before" {
    generate anonymous dump:buffered run:200 gate:between
    proceed_with_a_dump_between
    wait "$PID"
    profile
    took 200 '.symbol == "buffered"'
}

@test "a replacement that is flushed late leaves its predecessor none of its samples" {
    generate anonymous dump:first flush: dump:second run:200 gate:between
    proceed_with_a_dump_between
    wait "$PID"
    profile
    took 200 '.image == "[jit]" and .symbol != "first"'
}

@test "a jitdump is found in a container's own folder, under its own pid" {
    need_namespaces
    mkdir private
    background unshare --mount --pid --fork --kill-child sh -c \
        "mount -t tmpfs none private && cd private &&
        exec ../generate anonymous dump:contained flush: run:300 gate:../end"
    reached end
    profile
    took 300 '.symbol == "contained"'
}

# spoilt_dump NOTICE COMMAND...: the command is given the file.
spoilt_dump() {
    generate anonymous dump:spoilt flush: gate:written run:150 gate:end
    rm ready
    reached written
    "${@:2}" "jit-$PID.dump"
    rm written
    reached end
    profile
    none '.symbol == "spoilt"'
    grep "process $PID .*jitdump file $1" "$BATS_FILE_TMPDIR/daemon.log"
}

@test "another user's jitdump is ignored, with a notice" {
    spoilt_dump "belongs to another user" chown "$NOBODY"
}

@test "a jitdump with a record of no size is followed no further, with a notice" {
    spoilt_dump "is malformed" truncate --size=+64
}

@test "a stack goes from generated code into the program that made it" {
    start_sampling
    generate anonymous name:made run:300
    proceed
    fold
    # Only a sample on its first or last instruction finds no frame.
    about "$(stacks '^generate;_start;.*;main;run_code;made$')" $((300 * STACKS_RATE / 1000))
}
