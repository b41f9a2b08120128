# What every guest test has. A test fails at the first command that fails.
set -euo pipefail

WORKLOAD=/opt/tests/workload
SCRATCH=$(mktemp -d)
undo_commands=()

# undo COMMAND: runs when the test ends, however it ends; the latest first.
undo() {
    undo_commands=("$1" "${undo_commands[@]}")
}

clean_up() {
    local status=$? command
    { set +ex; } 2>/dev/null
    for command in "${undo_commands[@]}"; do
        eval "$command"
    done
    systemctl stop everprof
    [ "$status" -eq 0 ] || journalctl --quiet --no-pager -o cat -n 20 -u everprof
    rm -rf "$SCRATCH" /var/lib/everprof /etc/systemd/system/everprof.service.d
}

# serve [KEY=VALUE]...: starts the installed service with these settings, on an empty store.
# Waits are off unless they are asked for, since they have every process's files read at the start.
serve() {
    cp /etc/everprof/everprof.conf "$SCRATCH/everprof.conf"
    undo "cp $SCRATCH/everprof.conf /etc/everprof/everprof.conf; systemctl reset-failed"
    [[ $* == *waits=* ]] || set -- waits=0 "$@"
    printf '%s\n' "$@" >>/etc/everprof/everprof.conf
    systemctl start everprof
}

# holds FILTER [JQ_OPTION]...: the JSON on stdin makes the jq filter true.
holds() {
    local json
    json=$(cat)
    [ -n "$json" ] && jq -e "$@" <<<"$json" >/dev/null && return
    jq -c . <<<"$json"
    return 1
}

# exits STATUS COMMAND...: also keeps its messages in $SCRATCH/errors.
exits() {
    local status=0
    { "${@:2}" 2>"$SCRATCH/errors"; } || status=$?
    cat "$SCRATCH/errors"
    [ "$status" -eq "$1" ]
}

# hand_over FILE...: gives those files of $SCRATCH to the host, once the test has passed.
hand_over() {
    local name
    for name; do
        base64 "$SCRATCH/$name" | sed "s/^/handed $name /" >>/tmp/handed
    done
}

# eventually SECONDS COMMAND...
eventually() {
    local deadline=$((SECONDS + $1))
    shift
    until "$@"; do
        [ "$SECONDS" -lt "$deadline" ]
        sleep 1
    done
}

# check_split EVENT: `workload split` spends 3/4 of its work in heavy() and 1/4 in light().
# Allows five standard errors, and prints the measured share.
check_split() {
    everprof report --image "$WORKLOAD" --event "$1" --format json |
        jq '[("heavy", "light") as $name | [.rows[] | select(.symbol == $name).samples] | add]
            | {samples: add, share: (.[0] / add)}' >"$SCRATCH/split"
    jq -r --arg event "$1" '"# \($event): \(.share * 1000 | round / 10)% of \(.samples) samples"' \
        "$SCRATCH/split"
    holds '.samples >= 200 and (.share - 0.75 | fabs) < 5 * (0.75 * 0.25 / .samples | sqrt)' \
        <"$SCRATCH/split"
}
