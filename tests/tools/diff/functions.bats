#!/usr/bin/env bats
# What changed among the functions of runtimes, across a deploy.

load ../reading
load ../functions
load ../../support/common

teardown() {
    stop_daemon
}

# side STORE FOLDER SHIFT SAMPLES: those are of Cart.total. Further lines come from stdin.
side() {
    make_store "$1" <<END
$(function_declarations "$2" "$3")
function other name='<lambda>' file=$2/cart.py line=$((15 + $3))
function cold name=Cache.cold file=$2/cache.py line=4
slice 2026-03-01T10:00:00Z stacks=1
count py py eval $4 from=top:3,total:12
count py py sre_match 2000 from=top:3,check:21
count py py eval 900 from=top:3,key:13
count py py eval 300 from=top:3,other:15
count py py eval 500 from=top:3,cold:5
count py py eval 700 from=top:3
count py py eval 100 from=top:3,setup:2
count main app parse 400
$(cat)
END
}

changes() {
    everprof diff --base-store old --store new --format json "${@:2}" |
        jq -r "[.rows[] | $1 | \"\(.function) \(.base.samples) \(.new.samples)\"] | sort | join(\"|\")"
}

@test "a plain diff names the function that got slow, though its folder and line moved" {
    side old /srv/releases/41 0 1000 </dev/null
    side new /srv/releases/42 2 3000 </dev/null
    same "$(changes .)" "<lambda> 300 300|<lambda> 900 900|<module> 100 100|<module> 700 700|\
Cache.cold 500 500|Cart.total 1000 3000|parse 400 400|prüfe 2000 2000"
    run -3 everprof diff --base-store old --store new --fail-above 5
    contains "$output" "1 of 8 functions"
    contains "$output" "[python]  Cart.total (cart.py:12)"
    same "$(changes 'select(.function_file == "/srv/releases/42/cart.py" and .significant)')" "Cart.total 1000 3000"
    same "$(changes . --by symbol)" "eval 3500 5500|parse 400 400|sre_match 2000 2000"
    same "$(changes . python3)" "eval 3500 5500|sre_match 2000 2000"
    everprof diff --base-store old --store new --format html -o diff.html
    same "$(grep -o '"name":"Cart.total[^"]*"' diff.html)" '"name":"Cart.total"'
}

@test "a range that spans the deploy has one row for both releases" {
    side old /srv/releases/41 0 1000 </dev/null
    side new /srv/releases/42 0 3000 <<END
$(function_declarations /srv/releases/41)
count py py eval 50 from=top:3,total:12
count py py eval 70 from=top:3,check:21
END
    same "$(changes 'select(.function | test("^(Cart|prü)"))')" "Cart.total 1000 3050|prüfe 2000 2070"
}

@test "namesakes in other files are not taken for moved ones" {
    side old /srv/shop 0 1000 <<END
function a name=index file=/srv/shop/blog/views.py line=3
function b name='<module>' file=/srv/shop/a/__init__.py line=1
count py py eval 40 from=a:4
count py py eval 60 from=b:4
END
    side new /srv/shop 0 1000 <<END
function a name=index file=/srv/shop/blog/views.py line=3
function c name=index file=/srv/shop/admin/views.py line=3
function d name='<module>' file=/srv/shop/b/__init__.py line=1
count py py eval 40 from=a:4
count py py eval 800 from=c:4
count py py eval 70 from=d:4
END
    same "$(changes 'select(.function_file // "" | test("views|init"))')" \
        "<module> 0 70|<module> 60 0|index 0 800|index 40 40"
}

@test "a saved range keeps its functions" {
    side store /srv/releases/41 0 1000 </dev/null
    side new /srv/releases/42 2 3000 </dev/null
    start_daemon --paused --max-age=3650d --fold-age=3650d
    everprof save before --since 2026-03-01T10:00:00Z --until 2026-03-01T10:00:10Z
    contains "$(everprof diff --base-store store --base-saved before --store new --top 1)" Cart.total
}
