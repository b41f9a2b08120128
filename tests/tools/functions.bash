# Stores whose stacks have functions of runtimes.
# shellcheck shell=bash

# function_declarations [FOLDER [SHIFT]]: the shop lies in that folder, that many lines further down.
# shellcheck disable=SC2120 # both are optional
function_declarations() {
    local folder=${1:-/srv/shop} shift=${2:-0}
    declarations
    cat <<END
task py pid=20 comm=python3 app=/usr/bin/python3 cgroup=/system.slice/shop.service
task jvm pid=30 comm=java app=/opt/jdk/bin/java
image py path=/usr/bin/python3
symbol py eval 0x401000 0x100
symbol py sre_match 0x401100 0x100
symbol py list_sort 0x401200 0x100
symbol py main 0x401300 0x100
image anon kind=label path=[anonymous]
image cut kind=label path='[stack cut]'
function top name='<module>' file=$folder/main.py line=1
function setup name='<module>' file=$folder/lib/main.py line=1
function total name=Cart.total file=$folder/cart.py line=$((10 + shift))
function key name='<lambda>' file=$folder/cart.py line=$((13 + shift))
function check name=prüfe file=$folder/cart.py line=$((20 + shift))
function lost name='[unnamed python]'
function serve name=com.acme.Server.serve language=java file=Server.java line=5
function price name=com.acme.Orders.price language=java file=Orders.java line=40
END
}

# 1,000 samples in an epoch and the journal: 550 of Python, 300 of Java and 150 with no function.
function_store() {
    local top=py:main,top:3,py:eval
    make_store "$@" <<END
$(function_declarations)
slice 2026-03-01T10:00:00Z stacks=1
count py py eval+1 200 from=$top,total:12
count py py sre_match 100 from=$top,total:11,py:eval,check:21,py:eval
count py py eval+2 60 from=$top,total:13,py:eval,py:list_sort,key:13
count py py main 30
count main app parse 100
seal
slice 2026-03-01T10:00:10Z stacks=1
count jvm anon 0 220 from=serve:7,price:42i
count jvm anon 0 50 from=serve:8
count jvm libc memcpy 30 from=serve:7,price:44
count py py eval+1 90 from=$top,total:12
count py kernel schedule 50 from=$top,setup:2,py:eval,libc:memcpy
count py py eval 40 from=cut,top:4
count py py eval 10 from=$top,lost
count main libc memcpy 20 from=app:parse
END
}
