# What the tests of OProfile's format and commands share.
# shellcheck shell=bash

# OProfile's own schema is not ours to distribute. OPROFILE_SAMPLES names the folder that has it.
SCHEMA=${OPROFILE_SAMPLES:-${BASH_SOURCE[0]%/*}/../../../../shared/oprofile}/opreport.xsd

need_schema() {
    [[ -r $SCHEMA ]] || skip "set OPROFILE_SAMPLES to a folder that has OProfile's opreport.xsd"
}

sums() {
    /usr/bin/python3 "${BASH_SOURCE[0]%/*}/sums.py" "$@"
}

xpath() {
    xmllint --xpath "$1" -
}

# Two events, two CPUs, two threads, stacks, and a kernel thread: 100 samples.
wide_store() {
    make_store "$@" <<END
$(stack_declarations)
event 'UOPS:ANY:c=1' period=500
task kworker pid=2 comm=kworker
slice 2026-03-01T10:00:00Z per-cpu=1 stacks=1
count main app parse+1 40 cpu=0 event=cpu-clock from=app:main+4
count worker app parse+1 20 cpu=3 event=cpu-clock from=app:main+4
count worker app parse+2 10 cpu=3 event=UOPS:ANY:c=1 from=app:main+4
count worker libc memcpy 25 cpu=0 event=UOPS:ANY:c=1 from=app:main+4,app:parse+9
count kworker kernel schedule 5 cpu=0 event=cpu-clock
END
}
