# For tests of CPython, on top of stacks.bash.
# shellcheck shell=bash

# shellcheck source=tests/daemon/stacks.bash
source "${BASH_SOURCE[0]%/*}/../stacks.bash"

SCRIPTS=$ROOT/tests/daemon/runtimes
# Python's files are not the test's own, so its processes are selected by pid.
BY_CPU_TIME=(--event=cpu-clock "--rate=$RATE")

# profile_pids PID,... [FLAG...]: dumps, and reports those processes into profile.json.
profile_pids() {
    everprof dump
    everprof report --format json --allow-empty --pid "$@" >profile.json
}

# spin_script FILE: it prints its pid, and takes as many milliseconds as its argument says in `spin`.
spin_script() {
    cat >"$1" <<'END'
import os, sys, time
def spin(end):
    while time.process_time() < end:
        for _ in range(1000): pass
print(os.getpid())
spin(time.process_time() + int(sys.argv[1]) / 1000)
END
}

names_a_script() {
    profile_pids "$("$@" warm_up.py 50)" --by function
    (($(samples '.function == "spin"') > 0))
}

# meet COMMAND...: runs that Python until the daemon has inspected its file.
meet() {
    spin_script warm_up.py
    wait_until names_a_script "$@"
}

compare_stacks() {
    local pids
    rm -f expected
    "$@" -B "$SCRIPTS/python_stacks.py" "$PWD" >pids || return
    pids=$(paste -sd, pids)
    profile_pids "$pids" --inclusive --by function,line --symbol 'mark_[0-9]*' || return
    everprof export --format=folded --no-inline --pid "$pids" >folded || return
    mv profile.json lines.json
    /usr/bin/python3 "$SCRIPTS/check_python_stacks.py" "$("$@" -c 'import sys; print(sys.version_info[1])')"
}

# has_pythons_own_stacks COMMAND...: see python_stacks.py. Anything wrong fails at once.
has_pythons_own_stacks() {
    meet "$@"
    local status
    for _ in 1 2 3; do
        status=0
        compare_stacks "$@" || status=$?
        ((status == 3)) || break
    done
    return "$status"
}

# names_a_brief_script COMMAND...: from its first samples on, which precede the daemon's hearing of it.
names_a_brief_script() {
    spin_script brief.py
    profile_pids "$("$@" "$PWD/brief.py" 200)" --by function
    took 200 ".function == \"spin\" and .function_file == \"$PWD/brief.py\" and .function_line == 2"
}
