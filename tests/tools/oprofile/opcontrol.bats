#!/usr/bin/env bats
# opcontrol, and where the three commands are installed.

load ../../support/common

setup() {
    use_private_paths
    export XDG_CONFIG_HOME=$BATS_TEST_TMPDIR/config PATH=$BUILD/oprofile:$PATH
}

teardown() {
    stop_daemon
}

has_hashed() {
    head -c 20M /dev/zero | sha256sum >/dev/null
    opcontrol --dump && opreport '*/sha256sum' >/dev/null 2>&1
}

@test "a script's whole round works: set up, start, dump, stop, save and shut down" {
    start_daemon --paused --stacks=none
    opcontrol --init
    opcontrol --setup --no-vmlinux --separate=lib,kernel --event=TIMER:2000003:0:0:1
    [[ $(opcontrol --status) == "Daemon paused: pid "* ]]
    opcontrol --start
    [[ $(opcontrol --status) == "Daemon running: pid "*"Event 0: cpu-clock:2000003:0:0:1" ]]
    wait_until has_hashed
    opcontrol --stop
    opcontrol --save=first
    run -1 opreport
    [[ $(opreport session:first '*/sha256sum') == *"count 2000003"*sha256sum* ]]

    opcontrol --reset --start
    [[ $(opcontrol --status) == *:2000003:* ]]
    opcontrol --stop --event=default
    opcontrol -s
    [[ $(opcontrol --status) != *:2000003:* ]]
    opcontrol -h
    [[ $(opcontrol --status) == "Daemon not running" ]]
}

@test "with no daemon, --start names the remedy and keeps no events" {
    run -1 opcontrol --start --event=TIMER:100000
    [[ $output == *"systemctl start"* && ! -e $XDG_CONFIG_HOME ]]
    [[ $(opcontrol --list-events) == *cpu-clock* ]]
}

@test "settings that the daemon's configuration decides say so" {
    run -0 opcontrol --separate=cpu --callgraph=8 --image=/bin/sh
    [[ $output == *"per-cpu = yes"*"stacks = none"*"set image"* ]]
}

@test "what is not supported is refused by name, before anything is done" {
    run -2 opcontrol --reset --buffer-size=65536
    [[ $output == *"--buffer-size is not supported; set ring-memory"* ]]
    run -2 opcontrol --event=L2_RQSTS:6000:0x41
    [[ $output == *"unit mask 0x41 is not supported; give its name"* ]]
    for flag in --event=cycles --event=cycles:9:0:0:0 --separate=x --callgraph=x --save=--help now; do
        run -2 opcontrol "$flag"
    done
}

@test "the commands install into a folder of their own" {
    local root="$BATS_TEST_TMPDIR/a root" name
    make -s BUILD="$BUILD" DESTDIR="$root" PREFIX=/opt/ep install >/dev/null
    mv "$root/opt/ep" "$root/moved"
    for name in opreport opannotate opcontrol; do
        [[ $("$root/moved/libexec/everprof/oprofile/$name" --version) == "$name: everprof "* ]]
        [[ ! -e $root/moved/bin/$name ]]
    done
}
