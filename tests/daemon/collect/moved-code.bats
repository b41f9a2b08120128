#!/usr/bin/env bats
# Code that mremap moves, which gives no record, to where a library was.

load ../stacks

# While the daemon is stopped, every program on a CPU fills its ring. With snapshots this small, a
# ring lasts for over three seconds, and with the default ones for a quarter of a second.
setup_file() {
    start_shared_daemon --slice=1h --stack-size=2K
    export SHARED_PID
}

teardown_file() {
    stop_shared_daemon
}

teardown() {
    kill -CONT "$SHARED_PID"
    end_started
}

LOAD=load:./libspin.so

# The daemon looks at the process while it lives.
watched() {
    background ./move_code "$@" gate:end
    reached end
    profile
}

# The daemon learns of the process only after its end. Its samples must fit into the rings.
unwatched() {
    everprof dump
    kill -STOP "$SHARED_PID"
    "$@"
    kill -CONT "$SHARED_PID"
    profile
}

@test "code that moves to where a library was is anonymous" {
    watched anonymous "$LOAD" unload move run:300
    none 'file("libspin.so") and .symbol == "library_hot"'
    took 300 '.image == "[anonymous]"'
}

@test "the library keeps the samples from before it was last seen" {
    background ./move_code anonymous "$LOAD" library:200 gate:between unload move run:400 gate:end
    reached between
    everprof dump
    rm between
    reached end
    profile
    took 200 '.symbol == "library_hot"'
    took 400 '.image == "[anonymous]"'
}

@test "a mapping of a file that moves there does not get the library's names" {
    watched file:code "$LOAD" unload move run:300
    none '.symbol == "library_hot"'
    took 300 '.symbol == null'
}

@test "a library that was unloaded keeps its samples if nothing has moved" {
    watched anonymous "$LOAD" library:300 unload
    took 300 '.symbol == "library_hot"'
}

@test "moved code of a process that was never seen alive has no name" {
    unwatched ./move_code anonymous "$LOAD" unload move run:100
    none '.symbol == "library_hot"'
    took 100 '.symbol == null'
}

@test "in a process that was never seen alive, a library that it started with is named" {
    unwatched env "LD_PRELOAD=$PWD/libspin.so" ./move_code anonymous "$LOAD" library:100
    took 100 '.symbol == "library_hot"'
}

@test "moved code that makes a call is not the library's function in the stack either" {
    watched anonymous "$LOAD" unload move call:300
    fold
    (($(stacks 'library_hot') == 0))
    about "$(stacks ';called$')" $((300 * RATE / 1000))
}

@test "in a process that was never seen alive, a library that unwinds its own calls is named" {
    gcc -O1 -fomit-frame-pointer -shared -fPIC -o nested.so -I "$SOURCES" -x c - <<'END'
#include "burn.h"
static OWN_FUNCTION void inner(long ms) { BURN(ms); }
long library_hot(long ms) { inner(ms); return ms; }
END
    unwatched ./move_code anonymous load:./nested.so library:100
    took 100 '.symbol == "inner"'
}

@test "a plugin that is not named like a library is no danger to itself" {
    cp libspin.so plugin
    unwatched ./move_code load:./plugin library:100
    took 100 '.symbol == "library_hot"'
}
