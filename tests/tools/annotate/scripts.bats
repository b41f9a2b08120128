#!/usr/bin/env bats
# Counts beside the source of functions of runtimes.

load ../reading
load ../functions

write_cart() {
    printf '%s\n' 'import re' '' '@cached' 'def total(items):' '    n = 0' '    for item in items:' \
        '        n += price(item)' '    return n' '' 'def price(item):' '    return re.match("x", item)' >cart.py
}

# cart_store START [TASK_OPTION...]
cart_store() {
    make_store <<END
$(function_declarations)
task py pid=20 uid=$(id -u) ${*:2}
function total file=$PWD/cart.py line=3
function price file=$PWD/cart.py line=10
function hash name=com.acme.Orders.hash language=java file=Orders.java line=2
slice $1 stacks=1
count py py eval 100 from=total:6
count py py sre_match 600 from=total:7,price:11
count py py eval 50 from=total
count py py eval 150 from=top:3
count jvm anon 0 100 from=hash:2
END
}

later() {
    date -u -d '+1 hour' +%FT%TZ
}

@test "a script or a function is shown with its counts" {
    write_cart
    cart_store "$(later)"
    run -0 --separate-stderr everprof annotate --source cart.py
    [[ $output =~ "price in $PWD/cart.py: 60.0%".*600\ +11\ +return\ re.match.*100\ +6\ +for\ item ]]
    [[ $output =~ 50\ +\(no\ line\ is\ known\) && $output != *'<module>'* ]]
    # shellcheck disable=SC2154 # set by run
    same "$stderr" ""
    run -0 everprof annotate --function price --context 0
    [[ $output =~ 100.0%\ +600\ +11\ +return && $output != *'def price'* ]]
    run -0 everprof annotate --full ./cart.py
    [[ $output =~ "cart.py: 75.0%".*import\ re.*for\ item.*re.match ]]
    refused 1 "no function of 'other.py' has samples" annotate other.py
}

@test "a script that changed after it ran has no text, unless its folder is named" {
    write_cart
    cart_store 2026-03-01T10:00:00Z
    run -0 everprof annotate cart.py
    contains "$output" "has changed since its program started"
    [[ $output =~ 600\ +11$'\n' && $output != *re.match* ]]
    run -0 everprof annotate cart.py --source-dir .
    contains "$output" "is newer than the samples"
    contains "$output" "re.match"
}

@test "a script that changed while its program ran on has no text" {
    write_cart
    cart_store "$(later)" started=1
    run -0 everprof annotate cart.py
    [[ $output == *"has changed since"* && $output != *re.match* ]]
}

@test "a script whose functions are elsewhere has no text, even in a named folder" {
    write_cart
    sed -i '1i # a new line' cart.py
    cart_store "$(later)"
    run -0 everprof annotate cart.py --source-dir .
    [[ $output == *"is not the text that ran"* && $output != *re.match* ]]
}

@test "the host's file does not stand in for a container's" {
    folder=$(mktemp -d -p /tmp) # where anyone may read
    (cd "$folder" && write_cart && chmod -R a+rX . && cart_store "$(later)" contained=1)
    run everprof annotate cart.py --store "$folder/store"
    rm -r "$folder"
    [[ $output == *"ran in a container"* && $output != *re.match* ]]
}

@test "a Java source is found by its package" {
    mkdir -p src/com/acme
    printf '%s\n' 'class Orders {' '  int hash() { return 7; }' '}' >src/com/acme/Orders.java
    cart_store "$(later)"
    [[ $(everprof annotate Orders.java --source-dir src) =~ 100\ +2\ +int\ hash ]]
}
