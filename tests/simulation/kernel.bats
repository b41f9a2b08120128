#!/usr/bin/env bats

load simulation

# Far from where the real kernel has its BPF programs, which the daemon lists too.
BASE=0xfffffe8000000000

@test "a module loaded after the start is named" {
    simulate <<END
daemon --stacks=none
wait 15s
load ext9 $BASE ext9_read
sample 1 ext9_read 3
sample 1 vfs_read 5
sample 1 0xfffffe9000000000 7
END
    same "$(rows image,symbol)" "[ext9] ext9_read 3|[kernel] (dynamic code) null 7|[kernel] vfs_read 5"
}

@test "a module that replaces another at its address never gets the other's samples" {
    simulate <<END
load first $BASE first_work
daemon --stacks=none
sample 1 first_work 3
wait 10s
sample 1 first_work 5
unload first
load second $BASE second_work
sample 1 second_work 7
wait 10s
sample 1 second_work 11
END
    same "$(rows image,symbol)" \
        "[first] first_work 3|[kernel] (dynamic code) null 12|[second] second_work 11"
}

@test "a module rebuilt and loaded again under its name never gets the old build's samples" {
    simulate <<END
load driver $BASE old_work
daemon --stacks=none
sample 1 old_work 3
wait 10s
sample 1 old_work 5
unload driver
load driver $BASE new_work
sample 1 new_work 7
wait 10s
sample 1 new_work 11
END
    same "$(rows symbol)" "new_work 11|null 12|old_work 3"
}

@test "a module that comes and goes between two looks never gives its samples to its successor" {
    simulate <<END
daemon --stacks=none
wait 11s
load brief $BASE brief_work
sample 1 brief_work 3
unload brief
load second $BASE second_work
sample 1 second_work 5
wait 2s
sample 1 second_work 7
END
    same "$(rows image,symbol)" "[kernel] (dynamic code) null 8|[second] second_work 7"
}

@test "a module that is loaded again does not get the samples of one that stood in for it" {
    simulate <<END
load steady $BASE steady_work
daemon --stacks=none
wait 11s
unload steady
load brief $BASE brief_work
sample 1 brief_work 3
unload brief
load steady $BASE steady_work
wait 10s
sample 1 steady_work 7
END
    same "$(rows image,symbol)" "[kernel] (dynamic code) null 3|[steady] steady_work 7"
}

boot() {
    simulate <<END
kernel $1
load ext9 $2 ext9_read
daemon --stacks=none
sample 1 vfs_read 3
sample 1 ext9_read 5
sample 0 intel_idle 7
END
}

@test "a reboot to other addresses gives the same images, and one to another build gives new ones" {
    boot base=0xffffffff81000000 "$BASE"
    boot base=0xffffffff9a600000 0xfffffe8000300000
    same "$(rows image,symbol,address)" "[ext9] ext9_read 0x8 10|[kernel] vfs_read 0x208 6"
    boot build=second "$BASE"
    same "$(rows image)" "[ext9] 10|[ext9] 5|[kernel] 3|[kernel] 6"
}

@test "hidden addresses give a restricted row and a notice, even if an earlier boot saved names" {
    boot hidden=no "$BASE"
    boot "hidden=yes base=0xffffffff81000100" "$BASE"
    logged "/proc/kallsyms hides their addresses"
    same "$(rows image,symbol)" "[ext9] ext9_read 5|[kernel] (restricted) null 8|[kernel] vfs_read 3"
}

@test "softirq work on an idle CPU is kernel work, and the idle loop is in no row" {
    simulate <<END
load nic $BASE nic_poll
daemon --stacks=none
sample 0 intel_idle 100
sample 0 net_rx_action 3
sample 0 nic_poll 5
END
    same "$(rows process,app,symbol)" \
        "0 swapper [kernel] net_rx_action 3|0 swapper [kernel] nic_poll 5"
    same "$(report .samples)" 8
}

@test "with hidden addresses, as much of the idle task as may be interrupts is kept and marked" {
    simulate <<END
kernel hidden=yes
daemon --stacks=none --event=cpu-clock@10000000
run 0 intel_idle 2s
run 0 net_rx_action 2s
run 0 intel_idle 2s
END
    same "$(rows process,image)" "0 swapper [kernel] (idle or interrupts) 200"
}
