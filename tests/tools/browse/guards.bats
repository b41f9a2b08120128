#!/usr/bin/env bats
# Who may ask the server, and what no request can do to it.

load ../reading
load server

# raw TEXT: the first line of the reply to those bytes, in printf's escapes.
raw() {
    local connection line=
    exec {connection}<>"/dev/tcp/127.0.0.1/$PORT"
    printf '%b' "$1" >&"$connection"
    read -r -t 100 line <&"$connection" || :
    exec {connection}>&-
    echo "${line%$'\r'}"
}

has_jobs() {
    [[ $(pgrep --count --parent "$SERVER") == "$1" ]]
}

# A query of the first slice asks a debuginfod server of ours, which never answers.
serve_slowly() {
    echo 'int main(void) { return 0; }' | cc -x c -s -Wl,--build-id -o bare -
    make_store <<END
$(declarations)
image bare elf=$PWD/bare
slice 2026-03-01T10:00:00Z
count main bare 0x1000 10
seal
slice 2026-03-01T10:00:10Z
count main app parse 20
END
    local silent_port
    mkfifo announced
    python3 -c 'import signal, socket
silent = socket.create_server(("127.0.0.1", 0))
print(silent.getsockname()[1], flush=True)
signal.pause()' >announced 3>&- &
    STARTED+=("$!")
    read -r silent_port <announced
    DEBUGINFOD_URLS=http://127.0.0.1:$silent_port DEBUGINFOD_TIMEOUT=600 DEBUGINFOD_CACHE_PATH=$PWD/cache \
        no_proxy='*' serve
}

# Sets CLIENT.
ask_slowly() {
    "${CURL[@]}" "$(address data "$(range 10:00:00 10:00:10)")" >/dev/null 3>&- &
    CLIENT=$! STARTED+=("$!")
}

@test "it listens on loopback only, as the user who started it, with a new token each time" {
    usual_store
    serve
    same "$(awk -v port="$(printf ':%04X' "$PORT")" '$4 == "0A" && $2 ~ port "$" { print $2, $8 }' \
        /proc/net/tcp*)" "$(printf '0100007F:%04X %s' "$PORT" "$(id -u)")"
    local first=$TOKEN
    stop TERM
    serve
    [[ $TOKEN != "$first" ]]
}

@test "every path wants the whole token" {
    usual_store
    serve
    local path wrong
    for path in "" data extent findings source diff save nothing; do
        same "$(status_of "http://127.0.0.1:$PORT/$path")" 403
    done
    for wrong in "" "${TOKEN%?}" "${TOKEN%?}x" "x${TOKEN#?}" "${TOKEN}0"; do
        same "$(status_of "http://127.0.0.1:$PORT/data?token=$wrong")" 403
    done
    contains "$(<body)" "the token is missing or wrong"
    same "$(status_of "$URL")" 200
    run ! grep -F "$TOKEN" body headers server.err
}

@test "a foreign Host is refused, and a tunnel's port is not" {
    usual_store
    serve
    local host
    for host in example.com "example.com:$PORT" localhost.example.com 127.0.0.1.example.com \
        localhost:80@example.com 127.0.0.1:; do
        same "$host $(status_of --header "Host:$host" "$URL")" "$host 403"
    done
    contains "$(raw "GET /?token=$TOKEN HTTP/1.1\r\n\r\n")" " 40"
    contains "$(raw "GET /?token=$TOKEN HTTP/1.1\r\nHost: localhost\r\nHost: example.com\r\n\r\n")" " 40"
    for host in localhost:9999 127.0.0.1:1 '[::1]:9999' LOCALHOST; do
        same "$host $(status_of --header "Host: $host" "$URL")" "$host 200"
    done
}

@test "replies have a strict policy, and give no referrer" {
    usual_store
    serve
    local path
    for path in "" save data nothing; do
        get "$path" >/dev/null
        contains "$(<headers)" "Content-Security-Policy: default-src 'none'"
        contains "$(<headers)" "frame-ancestors 'none'"
        contains "$(<headers)" "Referrer-Policy: no-referrer"
        contains "$(<headers)" "X-Content-Type-Options: nosniff"
        run ! grep -i -e unsafe -e access-control headers
    done
    get "" | python3 -c 'import base64, hashlib, re, sys
script = re.search(rb"<script>(.*)</script>", sys.stdin.buffer.read(), re.DOTALL)[1]
print(base64.b64encode(hashlib.sha256(script).digest()).decode())' >digest
    contains "$(<headers)" "script-src 'sha256-$(<digest)';"
    contains "$(<headers)" "connect-src 'self'"
}

@test "malformed and oversized requests are refused, and the server goes on" {
    usual_store
    serve
    local parameters
    for parameters in since=x since=-1 since=1.5 since=99999999999999999999 'since=5&until=5' \
        since 'since=1&since=2' since=1%000 waits=2 store=/ "$(printf 'a%d=1&' {1..40})b=1"; do
        contains "$parameters $(get data "$parameters")" "refused with 400"
    done
    contains "$(get source symbol=parse)" "400: /source needs the parameter image"
    contains "$(get source 'symbol=parse&image=/etc/passwd')" "400: image takes an id"
    contains "$(get save "view=$(printf '%05000d' 0)")" "400: view takes at most"
    same "$(status_of --path-as-is "$(address ../store/format)")" 404
    same "$(status_of --data x=1 "$URL")" 405
    # The server hangs up without reading the rest, so curl may miss the status, and give 000.
    [[ $(status_of --header "X: $(printf '%070000d' 0)" "$URL") == @(431|000) ]]
    [[ $(status_of "$URL&$(printf '%070000d' 0)") == @(414|000) ]]
    # The body is never sent, so the refusal cannot have waited for it.
    contains "$(raw "GET /?token=$TOKEN HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999999\r\n\r\n")" " 400"
    [[ $(raw '\x16\x03\x01 \xff \xfe\r\n\r\n') != *" 200"* ]]
    same "$(get data | jq .samples.selected)" 1000
}

@test "it only reads" {
    usual_store
    snapshot() { find store -printf '%p %s %T@ %C@\n' | sort; }
    snapshot >before
    serve
    get data >/dev/null && get save >/dev/null && get findings >/dev/null
    stop TERM
    snapshot | diff before -
}

@test "a slow query or a silent client holds up no other, and a query ends with its client" {
    serve_slowly
    local silent
    exec {silent}<>"/dev/tcp/127.0.0.1/$PORT"
    printf 'GET /' >&"$silent"
    ask_slowly
    await has_jobs 1
    same "$(get data "$(range 10:00:10 10:00:20)" | jq .samples.selected)" 20
    has_jobs 1
    kill "$CLIENT"
    await has_jobs 0
    exec {silent}>&-
}

@test "queries have caps on their number and memory, and one that dies is told of" {
    serve_slowly
    status_of "$(address data)" >status 3>&- &
    local first=$! job
    await has_jobs 1
    job=$(pgrep --parent "$SERVER")
    await grep -qx 1000 "/proc/$job/oom_score_adj"
    grep -q __asan_init "$BUILD/everprof-browse" ||
        await grep -qE '^Max data size +[0-9]+ +[0-9]+' "/proc/$job/limits"
    for _ in {2..8}; do ask_slowly; done
    await has_jobs 8
    contains "$(get extent)" "503: 8 queries are running"
    kill -KILL "$job"
    wait "$first"
    same "$(<status)" 500
    contains "$(<body)" "the query ended on a signal"
    same "$(get extent | jq .from_ms)" "$(ms 10:00:00)"
}

@test "Ctrl-C ends it and its slow query" {
    serve_slowly
    ask_slowly
    await has_jobs 1
    local job
    job=$(pgrep --parent "$SERVER")
    stop INT
    [[ ! -e /proc/$job ]]
}

@test "mistakes are told at the start" {
    usual_store
    serve
    refused 1 "port $PORT is in use" browse --port "$PORT"
    refused 2 "--port takes a number up to 65535, not '65536'" browse --port 65536
    refused 2 "--pid takes numbers" browse --pid x
    refused 2 "browse writes no file" browse -o page.html
    refused 1 nowhere browse --store nowhere
}
