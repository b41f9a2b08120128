# A server of the test's own, and requests to it.
# shellcheck shell=bash

# await COMMAND...: until it succeeds, for at most a minute.
await() {
    for _ in {1..3000}; do
        "$@" && return
        sleep 0.02
    done
    echo "gave up waiting for: $*" && false
}

# serve [OPTION...]: sets SERVER, URL, PORT and TOKEN.
serve() {
    rm -f url && mkfifo url
    everprof browse "$@" >url 2>server.err 3>&- &
    SERVER=$! STARTED+=("$!")
    read -r URL <url || { cat server.err && false; }
    [[ $URL =~ ^http://127\.0\.0\.1:([0-9]+)/\?token=([0-9a-f]{32})$ ]]
    PORT=${BASH_REMATCH[1]} TOKEN=${BASH_REMATCH[2]}
}

# stop SIGNAL: the server must end well, which a sanitizer's report would prevent.
stop() {
    local server=$SERVER
    SERVER=
    kill -"$1" "$server"
    wait "$server" || { cat server.err && false; }
}

teardown() {
    local status=0 pid
    [[ -z ${SERVER:-} ]] || stop TERM || status=1
    for pid in $(jobs -p); do
        [[ " ${STARTED[*]} " != *" $pid "* ]] || kill "$pid" 2>/dev/null || :
    done
    return $status
}

CURL=(curl --disable --silent --noproxy '*' --max-time 100)

# address PATH [PARAMETERS]
address() {
    echo "http://127.0.0.1:$PORT/$1?token=$TOKEN${2:+&$2}"
}

# status_of CURL_ARGUMENT...: leaves the reply in `headers` and `body`.
status_of() {
    "${CURL[@]}" --dump-header headers --output body --write-out '%{http_code}' "$@"
}

# get PATH [PARAMETERS]: the answer, or else the refusal as text that is no JSON.
get() {
    local status
    status=$(status_of "$(address "$@")")
    [[ $status == 200 ]] || printf 'refused with %s: ' "$status"
    cat body
}

# ms TIME: of the day that the scripted stores are of.
ms() {
    date --date "2026-03-01T$1Z" +%s%3N
}

# range FROM TO [PREFIX]
range() {
    echo "${3:-}since=$(ms "$1")&${3:-}until=$(ms "$2")"
}

data_of_page() {
    sed -n 's|^<script id="data" type="application/json">\(.*\)</script>$|\1|p'
}
