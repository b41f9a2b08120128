#!/usr/bin/env bats
# What one user can make the collector hold, and what that costs the others.

load simulation

# belongs PID UID: lines of a script. A change to the process undoes them.
belongs() {
    printf 'turn\n$ printf "\\nUid: %s\\nGid: 0\\nGroups:\\n" >machine/proc/%s/status\n' "$2" "$1"
}

# Sets LONG, a folder whose path has over 3,500 bytes.
make_long_folder() {
    LONG=$PWD$(printf '/%0250d' {1..14})
    mkdir -p "$LONG"
    cp b "$LONG/b"
}

@test "near the cap on all mappings the user with the most gives way, and is named again later" {
    simulate <<END
daemon --stacks=none
fork 1 200
exec 200 c
repeat 10001 26300 map 200 0x{}000 anonymous
$(belongs 200 1000)
fork 1 100
exec 100 a
repeat 10001 26000 map 100 0x{}000 anonymous
repeat 101 170 fork 100 {}
repeat 101 170 map {} 0x7000000 anonymous
fork 1 300
exec 300 b
sample 200 0x401000 3
sample 300 0x401000 5
repeat 100 170 sample {} 0x401000 1
$ everprof dump && everprof report --image '[overflow]' --format json | jq -e '.selected > 5' >/dev/null
$ everprof reset
sample 200 0x401000 3
sample 300 0x401000 5
repeat 105 170 exit {}
wait 15s
repeat 100 104 sample {} 0x402fff0 1
wait 2s
repeat 100 104 sample {} 0x401000 1
END
    same "$(rows image --image '[abc]' 2>/dev/null)" "a 5|b 5|c 3"
}

@test "near the cap on threads, another process keeps its name and every sample counts" {
    simulate <<END
daemon --stacks=none
fork 1 200
exec 200 c
fork 1 100
exec 100 a
repeat 1001 270000 thread 100 {} listed=no
fork 1 300
exec 300 b
sample 200 0x401000 3
sample 300 0x401000 5
sample 240000 0x401000 7
sample 270000 0x401000 11
END
    same "$(rows symbol)" "alpha 18|beta 5|gamma 3"
}

@test "long paths fill a process's room by their bytes, and only its own" {
    make_long_folder
    simulate <<END
daemon --stacks=none
fork 1 100
exec 100 a
repeat 1000 1700 map 100 0x{}00000 $LONG/b
fork 1 200
exec 200 c
sample 100 0x100001000 3
sample 100 0x170001000 5
sample 200 0x401000 7
END
    same "$(rows symbol)" "beta 3|gamma 7|null 5"
    same "$(report .selected --image '[overflow]')" 5
}

@test "many processes with long paths leave room for an ordinary one" {
    make_long_folder
    simulate <<END
daemon --stacks=none
fork 1 100
exec 100 a
repeat 1000 1500 map 100 0x{}00000 $LONG/b
repeat 101 150 fork 100 {}
repeat 101 150 map {} 0x7000000 anonymous
fork 1 200
exec 200 c
sample 200 0x401000 7
repeat 101 150 sample {} 0x401000 1
END
    same "$(report .selected --symbol gamma)" 7
    (($(report .selected --image '[overflow]') >= 14))
}

@test "a slice has room for only so many long paths, and for every ordinary one" {
    make_long_folder
    (cd "$LONG" && for i in {100..299}; do ln b "$i"; done)
    simulate <<END
daemon --stacks=none
fork 1 100
exec 100 a
repeat 100 299 map 100 0x{}00000 $LONG/{}
repeat 100 299 sample 100 0x{}01000 1
sample 100 0x401000 7
END
    same "$(report .samples) $(report .selected --symbol alpha)" "207 7"
    (($(report .selected --symbol beta) >= 70 && $(report .selected --image '[overflow]') >= 100))
}
