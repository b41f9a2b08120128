#!/usr/bin/env bats
# What one user's programs leave in the store stays out of what is read about another's.

load ../profiling

# until_sampled PID: until it has samples in the function `hot`.
until_sampled() {
    wait_until profile --pid "$1" --symbol hot
}

# What `list` knows of the images in this folder.
own_paths() {
    everprof list --format json | jq -r --arg here "$PWD/" \
        '[.images[].paths[] | select(startswith($here)) | ltrimstr($here)] | sort | join(" ")'
}

@test "a process has its own paths to a program and its libraries, also those that only call" {
    mkdir mine theirs
    compile mine/libspin.so hot -shared -fPIC
    echo 'void hot(long); void call(void) { hot(600000); __asm__(""); }' >call.c
    gcc -O1 -shared -fPIC -o mine/libcall.so call.c
    echo 'void call(void); int main(void) { call(); }' >main.c
    gcc -o mine/tool main.c -Lmine -lcall -lspin -Wl,--no-as-needed,--allow-shlib-undefined
    cp mine/* theirs
    start_daemon --event=cpu-clock --rate=199 --app="$PWD/*"
    background env LD_LIBRARY_PATH="$PWD/theirs" theirs/tool
    until_sampled $!
    background env LD_LIBRARY_PATH="$PWD/mine" mine/tool
    pid=$!
    until_sampled $pid
    end_started

    for step in dump rotate; do
        everprof "$step"
        [[ $(own_paths) == *mine/libspin.so*theirs/libspin.so* ]]
        everprof archive --pid "$pid" -o a.epa
        for store in "$EVERPROF_STORE" a.epa; do
            everprof report --store "$store" --pid "$pid" --inclusive --format json >stacks.json
            grep -q mine/libcall.so stacks.json
            grep -q mine/libspin.so stacks.json
            everprof list --store "$store" --pid "$pid" --format json >list.json
            run -1 grep theirs stacks.json list.json
        done
    done
}

@test "a source is shown for root's run of a program, and not for a child that became another user" {
    admit_other_users
    echo 'the text' >secret
    chmod 600 secret
    cat >drop.c <<END
#include <signal.h>
#include <unistd.h>
#line 1 "$PWD/secret"
static void hot(void) { for (volatile long i = 0;; i++); }
static void drop(int number) { if (fork() == 0 && setuid($NOBODY) != 0) _exit(1); alarm(120); }
int main(void) { signal(SIGUSR1, drop); hot(); }
END
    gcc -O0 -g -o drop drop.c
    start_sampling
    background ./drop
    parent=$!
    shows() {
        everprof dump && everprof annotate --source --symbol hot --pid "$1" 2>said | grep -q 'the text'
    }
    # Whoever a kept copy was taken from has a say too, so the child comes after that.
    wait_until grep -rqF "$PWD" "$EVERPROF_STORE/images" --include=binary
    wait_until shows "$parent"
    kill -USR1 "$parent"
    child=$(wait_until pgrep -P "$parent")
    until_sampled "$child" && ! shows "$child" && grep -q 'secret is not shown' said || failed=1
    kill -KILL "$child"
    [[ -z ${failed:-} ]]
}

@test "reset leaves no name or copy of a program that has ended, and names it again when it runs" {
    for state in sampling stopped; do
        compile "$state" "only_in_$state"
        start_sampling
        background "./$state" 600000
        wait_until profile --symbol "only_in_$state"
        wait_until grep -rq "only_in_$state" "$EVERPROF_STORE/images" --include=binary
        id=$(jq -r '.rows[0].image_id' profile.json)
        [[ -e $EVERPROF_STORE/images/$id/index ]]
        [[ $state == sampling ]] || everprof stop
        end_started
        everprof reset
        [[ ! -e $EVERPROF_STORE/images/$id ]]

        everprof start
        background "./$state" 600000
        wait_until profile --symbol "only_in_$state"
        end_started
        stop_daemon
    done
}
