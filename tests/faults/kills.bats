#!/usr/bin/env bats
# SIGKILL at random moments. On the scripted kernel, so that counts are exact and days go by.

load ../simulation/simulation

KILLS=${KILLS:-20}
STEPS=12
HOURS=13 # between steps

# In step N there are 100 + N samples, and a file then tells that they were acknowledged.
write_script() {
    local step
    echo "step $((hour))h"
    echo "daemon --rate=100 --stacks=none --max-age=3650d --fold-age=1d"
    echo "fork 1 100"
    echo "exec 100 $PWD/a"
    for ((step = 1; step <= STEPS; step++)); do
        echo "sample 100 0x401000 $((100 + step))"
        echo "wait 100ms"
        if ((RANDOM % 2)); then
            echo "\$ everprof dump && touch acknowledged/$step"
        else
            echo "\$ everprof rotate && touch acknowledged/$step"
        fi
        echo "step ${HOURS}h"
    done
    echo '$ while everprof dump; do :; done'
}

# Sets $daemon.
daemon_has_begun() {
    daemon=$(pgrep -P "$machine" -x everprofd) || has_ended "$machine"
}

kill_at_random() {
    rm -rf machine acknowledged
    mkdir acknowledged
    write_script >script
    "$BUILD/tests/simulation/simulate" machine <script >>"$DAEMON_LOG" 2>&1 3>&- &
    machine=$!
    wait_until daemon_has_begun
    local after=$((RANDOM % 4))
    ((after == 0)) || wait_until test -e "acknowledged/$after"
    sleep "$((RANDOM % 30000))e-6"
    kill -KILL "$daemon"
    wait "$machine" || true
}

stored_samples() {
    everprof list --format json 2>warnings |
        jq '[.images[].samples] | add // 0'
}

@test "after SIGKILL at any moment, the store has what was acknowledged, and nothing twice" {
    local turn before=0 now n acknowledged hour=0 daemon machine
    RANDOM=${SEED:-1}
    simulate <<<daemon
    for ((turn = 1; turn <= KILLS; turn++)); do
        : >"$DAEMON_LOG"
        kill_at_random
        n=$(find acknowledged -type f | wc -l)
        acknowledged=$((100 * n + n * (n + 1) / 2))
        now=$(stored_samples)
        echo "kill $turn: $n steps acknowledged, with $acknowledged samples; $((now - before)) stored"
        ((now - before == acknowledged || now - before == acknowledged + 100 + n + 1))
        [[ ! -s warnings ]]
        everprof check
        before=$now hour=$((hour + (n + 2) * HOURS))
    done

    simulate <<<"step ${hour}h
        daemon --max-age=3650d --fold-age=1d"
    same "$(report '.rows[0] | [.symbol, .samples]')" "[\"alpha\",$before]"
    compgen -G "$EVERPROF_STORE/epochs/*.thinned"
    same "$(find "$EVERPROF_STORE" -name '.tmp-*')" ""
}
