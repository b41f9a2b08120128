# What the tests of summary share.
# shellcheck shell=bash

STAGE=${BASH_SOURCE[0]%/*}/stage.py

# stage [STORE] < SCENE
stage() {
    python3 "$STAGE" >script && make_store "$@" <script
}

# summarize [FLAG...]: into summary.json. Also runs each finding's `next`, into next-0 and so on.
summarize() {
    local next n=0
    everprof summary "$@"
    everprof summary --format json "$@" >summary.json
    while IFS= read -r next; do
        bash -c "$next" >"next-$n"
        n=$((n + 1))
    done < <(jq -r '.findings[].next' summary.json)
}

# findings FIELDS: of every finding, on one line, with times as "03:00".
findings() {
    jq -r "def clock: .[11:16]; [.findings[] | [$1] | map(tostring) | join(\" \")] | join(\"; \")" \
        summary.json
}
