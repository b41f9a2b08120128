#!/usr/bin/env bats
# Commands, users and ancestors. The secrets are looked for in every output, and in the store's own
# blocks once they are decompressed.

load ../profiling

need_exec_reports() {
    [[ -e /sys/kernel/btf/vmlinux ]] || skip "the in-kernel helper cannot load here"
}

# under SCRIPT KEYS [FLAG...]: dumps, and reports what that script started.
under() {
    everprof dump
    everprof report --format json --under "$1" --by "$2" "${@:3}" >profile.json
}

# Prints all that the store's blocks hold, by the description in docs/store-format.md.
decoded_store() {
    python3 - "$1" <<'END'
import ctypes, pathlib, struct, sys
zstd = ctypes.CDLL("libzstd.so.1")
top = pathlib.Path(sys.argv[1])
for path in [top] if top.is_file() else [*top.glob("journal/*"), *top.glob("epochs/*/manifest")]:
    data, at = path.read_bytes(), 0
    while (at := data.find(b"EPBT", at)) >= 0:
        stored, size = struct.unpack_from("<II", data, at + 4)
        body, out = data[at + 20:at + 20 + stored], ctypes.create_string_buffer(size)
        if stored != size:
            zstd.ZSTD_decompress(out, ctypes.c_size_t(size), body, ctypes.c_size_t(stored))
        sys.stdout.buffer.write(body if stored == size else out.raw)
        at += 20 + stored
END
}

write_job() {
    JOB=job-$BATS_TEST_NUMBER-$$.sh
    cat >"$JOB" <<'END'
#!/bin/bash
/usr/bin/python3 -X hunter2 reindex.py --password=hunter2
sh -c './spin 60; : hunter2'
END
    printf '%s\n' 'import time' 'while time.process_time() < 0.1: pass' >reindex.py
    chmod +x "$JOB"
}

@test "brief processes have their commands, and parents that used no CPU are their ancestors" {
    need_exec_reports
    start_sampling
    # shellcheck disable=SC2016 # for the inner shell
    echo 'for _ in $(seq 40); do ./spin 4; done; true' >brief.sh
    echo 'sh brief.sh; true' >"nightly-$$.sh"
    bash "nightly-$$.sh"
    under "nightly-$$.sh" process --app "$PWD/spin"
    (($(distinct pid) == 40))
    none ".command != \"spin\" or .ancestors[:2] != [\"sh brief.sh\", \"bash nightly-$$.sh\"]"
    none '.user != "root" or .uid != 0'
    under "nightly-$$.sh" command,parent
    (($(samples '.command == "spin" and .parent == "sh brief.sh"') > 200))
}

@test "a process that ran before the daemon has its command and its ancestors" {
    echo "./spin 600000 & echo \$! >pid; wait" >"early-$$.sh"
    background bash "early-$$.sh"
    wait_until test -s pid
    start_sampling
    wait_until under "early-$$.sh" process
    kill "$(<pid)"
    none ".command != \"spin\" or .ancestors[0] != \"bash early-$$.sh\""
}

@test "no argument but the script reaches the store" {
    write_job
    start_sampling
    "./$JOB" hunter2
    under "$JOB" command
    (($(samples '.command == "python3 reindex.py"') > 0))
    stop_daemon
    decoded_store "$EVERPROF_STORE" >decoded
    grep -aq 'python3 reindex.py' decoded
    run -1 grep -ac hunter2 decoded
}

@test "with arguments = none, a command is its program's name" {
    write_job
    everprof record "${BY_CPU_TIME[@]}" --arguments=none -- "./$JOB"
    everprof report --format json --by command >profile.json
    (($(samples '.command == "python3"') > 0))
    none '.command | contains(" ")'
}

@test "whole command lines stay on the host unless they are asked for" {
    need_exec_reports
    write_job
    everprof record "--rate=$RATE" --arguments=all -- "./$JOB"
    everprof report --format json --by command --command '*--password=*' >profile.json
    none '.command != "/usr/bin/python3 -X hunter2 reindex.py --password=hunter2"'
    everprof report --format json --by parent --command spin | grep -F 'sh -c ./spin 60; : hunter2'

    everprof archive -o plain.epa
    everprof archive --arguments -o whole.epa
    decoded_store whole.epa | grep -aq hunter2
    decoded_store plain.epa >plain
    grep -aq 'python3 reindex.py' plain
    everprof export --format html -o page.html
    everprof export --format folded -o folded
    everprof export --format pprof -o - | zcat >decoded.pb
    everprof xml --all -o all.xml
    everprof diff --base-store everprof.data --by command -o diff.json
    run -1 grep -al hunter2 plain page.html folded decoded.pb all.xml diff.json
}

@test "--app finds a program by the name that it was started with" {
    ln -s spin redis-server
    everprof record "${BY_CPU_TIME[@]}" -- sh -c './redis-server 200; ./spin 100'
    rm redis-server
    everprof report --format json --by app,command --app redis-server >profile.json
    took 200 ".app == \"$PWD/spin\" and .command == \"redis-server\""
    none '.command != "redis-server"'
}

@test "samples go to the user that a process was at the time, by name and by number" {
    need_exec_reports
    cat >drop.py <<END
import os, time
def burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end: pass
burn(0.2)
os.setuid($NOBODY)
burn(0.6)
os._exit(0)
END
    # With stacks, a ring lasts through a busy machine's delays only at a lower rate.
    local RATE=499
    everprof record --event=cpu-clock "--rate=$RATE" -- /usr/bin/python3 drop.py
    everprof report --format json --by user >profile.json
    took 600 ".user == \"nobody\" and .uid == $NOBODY"
    (($(samples '.user == "root"') > 50))
    local all
    all=$(samples ".uid == $NOBODY")
    for user in nobody "$NOBODY"; do
        everprof report --format json --user "$user" >profile.json
        (($(samples) == all))
    done
}
