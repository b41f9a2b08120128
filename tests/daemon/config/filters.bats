#!/usr/bin/env bats
# The daemon's `image` and `app` keys. cgroups.bats has the `cgroup` key.

load ../profiling

run_three_images() {
    compile library.so in_library -shared -fPIC
    compile child in_child
    ./steps first 100 call ./library.so in_library 100 spawn 1 ./child 100
    everprof dump
    everprof report --format json --by app,image,symbol >profile.json
}

@test "the image key keeps detail for those files, by path or base name" {
    start_sampling --image="$PWD/step*" --image=child
    run_three_images
    took 100 '.symbol == "first"'
    took 100 '.symbol == "in_child"'
    none '.image != "[other]" and (file("steps") or file("child") | not)'
    rest_is_one_row 100
    nothing_is_saved_of in_library
    [[ $(listed "$PWD/child" binary_kept) == true ]]
    everprof xml --all --detail line --separate thread -o all.xml
    valid_xml all.xml
}

@test "the app key keeps a program with its libraries and its time in the kernel" {
    start_sampling --app="$PWD/steps"
    ./steps random 100
    run_three_images
    took 100 '.symbol == "first"'
    took 100 '.symbol == "in_library"'
    (($(samples '.image == "[kernel]"') > 80 * RATE / 1000))
    none ".image != \"[other]\" and .app != \"$PWD/steps\""
    rest_is_one_row 100
    nothing_is_saved_of in_child
}

@test "the app key keeps a program that was running before the daemon" {
    background ./spin "$PWD/go" 100
    local pid=$!
    reached go
    start_sampling --app="$PWD/spin"
    rm go
    wait "$pid"
    profile
    took 100 '.symbol == "hot"'
}

@test "different keys must all hold" {
    start_sampling --app="$PWD/steps" --image=library.so --image=child
    run_three_images
    took 100 '.symbol == "in_library"'
    none '.image != "[other]" and (file("library.so") | not)'
    rest_is_one_row 200
    nothing_is_saved_of in_child
}

@test "status names a filter that has matched nothing, until it does" {
    start_sampling --app="spin, steps"
    ./steps first 100
    everprof dump
    everprof reload
    run -0 everprof status
    [[ $output == *"the app filter 'spin' has matched nothing"* && $output != *"filter 'steps'"* ]]
    ./spin 100
    everprof dump
    run -0 everprof status
    [[ $output != *"matched nothing"* ]]
}

@test "a path through a link keeps the program that the link is moved to" {
    mkdir one two
    compile one/server in_one
    compile two/server in_two
    ln -s one current
    start_sampling --app="$PWD/current/server"
    ./steps spawn 1 current/server 100
    ln -sfn two current
    # The daemon looks at a link at most a second after it last did.
    sleep 1
    ./steps first 100 spawn 1 current/server 100
    profile
    took 100 '.symbol == "in_one"'
    took 100 '.symbol == "in_two"'
    none '.symbol == "first"'
}
