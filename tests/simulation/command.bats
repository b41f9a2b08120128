#!/usr/bin/env bats
# A recorded command, picked out of the whole machine's samples.

load simulation

HELD="fork 1 100
fork 1 200
exec 200 c
daemon --stacks=none --follow=100"

@test "a command counts from its exec, with its orphans, and no other task does" {
    simulate <<END
$HELD
sample 100 vfs_read 1
exec 100 a
sample 100 0x401000 2
fork 100 300
fork 200 400
exec 300 b
exit 100
wait 5s
fork 300 500
sample 300 0x401000 4
sample 500 0x401000 8
sample 200 0x401000 16
sample 400 0x401000 32
sample 0 net_rx_action 64
END
    same "$(rows symbol) $(report .samples)" "alpha 2|beta 12 14"
}

@test "a stranger that gets the pid of a descendant does not count, even if its fork was not seen" {
    simulate <<END
$HELD
exec 100 a
fork 100 300
fork 100 400
sample 300 0x401000 2
exit 300
fork 200 300
sample 300 vfs_read 4
wait 2s
freeze
repeat 1 20000 rename 1 flood
exit 400
fork 200 400
fork 100 500
turn
sample 400 vfs_read 8
sample 500 0x401000 16
END
    same "$(rows process | sed 's/ [a-z]* / /g')" "300 2|500 16"
}

@test "a command has only its share of the samples that were lost" {
    simulate <<END
$HELD
exec 100 a
freeze
sample 100 0x401000 100
sample 200 0x401000 100000
END
    same "$(report '[.samples, .lost < 10000, .lost > 0]')" "[100,true,true]"
}
