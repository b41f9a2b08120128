# For tests of the daemon on the scripted kernel. Each runs in a folder of its own, where ./a, ./b
# and ./c are programs. Their first function, alpha, beta or gamma, lies at the offset 0x1000.
# shellcheck shell=bash

# shellcheck source=tests/support/common.bash
source "${BASH_SOURCE[0]%/*}/../support/common.bash"

setup_file() {
    local name function
    for name in a:alpha b:beta c:gamma; do
        function=${name#*:}
        printf '.text\n.globl %s\n.type %s, %%function\n%s: .skip 256\n.size %s, 256\n' \
            "$function" "$function" "$function" "$function" |
            cc -x assembler - -nostdlib -static -e "$function" -o "$BATS_FILE_TMPDIR/${name%:*}" \
                -Wl,-Ttext=0x401000,-z,max-page-size=4096,--build-id=none
    done
}

setup() {
    use_private_paths
    # The daemon takes the user everprof, where there is one.
    chmod a+x "$BATS_RUN_TMPDIR" "$(dirname "$BATS_TEST_TMPDIR")" "$BATS_TEST_TMPDIR"
    cd "$BATS_TEST_TMPDIR" && cp "$BATS_FILE_TMPDIR"/[abc] . || return
    PATH=$BUILD:$PATH
}

teardown() {
    [[ ! -e $DAEMON_LOG ]] || cat "$DAEMON_LOG"
}

# Boots a machine and runs the script on standard input. Each call is a new boot, on the same store.
simulate() {
    rm -rf machine
    "$BUILD/tests/simulation/simulate" machine 2>>"$DAEMON_LOG" 3>&-
}

same() {
    [[ $1 == "$2" ]] || { printf 'got:      %s\nexpected: %s\n' "$1" "$2" && false; }
}

# report QUERY [OPTION...]: what jq makes of the report. Adding 0 makes any jq print 5.0 as 5.
report() {
    everprof report --format json "${@:2}" | jq -cr "walk(numbers += 0) | $1"
}

# rows KEYS [OPTION...]: a report by those keys, as "a alpha 3|b beta 2", sorted as text. Paths are
# shown from the test's folder, and ids are left out.
rows() {
    HERE=$(pwd -P)/ report '[.rows[] | del(.event, .count, .percent, .image_id, .function_address)
        | del(.container_name) | if has("ancestors") then del(.command, .user, .uid, .ancestors) else . end
        | map(tostring) | join(" ")] | map(split(env.HERE) | join("")) | sort | join("|")' --by "$@"
}

logged() {
    grep -qF -- "$1" "$DAEMON_LOG" || { echo "not logged: $1" && false; }
}

# Like simulate, but the daemon must end with status 1 and that message.
refused() {
    ! simulate && logged "the daemon ended with status 1" && logged "$1"
}
