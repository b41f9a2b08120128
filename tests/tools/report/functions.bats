#!/usr/bin/env bats

load ../reading
load ../functions

BY_FUNCTION="Cart.total python 290|com.acme.Orders.price java 250|parse native 100|\
prüfe python 100|<lambda> python 60|<module> python 50|com.acme.Server.serve java 50|\
<module> python 40|main native 30|memcpy native 20|[unnamed python] python 10"

@test "a sample counts for its innermost function, or else for its symbol" {
    function_store
    same "$(rows '.function, .language, .samples' --by function)" "$BY_FUNCTION"
    same "$(everprof report --by function --format json | jq .unnamed)" 10
    same "$(rows '.function_file, .function_line, .samples' --by function --function '<module>')" \
        "/srv/shop/lib/main.py 1 50|/srv/shop/main.py 1 40"
}

@test "with function, a line is that function's" {
    function_store
    same "$(rows '.file, .line, .samples' --by function,line --function 'com.acme.*')" \
        "Orders.java 42 220|Server.java 8 50|Orders.java 44 30"
    contains "$(everprof report --by line,function)" "/srv/shop/cart.py:12: info: 29.0% Cart.total"
}

@test "functions combine with the other keys and selectors" {
    function_store
    same "$(rows '.function, .samples' --by function --symbol sre_match)" "prüfe 100"
    same "$(rows '.function, .image, .samples' --by function,image --pid 30)" \
        "com.acme.Orders.price [anonymous] 220|com.acme.Server.serve [anonymous] 50|\
com.acme.Orders.price /lib/libc.so.6 30"
    same "$(rows '.symbol, .samples' --function prüfe --function memcpy)" "sre_match 100|memcpy 20"
    same "$(rows '.time, .samples' --by time --step 10s --function Cart.total)" \
        "2026-03-01T10:00:00Z 200|2026-03-01T10:00:10Z 90"
    same "$(selected --function '[unnamed python]')" 10
    same "$(selected --function '*')" 1000
    refused 1 "Cart.total" report --function Cart.totl
}

@test "a script given as an image, or a function where there are none, gets a way on" {
    function_store
    refused 1 "to select a script" report cart.py
    refused 1 "give --command" report --app cart.py
    refused 1 "only native functions" report --app app --function Cart.total
    run -1 everprof report --function Cart.totl
    [[ $output != *"only native"* ]]
}

@test "default JSON keeps its rows, and default text adds a table by function" {
    function_store
    same "$(rows '.image, .symbol, .samples' --top 2)" "/usr/bin/python3 eval 400|[anonymous] null 270"
    run -0 everprof report
    [[ $output =~ 220\ +\[anonymous\]\ +com.acme.Orders.price ]]
    [[ $output =~ 290\ +Cart.total\ +python\ +/srv/shop/cart.py:10 ]]
    contains "$output" " 0% unnamed"
    [[ $output != *"has no symbols"* ]]
    contains "$(everprof report --format csv 2>&1)" "report --by function"
    run -0 everprof report --app app
    [[ $output != *language* ]]
}

@test "the table by function comes only from a tenth of the samples" {
    for with in 99 100; do
        make_store "store$with" <<END
$(function_declarations)
slice 2026-03-01T10:00:00Z stacks=1
count py py eval $with from=total:12
count py py main $((1000 - with))
END
    done
    [[ $(everprof report --store store99) != *Cart.total* ]]
    contains "$(everprof report --store store100)" Cart.total
}

@test "callers and callees of a function pass over the interpreter" {
    function_store
    same "$(rows '.symbol, .samples' --callees Cart.total)" "prüfe 100|<lambda> 60"
    same "$(everprof report --callees Cart.total --format json | jq -c '.focus[0] | [.samples, .self_samples]')" \
        "[450,290]"
    same "$(rows '.image, .symbol, .samples' --callers '<lambda>')" "[python] Cart.total 60"
    same "$(rows '.function, .line, .samples' --callers sre_match --by function,line)" "prüfe 21 100"
    same "$(rows '.function, .line, .samples' --callers list_sort --by function,line)" "Cart.total 13 60"
    same "$(rows '.symbol, .samples' --callers sre_match)" "eval 100"
}

@test "inclusive rows by function have the flat rows as their own samples" {
    function_store
    same "$(rows '.function, .samples' --inclusive --by function --top 2)" "<module> 550|Cart.total 450"
    same "$(rows 'select(.self_samples > 0) | .function, .language, .self_samples' --inclusive --by function |
        tr '|' '\n' | grep . | sort)" "$(tr '|' '\n' <<<"$BY_FUNCTION" | sort)"
}

@test "folded stacks interleave, and tell functions of one name apart" {
    function_store
    run -0 --separate-stderr everprof export --format folded
    contains "$output" "python3;main;<module> (shop/main.py:1);eval;Cart.total;eval;prüfe;eval;sre_match 100"
    contains "$output" "eval;<module> (lib/main.py:1);eval;memcpy;schedule 50"
    contains "$output" "java;com.acme.Server.serve;com.acme.Orders.price 220"
    same "$(awk '{ n += $NF } END { print n }' <<<"$output")" 1000
    contains "$(everprof export --format folded --no-inline 2>/dev/null)" "java;com.acme.Server.serve 270"
}

@test "functions survive thinning and archiving" {
    function_store
    everprof archive -o all.epa
    same "$(rows '.function, .language, .samples' --by function --store all.epa)" "$BY_FUNCTION"
    by_line=$(rows '.line, .samples' --by function,line --function Cart.total)
    make_store <<<"thin"
    same "$(rows '.function, .language, .samples' --by function)" "$BY_FUNCTION"
    same "$(rows '.line, .samples' --by function,line --function Cart.total)" "$by_line"
    same "$(rows '.symbol, .samples' --callees Cart.total)" "prüfe 100|<lambda> 60"
    everprof archive -o thinned.epa
    same "$(rows '.function, .language, .samples' --by function --store thinned.epa)" "$BY_FUNCTION"
    everprof check
}

@test "an archive has only the functions of what was selected" {
    function_store
    everprof archive --function 'com.acme.Server.*' --function parse -o some.epa
    same "$(rows '.function, .samples' --by function --store some.epa)" "parse 100|com.acme.Server.serve 50"
    everprof check --store some.epa
    everprof archive --no-stacks -o flat.epa
    same "$(rows '.function, .samples' --by function --top 1 --store flat.epa)" "eval 400"
}

@test "XML has native frames only" {
    function_store
    everprof xml --all --calls -o out.xml
    xmllint --noout --schema "$ROOT/schema/everprof.xsd" out.xml
    run -1 grep -F -e Cart.total -e '[python]' out.xml
    run -0 --separate-stderr everprof export --format opreport --calls
    [[ $output == *sre_match* && $output != *Cart.total* ]]
}

@test "cachegrind and callgrind have functions and their lines" {
    function_store
    run -0 --separate-stderr everprof export --format cachegrind
    contains "$output" $'fl=/srv/shop/cart.py\nfn=Cart.total\n12 290\n'
    contains "$(everprof export --format callgrind 2>/dev/null)" ") com.acme.Orders.price"
}

@test "cluster tells workers apart by their functions" {
    make_store <<END
$(function_declarations)
slice 2026-03-01T10:00:00Z stacks=1
$(for pid in {1..8}; do
        echo "task w pid=$pid comm=worker app=/usr/bin/python3"
        echo "count w py eval $((pid == 5 ? 900 : 100)) from=total:12"
        echo "count w py eval $((pid == 5 ? 100 : 900)) from=check:21"
    done)
END
    contains "$(everprof cluster)" Cart.total
}

@test "waits have functions too, however long they last" {
    make_store <<END
$(function_declarations)
waits on
$(for second in 00 10 20; do
        echo "slice 2026-03-01T10:00:${second}Z stacks=1"
        echo "count py py eval 1 from=top:3"
        echo "wait py kernel schedule 10000 state=lock ran=0 from=top:3,total:12,py:eval"
        echo "wait jvm kernel schedule 2000 state=disk from=serve:7,libc:memcpy"
    done)
END
    for step in seal "thin" ""; do
        same "$(rows '.function, .count' --waits --by function)" \
            "Cart.total 30000000000|com.acme.Server.serve 6000000000"
        same "$(rows '.state' --waits --by state --function Cart.total)" lock
        make_store <<<"$step"
    done
}
