#!/usr/bin/env bats
# Every version of CPython, other kinds of builds, and real servers.

load ../python

setup_file() {
    start_shared_daemon
}

teardown_file() {
    stop_shared_daemon
}

# Sets PYTHON.
need_conda() {
    local prefix status=0
    prefix=$("$ROOT/scripts/conda-prefix" "$@") || status=$?
    ((status != 77)) || skip "micromamba is not installed"
    ((status == 0))
    PYTHON=$prefix/bin/python3
}

is_right_in() {
    need_helper
    need_conda "$@"
    env -C "$ROOT" "EVERPROF_TEST_PYTHON=$PYTHON" "$BUILD/tests/lib/interpreters/test_python_lines"
    has_pythons_own_stacks "$PYTHON"
}

@test "CPython 3.8" { is_right_in python=3.8; }
@test "CPython 3.9" { is_right_in python=3.9; }
@test "CPython 3.10" { is_right_in python=3.10; }
@test "CPython 3.11" { is_right_in python=3.11; }
@test "CPython 3.12" { is_right_in python=3.12; }
@test "CPython 3.13" { is_right_in python=3.13; }
@test "CPython 3.14" { is_right_in python=3.14; }
@test "CPython 3.14, free-threaded" { is_right_in python-freethreading=3.14; }

@test "a stripped CPython 3.9, whose evaluator has a cold part with no symbol, and greenlets" {
    need_helper
    need_conda python=3.9 greenlet
    strip -o python3.9 "$PYTHON"
    objcopy --remove-section .note.gnu.build-id python3.9
    has_pythons_own_stacks env "PYTHONHOME=${PYTHON%/bin/*}" \
        "LD_LIBRARY_PATH=${PYTHON%/bin/*}/lib" ./python3.9
    grep -q greenlet expected
}

@test "a debug build" {
    need_helper
    [[ -x /usr/bin/python3-dbg ]] || skip "python3-dbg is not installed"
    has_pythons_own_stacks /usr/bin/python3-dbg
}

@test "a program of any name that links to libpython" {
    need_helper
    need_conda python=3.12
    echo 'int Py_BytesMain(int, char **); int main(int n, char **v) { return Py_BytesMain(n, v); }' >host.c
    gcc -o host host.c "-L${PYTHON%/bin/*}/lib" "-Wl,-rpath,${PYTHON%/bin/*}/lib" -lpython3.12
    has_pythons_own_stacks env "PYTHONHOME=${PYTHON%/bin/*}" ./host
    names_a_brief_script env "PYTHONHOME=${PYTHON%/bin/*}" ./host
}

# serves_by_name COMMAND...: the server listens on ./web/socket, and its workers run as nobody.
serves_by_name() {
    need_helper
    admit_other_users
    install -d -m 777 web
    cat >shop.py <<'END'
import os, time
import flask
application = flask.Flask(__name__)
@application.route("/")
def checkout():
    end = time.thread_time() + 0.3
    while time.thread_time() < end:
        for _ in range(1000): pass
    return f"{os.getpid()} {os.getuid()}"
END
    background "$@" >server.log 2>&1
    local server=$! pid uid
    request() {
        curl --silent --fail --unix-socket web/socket http://shop/ >answer
    }
    is_named() {
        request || return
        read -r pid uid <answer || true
        profile_pids "$pid" --by function
        (($(samples '.function == "checkout"') >= 50))
    }
    local status=0
    wait_until is_named || status=1
    # The server ends its workers, which a kill would leave running.
    kill -INT "$server"
    wait "$server" || true
    ((status == 0 && uid == NOBODY))
    everprof export --format=folded --no-inline --pid "$pid" >folded
    all_of ';checkout;' 'Flask.wsgi_app;.*Flask.dispatch_request;.*checkout;'
}

@test "gunicorn's workers, which have dropped privilege" {
    command -v gunicorn || skip "gunicorn is not installed"
    serves_by_name gunicorn --bind unix:web/socket --workers 2 --threads 2 --user "$NOBODY" \
        --group "$NOBODY" --worker-tmp-dir web shop
}

@test "Python embedded in uWSGI's workers, which have dropped privilege" {
    command -v uwsgi_python3 || skip "uwsgi-plugin-python3 is not installed"
    serves_by_name uwsgi_python3 --http-socket web/socket --master --processes 2 --threads 2 \
        --uid "$NOBODY" --gid "$NOBODY" --wsgi-file shop.py
}
