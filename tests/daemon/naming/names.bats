#!/usr/bin/env bats
# Names from other languages, and names that are meant to hurt.

load ../profiling

setup_file() {
    start_shared_daemon
}

teardown_file() {
    stop_shared_daemon
}

# ran_in PATTERN SOURCE: ./app spends its time in such a function, as read after it is deleted.
ran_in() {
    local runs
    # A larger program needs more samples to be kept.
    for ((runs = $(stat -c %s app) / (2 << 20); runs >= 0; runs--)); do ./app; done
    everprof dump
    rm app
    read_profile --by image,symbol,line
    at_least 90 "(.symbol // \"\" | test(\"^$1\$\")) and .line > 0" 'file("app")'
    at_least 1 ".file == \"$SOURCES/$2\"" 'file("app")'
}

@test "a C++ program's names are demangled, and select by their short form" {
    g++ -O1 -g -o app "$SOURCES/burn.cpp"
    ran_in 'shapes::Grid<int>::fill.std::vector<int.*> const&. const' burn.cpp
    read_profile --symbol 'shapes::Grid<int>::fill'
    took 100 true
}

@test "a Rust program's names have no hash" {
    rustc --version || skip "there is no rustc"
    rustc -g -C opt-level=1 -o app "$SOURCES/burn.rs"
    ran_in '<?burn::Grid>?::fill' burn.rs
}

@test "a Go program has names and lines, and names when it is stripped" {
    go version || skip "there is no go"
    export GOCACHE=$BUILD/tests/go-cache GOPATH=$PWD/go CGO_ENABLED=0
    go build -o app "$SOURCES/burn.go"
    go build -ldflags='-s -w' -o stripped "$SOURCES/burn.go"
    ./stripped
    profile
    at_least 90 '.symbol == "main.(*Grid).Fill"' 'file("stripped")'
    ran_in 'main...Grid..Fill' burn.go
}

@test "hostile names of a file, a process and a function stay text in every format" {
    local name=$'=cmd()\xff\x01) <&"\n\e[2J,\'</script>' long by=image,symbol,app,thread
    local shown=$'=cmd()\xef\xbf\xbd''\x01) <&"\x0a\x1b[2J,'\''</script>'
    long=$(printf 'long%.0s' {1..4250})
    gcc -D_GNU_SOURCE -O1 -o plain "$SOURCES/steps.c"
    mkdir "${name%/*}"
    objcopy --redefine-sym "first=$name" --redefine-sym "second=$long" plain "$name"
    "./$name" rename "$name" first 50 second 50
    everprof dump

    everprof report --app "$PWD/*" --by "$by" --format json >report.json
    everprof report --app "$PWD/*" --by "$by" --format csv >report.csv
    everprof report --app "$PWD/*" --by "$by" >report.txt
    everprof report --app "$PWD/*" --by line,symbol >lines.txt
    everprof list --app "$PWD/*" >list.txt
    everprof list --app "$PWD/*" --format json >list.json
    everprof xml --app "$PWD/*" --detail address --separate thread >profile.xml
    everprof export --app "$PWD/*" --format folded >stacks.folded
    everprof export --app "$PWD/*" --format html >page.html
    for format in text json csv html; do
        everprof cluster --app "$PWD/*" --min-samples 1 --format $format >cluster.$format
    done
    valid_xml profile.xml
    /usr/bin/python3 "$BATS_TEST_DIRNAME/hostile_names.py" "$shown" "$long"
}

@test "a process with a hostile name and path is named when it was running before the daemon" {
    local name=$'a) R 1 (\n\\012 (deleted)'
    compile "$name" awkward
    background "./$name" "$PWD/go" 100 "$PWD/end"
    local pid=$!
    reached go
    start_sampling
    rm go
    reached end
    profile --pid "$pid" --by process,symbol
    took 100 '.symbol == "awkward" and (.comm | startswith("a) R 1 ("))'
}
