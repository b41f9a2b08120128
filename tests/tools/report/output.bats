#!/usr/bin/env bats
# Output is whole or absent.

load ../reading

@test "-o writes what stdout would get, under the host's name" {
    usual_store
    everprof report -o '%h-100%%.txt'
    everprof report | cmp - 'web1-100%.txt'
}

@test "a host's name cannot choose the folder" {
    make_store <<END
host ../up
$(declarations)
slice 2026-03-01T10:00:00Z
count main app parse 1
END
    mkdir out
    everprof report -o out/%h
    same "$(ls -A out)" '_._up'
}

@test "a failure leaves the old file and nothing else" {
    awkward_store
    mkdir out
    echo old >out/file
    refused 1 'no image matches' report none -o out/file
    (ulimit -f 1 && refused 1 'cannot write out/file' report -o out/file)
    refused 1 'in the folder missing' report -o missing/file
    refused 1 'Is a directory' report -o out
    same "$(ls -A out) $(<out/file)" 'file old'
}

@test "-o keeps a link and a file's permissions" {
    usual_store
    install -m 600 /dev/null private
    ln -s private link
    everprof report -o link
    same "$(stat -c %a private) $(readlink link)" '600 private'
    contains "$(<private)" parse
}

@test "-o writes to a FIFO and to /dev/stdout in place" {
    usual_store
    mkfifo fifo
    cat fifo >from-fifo &
    everprof report -o fifo
    wait $!
    { echo first && everprof report -o /dev/stdout; } >both
    same "$(<both)" "first"$'\n'"$(<from-fifo)"
    contains "$(<both)" parse
    [ -p fifo ]
}

@test "a full disk is exit 1, with one message" {
    awkward_store
    for command in report 'report --format json' 'xml --all' list; do
        run -1 sh -c "everprof $command >/dev/full"
        same "$output" 'everprof: cannot write the output: No space left on device'
    done
    refused 1 'No space left' xml --all -o /dev/full
}

@test "a reader that has gone ends the command quietly, even where SIGPIPE is ignored" {
    awkward_store
    for disposition in SIG_DFL SIG_IGN; do
        run /usr/bin/python3 -c "import os, signal
signal.signal(signal.SIGPIPE, signal.$disposition)
reader, writer = os.pipe()
os.close(reader)
os.dup2(writer, 1)
os.execvp('everprof', ['everprof', 'xml', '--all'])"
        same "$output" ''
        [ "$status" -ne 0 ]
    done
}
