#!/usr/bin/env bats
# One user's rebuilds fill the room for indexes. All the builds are twins but for one name.

load ../../daemon/profiling

@test "a user's builds displace each other, and leave another's names, all of them right" {
    admit_other_users
    /usr/bin/python3 -c 'import os
for _ in range(4000): print(".type f{0},%function; f{0}: nop; .size f{0},1".format(os.urandom(100).hex()))' |
        gcc -x assembler - -x c "$SOURCES/spin.c" -O1 -z noexecstack -Wl,--build-id -o big
    # The kernel's index takes its part of the 6M, and a dozen of these would fill the rest.
    start_sampling --app="$PWD/*" --max-size=24M
    compile seldom seldom_run
    ./seldom 10
    local i
    for i in {1..16}; do
        objcopy --redefine-sym "hot=in_build$i" big "build$i"
        chown "$NOBODY" "build$i"
        as_nobody "./build$i" $((i == 2 ? 100 : 10))
        everprof dump
        rm "build$i"
    done
    objcopy --redefine-sym hot=in_service big service
    ./service 10
    profile 2>warnings
    grep -F "did not fit" warnings
    at_least 50 '.symbol == "in_service"' 'file("service")'
    at_least 50 '.symbol == "seldom_run"' 'file("seldom")'
    at_least 50 '.symbol == "in_build2"' 'file("build2")'
    # shellcheck disable=SC2016 # a variable of jq
    none '(.symbol // "" | startswith("in_")) and (.symbol[3:] as $name | file($name) | not)'
    everprof check
}
