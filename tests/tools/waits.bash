# Stores with known waits.
# shellcheck shell=bash

wait_declarations() {
    declarations
    cat <<END
event cpu-clock period=1000000
task pool pid=7 tid=20 comm=app thread=pool app=/opt/app/bin/app cgroup=/system.slice/app@1.service
task stuck pid=7 tid=21 comm=app thread=stuck app=/opt/app/bin/app cgroup=/system.slice/app@1.service
task spin pid=11 app=/usr/bin/spin cgroup=/batch
symbol app main 0x401200 0x100
symbol app take_lock 0x401300 0x100
symbol app flush 0x401400 0x100
symbol app park 0x401500 0x100
symbol libc pthread_mutex_lock 0x402100 0x40
symbol libc fsync 0x402200 0x40
symbol libc poll 0x402300 0x40
symbol kernel futex_wait 0x200 0x100
symbol kernel submit_bio_wait 0x300 0x100
symbol kernel do_poll 0x400 0x100
waits on
END
}

# 10 seconds, of which main runs for 2, worker for 4 and spin for all. pool and stuck never run.
waiting_slice() {
    cat <<END
slice $1 stacks=1
count main app parse 2000 from=app:main
count worker app parse 4000 from=app:main
count spin nowhere 0 10000
wait main kernel futex_wait 6000 state=lock from=app:main,app:take_lock+4,libc:pthread_mutex_lock
wait main kernel submit_bio_wait 2000 state=disk from=app:main,app:flush,libc:fsync
wait worker kernel schedule 5000 state=runnable throttled=1 from=app:main,app:parse
wait worker kernel do_poll 1000 state=io from=app:main,app:park,libc:poll
wait pool kernel do_poll 10000 state=io ran=0 from=app:main,app:park,libc:poll
wait stuck kernel futex_wait 10000 state=lock ran=0 from=app:main,app:take_lock+8,libc:pthread_mutex_lock
END
}

# Four such slices: two in an epoch and two in the journal. The argument ends the script.
waiting_store() {
    make_store <<END
$(wait_declarations)
$(waiting_slice 2026-03-01T10:00:00Z)
$(waiting_slice 2026-03-01T10:00:10Z)
seal
$(waiting_slice 2026-03-01T10:00:20Z)
$(waiting_slice 2026-03-01T10:00:30Z)
${1:-}
END
}

# waits FIELDS OPTION...: those fields of the rows of waits, each with its seconds.
waits() {
    rows "$1, .count / 1e9" --waits "${@:2}"
}
