#!/usr/bin/env bats
# In a tmux server of the test's own.

load ../reading
load ../functions
load ../waits
load ../../support/common

terminal() {
    tmux -S "$BATS_TEST_TMPDIR/tmux" -f /dev/null "$@" 3>&-
}

teardown() {
    terminal kill-server 2>/dev/null || true
    stop_daemon
}

start_top() {
    terminal new-session -d -x 110 -y 24 bash -c 'everprof top "$@"; echo "ended with $?"; sleep 60' top "$@"
}

on_screen() {
    terminal capture-pane -p >screen && grep -qE -- "$1" screen
}

# A screen is drawn from the top down, and may be captured halfway.
shows() {
    wait_until on_screen "$1" || ! cat screen
}

screen_is() {
    terminal capture-pane -p >screen && cmp -s screen "$1"
}

press() {
    terminal send-keys "$@"
}

@test "top descends from image to symbol to line, and back" {
    compiled_store
    start_top
    shows '100.0% +100 +#{10} +/.*/hot$'
    on_screen 'not live'
    press Enter
    shows '70.0% +70 +#{7} +hot$'
    press Down Enter
    shows '100.0% +25 .*/hot.c:5$'
    on_screen '^all > .*/hot > cold$'
    press Left
    shows '25.0% +25 .* cold$'
    press q
    shows 'ended with 0'
}

@test "top descends from a language to a function to its lines, and f shows the machine code" {
    function_store
    start_top
    shows '55.0% +550 .* \[python\]$'
    press Enter
    shows '9.1% +50 .* <module> \(lib/main.py:1\)$'
    press Enter
    shows '100.0% +290 .* /srv/shop/cart.py:12$'
    press f
    shows '53.0% +530 .* /usr/bin/python3$'
}

@test "top shows the mean number of threads waiting in each function" {
    waiting_store
    start_top --waits
    shows 'left out 1 thread'
    press Enter
    shows '66.7% +1.60 .* take_lock$'
}

@test "top filters rows as one types, and Escape clears the filter" {
    usual_store
    start_top
    shows /usr/bin/db
    press / L I B q BSpace Enter
    shows '^filter: LIB$'
    on_screen '18.0% .*/lib/libc.so.6'
    run ! on_screen /usr/bin/db
    press Escape
    shows /usr/bin/db
}

@test "top keeps hostile names from the terminal" {
    awkward_store
    start_top
    shows 'a,b\\x0ac\\x1b\[31m'
    press Enter
    shows '</script>'
    shows 'xxxxxxxx'
    shows 'q quit'
}

@test "top follows the daemon, and stands still while paused" {
    cp "$BUILD/tests/daemon/programs/spin" first
    cp first second
    start_daemon --stacks=none --rate=499
    start_top --interval 200ms --window 10m --app "$PWD/*"
    ./first 100
    shows '/first$'
    press p
    shows '\(paused\)'
    cp screen before
    ./second 100
    everprof dump
    press Enter
    shows '^all > '
    press Left
    shows '^all$'
    wait_until screen_is before || ! diff before screen
    press p
    shows '/first$'
    wait_until more_samples_than "$(awk '/\/first$/ { print $2 }' before)"
}

# The two copies are one image.
more_samples_than() {
    on_screen '/first$' && (($(awk '/\/first$/ { print $2 }' screen) > $1))
}

@test "top without a terminal says what to use" {
    usual_store
    refused 2 "everprof report" top
}

@test "top starts from units, tells builds apart, and keeps the end of a long path" {
    local folder
    folder=/opt/$(printf 'long/%.0s' {1..30})
    make_store <<END
event cpu-clock period=1000
task web pid=7 app=/opt/app cgroup=/system.slice/web.service
task db pid=9 app=/opt/app cgroup=/system.slice/db.service
image old path=${folder}app
symbol old parse 0x401000 0x100
image new path=${folder}app
symbol new scan 0x401000 0x100
slice 2026-03-01T10:00:00Z
count web old parse 60
count web new scan 20
count db old parse 20
END
    start_top --by unit
    shows '80.0% +80 +#{8} +web.service$'
    press Enter
    shows '75.0% +60 .* \.\.\..*/long/app \([0-9a-f]{8}\)$'
    press Enter
    shows '100.0% +60 +#{10} +parse$'
    on_screen '^all > web.service > '
    press Left Left
    shows '20.0% +20 +#{2} +db.service$'
}
