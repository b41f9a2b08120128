#!/usr/bin/env bats
# The functions of Debian's CPython. heavy/python-builds.bats has the other versions.

load python

PYTHON=/usr/bin/python3

setup_file() {
    start_shared_daemon
}

teardown_file() {
    stop_shared_daemon
}

@test "names, lines and order are Python's own, in threads, generators, forks and reused addresses" {
    need_helper
    has_pythons_own_stacks "$PYTHON"
}

@test "functions and lines have their shares of the time" {
    need_helper
    meet "$PYTHON"
    cat >split.py <<'END'
import os, time
def long(end):
    while time.process_time() < end:
        for _ in range(20000): pass
class Cart:
    def short(self, end):
        while time.process_time() < end:
            sum(range(20000))
print(os.getpid())
for _ in range(3):
    long(time.process_time() + 0.3)
    Cart().short(time.process_time() + 0.1)
END
    profile_pids "$("$PYTHON" "$PWD/split.py")" --by function,line
    took 900 '.function == "long" and .language == "python" and .line == 4'
    took 300 '.function == "Cart.short" and .line == 8 and .function_line == 6'
}

@test "a script that was edited between its loading and a worker's fork is shown without text" {
    need_helper
    meet "$PYTHON"
    cat >forks.py <<'END'
import os, time
def work():
    while time.process_time() < 0.2: pass # as loaded
time.sleep(0.1)
with open(__file__, "a") as script: script.write("# edited\n")
time.sleep(0.1)
if os.fork() == 0:
    print(os.getpid())
    work()
else:
    os.wait()
END
    local worker
    worker=$("$PYTHON" "$PWD/forks.py")
    everprof dump
    run -0 everprof annotate --pid "$worker" "$PWD/forks.py"
    [[ $output == *"has changed since its program started"* && $output != *"as loaded"* ]]
}

@test "a brief script is named from its first samples, also after an exec" {
    need_helper
    meet "$PYTHON"
    names_a_brief_script env "$PYTHON"
}

@test "a brief script is named even if its Python, in a virtual environment, has never run" {
    need_helper
    spin_script brief.py
    # On a busy machine the daemon may be late, so each try has a new copy.
    is_named_at_once() {
        local venv
        venv=$(mktemp -d venv.XXXXXX)
        install -D "$PYTHON" "$venv/bin/python"
        echo "home = /usr/bin" >"$venv/pyvenv.cfg"
        profile_pids "$("$venv/bin/python" brief.py 200)" --by function
        (($(samples '.function == "spin"') >= 120 * RATE / 1000))
    }
    wait_until is_named_at_once
}

@test "a process in namespaces of its own is named, whose Python is on an overlay" {
    need_helper
    need_namespaces
    mkdir lower other merged
    cp "$(realpath "$PYTHON")" lower/python3
    unshare --mount mount -t overlay -o lowerdir=lower:other overlay merged ||
        skip "an overlay cannot be mounted here"
    spin_script contained.py
    background unshare --mount --pid --fork --kill-child sh -c '
        mount -t overlay -o lowerdir=lower:other overlay merged &&
        exec merged/python3 contained.py 60000' >/dev/null
    is_named() {
        profile --by function
        (($(samples '.function == "spin"') >= 20))
    }
    wait_until is_named
}

@test "a stack too deep to take whole keeps its innermost functions, and is marked" {
    need_helper
    meet "$PYTHON"
    cat >deep.py <<'END'
import ctypes, os, sys
sys.setrecursionlimit(5000)
def bottom():
    ctypes.CDLL("./libmarks.so").mark_10(100)
def down(depth):
    return down(depth - 1) if depth else bottom()
print(os.getpid())
down(2000)
# The daemon must see the library while it is mapped.
assert os.system('"$BUILD/everprof" dump') == 0
END
    local pid
    pid=$("$PYTHON" deep.py)
    everprof dump
    everprof export --format=folded --no-inline --pid "$pid" >folded
    all_of ';bottom;.*;mark_10$' '^[^;]*;[[]stack cut];(down;)+bottom;[[]stack gap];.*;mark_10$'
}

@test "forged structures cost only their own names" {
    need_helper
    gcc -D_GNU_SOURCE -O1 -rdynamic -o python3.12 "$SOURCES/forged_python.c"
    is_taken_for_python() {
        ./python3.12 sound 50
        fold --no-inline
        (($(stacks ';main;fake;_PyEval_EvalFrameDefault;sound$') > 0))
    }
    wait_until is_taken_for_python
    local way
    for way in frame_cycle thread_cycle huge_name huge_table wild_code wild_frame; do
        ./python3.12 "$way" 60
    done
    fold --no-inline
    all_of ';frame_cycle$' '^python3.12;[[]stack cut];.*;frame_cycle$'
    all_of ';huge_table$' ';huge_table$'
    (($(stacks ';fake;_PyEval_EvalFrameDefault;huge_table$') > 0))
    for way in huge_name wild_code; do
        (($(stacks ";[[]unnamed python];_PyEval_EvalFrameDefault;$way\$") > 0))
    done
    (($(stacks ';fake;.*;(thread_cycle|huge_name|wild_code|wild_frame)$') == 0))
    meet "$PYTHON"
}

@test "an unknown version gets native frames and a notice" {
    need_helper
    gcc -D_GNU_SOURCE -O1 -rdynamic -DMINOR=99 -o python3.99 "$SOURCES/forged_python.c"
    has_notice() {
        ./python3.99 sound 100
        everprof status | grep -F "$PWD/python3.99 gets only native frames: it is CPython 3.99"
    }
    wait_until has_notice
    fold --no-inline
    all_of ';sound$' ';_PyEval_EvalFrameDefault;sound$'
    (($(stacks 'fake|unnamed') == 0))
}

@test "with Python left out of runtimes, none of its names are read" {
    start_sampling --runtimes=ruby,java
    spin_script secret.py
    profile_pids "$("$PYTHON" secret.py 500)" --by function
    took 500 '.language == "native"'
    none '.language == "python"'
}
