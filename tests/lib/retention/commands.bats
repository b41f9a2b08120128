#!/usr/bin/env bats
# The real daemon on the scripted kernel, where days pass in a moment and counts are exact.

load ../../simulation/simulation

DAEMON='daemon --config=everprof.conf --rate=100'
PROCESSES='fork 1 100
exec 100 ./a
fork 1 200
exec 200 ./b'

configure() {
    printf '%s\n' "$@" >everprof.conf
}

contains() {
    [[ $1 == *"$2"* ]] || { printf 'no "%s" in:\n%s\n' "$2" "$1" && false; }
}

@test "a daemon merges at fold-age, removes at max-age, and keeps what is saved" {
    configure 'slice = 1h' 'fold-age = 1d' 'max-age = 3d'
    simulate <<END
$DAEMON
tick 1h
$PROCESSES
sample 100 0x401000 30 cpu=0
wait 1h
sample 200 0x401000 5 cpu=0
$ everprof save first --until 2020-01-01T00:30:00Z
wait 2d
$ everprof list >list; everprof report --by symbol,process --format json >merged.json
wait 3d
sample 200 0x401000 7 cpu=0
END
    contains "$(<list)" '.thinned'
    contains "$(<list)" 'first'
    same "$(jq -c '[.rows[] | [.symbol, .pid, .samples]]' merged.json)" '[["alpha",100,30],["beta",200,5]]'
    same "$(rows symbol)" 'beta 7'
    same "$(rows symbol --saved first --pid 100)" 'alpha 30'
    same "$(everprof list --format json | jq -c '.saved[] | [.name, .to]')" '["first","2020-01-01T00:30:00Z"]'
    everprof check
}

@test "a clock that leaps years ahead ages nothing until it has stayed there for a day" {
    configure 'slice = 1h'
    simulate <<END
$DAEMON
tick 1h
$PROCESSES
sample 100 0x401000 30 cpu=0
wait 1h
step 3650d
wait 3h
$ everprof rotate; everprof report --by symbol,process --format json >ahead.json
step -3650d
wait 1h
END
    same "$(jq -c '[.rows[] | [.symbol, .pid, .samples]]' ahead.json)" '[["alpha",100,30]]'
    simulate <<END
step 365d
$DAEMON
tick 1h
$PROCESSES
sample 200 0x401000 7 cpu=0
wait 3h
$ everprof rotate; everprof report --by symbol --format json >started.json
wait 1d
END
    same "$(jq -c '[.rows[] | [.symbol, .samples]]' started.json)" '[["alpha",30],["beta",7]]'
    same "$(rows symbol)" 'beta 7'
}

@test "reset erases all but saved ranges, and forget gives one up" {
    configure
    simulate <<END
$DAEMON
$PROCESSES
sample 100 0x401000 30 cpu=0
wait 1s
$ everprof save kept && everprof save dropped
sample 100 0x401000 4 cpu=0
wait 1s
$ everprof reset && everprof forget dropped
sample 200 0x401000 5 cpu=0
END
    same "$(rows symbol) $(rows symbol --saved kept)" 'beta 5 alpha 30'
    run -1 everprof report --saved dropped
    contains "$output" "no saved range 'dropped'; it has kept"
}

@test "a bad name, a name that is taken and an empty range are refused" {
    configure
    simulate <<END
$DAEMON
$PROCESSES
sample 100 0x401000 30 cpu=0
wait 1s
$ everprof save a; everprof save a 2>taken; everprof forget b 2>unknown; everprof save c --until 2019-01-01 2>empty; everprof status >status
END
    contains "$(<taken)" "'a' is saved already"
    contains "$(<unknown)" "no saved range 'b'"
    contains "$(<empty)" 'nothing is stored in that time range'
    run ! grep error: status
    for name in ../x /tmp/x .tmp-x '' 'a b' "$(printf 'x%.0s' {1..65})"; do
        run -2 everprof save "$name"
        run -2 everprof forget "$name"
        run -2 everprof report --saved "$name"
    done
    run -2 everprof save
    same "$(ls -A store/saved)" a
}

@test "an image is collected once nothing refers to it, but not while a process maps it" {
    configure
    simulate <<END
$DAEMON
$PROCESSES
sample 100 0x401000 3 cpu=0
sample 200 0x401000 3 cpu=0
wait 20s
$ everprof dump; everprof list --format json >before.json
exit 200
wait 20m
$ mkdir store/epochs/.tmp-old; touch store/images/.tmp-old; touch -d '1 day ago' store/images/* store/images/.tmp-old; touch store/images/.tmp-new
$ everprof reset
sample 100 0x401000 9 cpu=0
END
    same "$(rows symbol)" 'alpha 9'
    id=$(jq -r '.images[] | select(.image | endswith("/b")) | .image_id' before.json)
    [[ $id && ! -e store/images/$id ]]
    same "$(find store -name '.tmp-*')" store/images/.tmp-new
}

@test "an image whose names do not fit gets them once there is room, and status says so" {
    seq 40000 | while read -r n; do echo "f$n$RANDOM$RANDOM$RANDOM: nop"; done |
        sed 's/\(.*\):/.globl \1; .type \1, %function; \1:/' |
        cc -x assembler - -nostdlib -static -e 0 -o big -Wl,-Ttext=0x401000,-z,max-page-size=4096
    configure 'max-size = 1M'
    simulate <<END
$DAEMON
fork 1 100
exec 100 ./big
sample 100 0x401000 3 cpu=0
wait 20s
$ everprof dump; everprof status >status; du -sk store >size; everprof check
$ echo 'max-size = 100M' >everprof.conf; everprof reload; everprof status >later
wait 2m
sample 100 0x401000 4 cpu=0
END
    contains "$(<status)" 'did not fit in the store'
    run ! grep 'did not fit' later
    (($(cut -f1 size) <= 1024))
    same "$(report '[.rows[] | [(.symbol != null), .samples]]')" '[[true,7]]'
}

@test "status gives the span that will fit, in each format" {
    configure 'max-size = 1M' 'slice = 1m' 'rotate = 10m'
    simulate <<END
$DAEMON
tick 1m
$PROCESSES
run 100 0x401000 20m cpu=0
$ everprof dump; for format in text json prometheus; do everprof status --format \$format >\$format; done
END
    contains "$(<text)" 'will fit: '
    jq -e '.fit_seconds > 1200 and .fit_seconds < 86400 and .fit_unfolded_seconds <= .fit_seconds' json
    grep -q '^everprof_store_fit_seconds [1-9]' prometheus
}
