#!/usr/bin/env bats
# Programs that only claim to be Ruby or PHP. They are also the builds that have no shared library.

load scripts

# forge NAME [FLAG...]
forge() {
    need_helper
    gcc -O1 -rdynamic -o "$1" "$SOURCES/forged_scripts.c" "${@:2}"
}

is_believed() {
    play "$1" 50 sound && (($(stacks ';fake;') > 0))
}

# check_forgery NAME
check_forgery() {
    forge "$1"
    wait_until is_believed "./$1"
    play "./$1" 40 sound endless block_cycle huge_name wild_function sound
    has ';main;fake;(execute_ex|rb_vm_exec);sound$'
    has '[[]stack cut[]];.*fake;.*endless$'
    has 'block_cycle$'
    all_of '(huge_name|wild_function)$' ";main;[[]unnamed $1[]];[a-z_]*;(huge_name|wild_function)\$"
}

@test "forged structures of Ruby cost only their own names" {
    check_forgery ruby
}

@test "forged structures of PHP cost only their own names" {
    check_forgery php
}

is_named_when_reloaded() {
    play ./reload_php ./libphp.so 50 && (($(stacks ';main;fake;') > 0))
}

@test "an interpreter that is loaded again at another address is named" {
    forge libphp.so -shared -fPIC
    gcc -D_GNU_SOURCE -o reload_php "$SOURCES/reload_php.c" -ldl
    wait_until is_named_when_reloaded
}

is_refused() {
    play "$1" 20 sound && everprof status | grep -qF "$2"
}

@test "an unknown version or a thread-safe PHP has native frames, and a notice" {
    forge ruby9 -DRUBY_MAJOR=9
    forge php9 -DPHP_ID='"API20991231,NTS"'
    forge php8 -DTHREAD_SAFE
    wait_until is_refused ./ruby9 'Ruby 9.3 is not known'
    wait_until is_refused ./php9 '(API20991231,NTS) is not known'
    wait_until is_refused ./php8 'thread-safe (ZTS) builds of PHP are not supported'
    play ./php8 40 sound
    all_of 'sound$' ';main;[a-z_]*;sound$'
}
