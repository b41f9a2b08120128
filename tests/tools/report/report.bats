#!/usr/bin/env bats
# What a report holds, in each format.

load ../reading

@test "text gives the header, aligned rows, and one row for the rest" {
    usual_store
    same "$(everprof report --store store --top 4)" "$(
        cat <<'END'
Store    store (host web1)
Time     2026-03-01 10:00:00 to 10:01:10 UTC (1m 10s), CPUs 50.0% busy
Gap      2026-03-01 10:00:20 to 10:01:00 UTC (40s)
Samples  1000; 20.0% lost, 0% throttled, 2.0% unnamed

cpu-clock  samples  image      symbol
    40.0%      400  app        parse
    20.0%      200  db         query
    18.0%      180  libc.so.6  memcpy
    15.0%      150  app        ns::scan(char const*)
     7.0%       70             (3 more rows)
END
    )"
}

@test "JSON gives the totals, and null for what is unknown" {
    usual_store
    everprof report --format json >report.json
    same "$(jq -c '[.from, .to, .samples, .selected, .lost, .unnamed, .busy_percent + 0]' report.json)" \
        '["2026-03-01T10:00:00Z","2026-03-01T10:01:10Z",1000,1000,250,20,50]'
    same "$(jq -c '.rows[0] | .image_id |= length | .percent += 0' report.json)" \
        '{"event":"cpu-clock","image":"/opt/app/bin/app","image_id":32,"symbol":"parse","samples":400,"count":400000,"percent":40,"function_address":null}'
    same "$(jq -c '.rows[-1] | [.image, .image_id, .symbol, .samples]' report.json)" '[null,null,null,5]'
    same "$(jq -c '.gaps' report.json)" \
        '[{"host":"web1","from":"2026-03-01T10:00:20Z","to":"2026-03-01T10:01:00Z"}]'
}

@test "rows add up, and as many samples are unnamed, by every key and in every format" {
    usual_store
    for by in image symbol line address app process thread cgroup unit container job rank host time \
        time,thread,image,address; do
        same "$(everprof report --by $by --format json | jq -c '[([.rows[].samples] | add), .unnamed]')" '[1000,20]'
        same "$(everprof report --by $by --format csv |
            awk -F, 'NR == 1 { while ($++column != "samples"); } { n += $column } END { print n }')" 1000
        contains "$(everprof report --by $by)" '%'
    done
}

@test "each key gives its fields" {
    usual_store
    same "$(rows .pid,.comm,.samples --by process)" '7 app 665|9 db 335'
    same "$(rows .pid,.tid,.comm,.thread_comm --by thread)" '7 7 app app|9 9 db db|7 8 app worker'
    same "$(rows .unit --by unit)" "app@1.service|docker-$CONTAINER.scope"
    same "$(rows .container --by container)" "null|$CONTAINER"
    same "$(rows .address,.samples --by address --symbol parse)" '0x401001 300|0x401002 100'
    same "$(rows .time,.samples --by time --step 1m)" '2026-03-01T10:00:00Z 600|2026-03-01T10:01:00Z 400'
}

@test "text gives times in their order" {
    usual_store
    same "$(everprof report --by time | awk '$1 ~ /%/ {print $5}' | xargs)" \
        '10:00:00 10:00:10 10:00:20 10:00:30 10:00:40 10:00:50 10:01:00'
}

@test "a cut keeps the shares of the whole" {
    usual_store
    same "$(rows .symbol,.percent --top 2)" 'parse 40|query 20'
    same "$(rows .symbol --threshold 18%)" 'parse|query|memcpy'
}

@test "equal counts are ordered by key, also where text is cut among them" {
    make_store <<END
$(declarations)
slice 2026-03-01T10:00:00Z
count main app parse 5
count main db query 5
count main libc memcpy 5
END
    same "$(rows .symbol --by symbol)" 'memcpy|parse|query'
    contains "$(everprof report --by symbol --top 1)" memcpy
}

@test "shares are weighted by period and scaled for multiplexing" {
    make_store <<END
$(declarations)
slice 2026-03-01T10:00:00Z
count main app parse 100
event cpu-clock period=3000 running=50 throttled=50
slice 2026-03-01T10:00:10Z unsampled=2
count db db query 50
END
    same "$(rows .symbol,.samples,.count,.percent)" 'query 50 300000 75|parse 100 100000 25'
    contains "$(everprof report)" '0% lost, 25.0% throttled, 0% unnamed'
    contains "$(everprof report)" 'of CPU time went unsampled'
}

@test "counts above 2^32 are exact, and those above 2^64 are refused" {
    make_store <<END
$(declarations)
slice 2026-03-01T10:00:00Z
count main app parse 4294967297
slice 2026-03-01T10:00:10Z
count main app parse 9007199254740993
event cpu-clock period=0x4000000000000000
slice 2026-03-01T10:00:20Z
count main app parse 5
END
    contains "$(everprof report --format json --until 2026-03-01T10:00:20Z)" \
        '"samples":9007203549708290,"count":9007203549708290000'
    refused 1 '2^64' report
}

@test "builds that share a path are separate rows, and text tells them apart" {
    make_store <<END
$(declarations)
image app2 path=/opt/app/bin/app
symbol app2 renamed 0x401000 0x100
slice 2026-03-01T10:00:00Z
count main app 0x1000 3
count main app2 0x1000 2
END
    same "$(rows .image,.symbol)" '/opt/app/bin/app parse|/opt/app/bin/app renamed'
    id=$(rows '.image_id[:8]' --symbol renamed)
    contains "$(everprof report)" "app ($id)  renamed"
    same "$(selected --image-id "${id^^}")" 2
}

@test "a reused pid and an exec give another process, and a rename does not" {
    make_store <<END
$(declarations)
task renamed pid=7 app=/opt/app/bin/app
task execed pid=7 app=/usr/bin/db
task reused pid=7 born=99 app=/opt/app/bin/app
slice 2026-03-01T10:00:00Z
count main app parse 4
count renamed app parse 4
count execed db query 2
count reused app parse 1
END
    same "$(rows .comm,.samples --by process)" 'renamed 8|execed 2|reused 1'
}

@test "an unverified file gives offsets, and what was left out on purpose is not unnamed" {
    make_store <<END
$(declarations)
image far kind=unverified path=/mnt/far
image anonymous kind=label path=[anonymous]
image other kind=label path=[other]
slice 2026-03-01T10:00:00Z
count main far 0x1234 5
count main anonymous 0 3
count main other 0 2
END
    same "$(rows .image,.image_id,.address,.symbol --by image,address,symbol)" \
        '/mnt/far null 0x1234 null|[anonymous] null null null|[other] null null null'
    contains "$(everprof report)" '80.0% unnamed'
}

@test "lines come as an editor reads them, and the header holds none by accident" {
    compiled_store
    same "$(everprof report --by line 2>/dev/null | grep -E ':[0-9]+:')" \
        "$PWD/hot.c:2: info: 70.0% hot"$'\n'"$PWD/hot.c:5: info: 25.0% cold"
    same "$(rows .file,.line,.samples --by line)" "$PWD/hot.c 2 70|$PWD/hot.c 5 25|null null 5"
}

@test "lines whose build left out its folder are relative, and a notice says to what" {
    compiled_store -ffile-prefix-map="$PWD=./lib"
    everprof report --by line 2>notices | grep -x 'lib/hot.c:2: info: 70.0% hot'
    contains "$(<notices)" 'top of their source tree'
}

@test "--debug-dir finds the lines of a binary that is gone" {
    compiled_store
    id=$(readelf -n hot | awk '/Build ID/ {print $3}')
    mkdir -p "debug/.build-id/${id:0:2}"
    objcopy --only-keep-debug hot "debug/.build-id/${id:0:2}/${id:2}.debug"
    rm hot
    same "$(rows .symbol,.line --by symbol,line --top 1)" 'hot null'
    contains "$(everprof report --by line 2>&1)" "$PWD/hot: its line numbers are in a file that was not kept"
    same "$(rows .symbol,.line --by symbol,line --top 1 --debug-dir debug)" 'hot 2'
}

@test "two events stand side by side, with their ratio unless samples are few" {
    make_store <<END
$(declarations | sed 1d)
event cycles period=1000
event instructions period=4000
slice 2026-03-01T10:00:00Z
count main app parse 100
count main app parse 50 event=instructions
count db db query 100
count db db query 29 event=instructions
END
    everprof report --by symbol >text
    contains "$(<text)" 'IPC = instructions / cycles'
    grep -E '^ *50.0% +100 +63.3% +50 +2.00 +parse$' text
    grep -E '^ *50.0% +100 +36.7% +29 +query$' text
    same "$(rows .event,.symbol,.ipc)" \
        'instructions parse 2|instructions query null|cycles parse null|cycles query null'
    same "$(rows .event,.symbol --top 1)" 'instructions parse|cycles parse'
    same "$(selected --event instructions)" 79
}

@test "awkward names stay text in every format" {
    awkward_store
    same "$(rows .symbol --top 3)" 'bad�\x01|</script>") |@SUM(A1)'
    same "$(rows '.symbol | length' | cut -d'|' -f4)" 17000
    everprof report --by image,symbol,process,app >text
    iconv -f UTF-8 -t UTF-8 text >/dev/null
    same "$(grep -c '[[:cntrl:]]' text)" 0
    everprof report --format csv --by image,symbol,process >report.csv
    same "$(/usr/bin/python3 -c 'import csv
for row in list(csv.DictReader(open("report.csv", encoding="utf-8")))[1:3]:
    print(row["symbol"], row["comm"], row["samples"])')" \
        "</script>\")  '=cmd() 3"$'\n'"'@SUM(A1) '=cmd() 2"
}

@test "a terminal gets colour unless it declines, and rows that fit it" {
    awkward_store
    on_terminal() { env "$@" script -qec 'stty cols 60; everprof report' /dev/null </dev/null; }
    contains "$(on_terminal TERM=xterm NO_COLOR=)" $'\e[1m'
    same "$(on_terminal TERM=dumb NO_COLOR= | grep -c $'\e')" 0
    on_terminal TERM=xterm NO_COLOR=1 | tr -d '\r' >screen
    same "$(grep -c $'\e' screen)" 0
    same "$(grep 'xx\.\.\.$' screen | wc -L)" 60
}

@test "long work shows progress on a terminal, and nowhere else" {
    usual_store
    # LeakSanitizer cannot run under ptrace.
    export ASAN_OPTIONS=detect_leaks=0
    slowly='strace -o /dev/null -e inject=getdents64:delay_exit=600ms:when=1 everprof report -o out'
    script -qec "$slowly" /dev/null </dev/null | grep -E $'\reverprof: [a-z]+ +[0-9]+%.*\r +\r'
    same "$($slowly 2>&1 | grep -c $'\r')" 0
}

@test "wrong usage is exit 2 with the choices" {
    usual_store
    refused 2 'choose from image, symbol' report --by colour
    refused 2 'text, json, csv' report --format yaml
    refused 2 'number of rows' report --top -1
    refused 2 'percentage' report --threshold 101
    refused 2 '--by time' report --step 1m
    refused 2 'everprof report --help' report --nonsense
    refused 2 "did you mean 'report'" reprot
}

@test "every command has help with an example" {
    for command in $(everprof --help | awk '/^  [a-z]+  / {print $1}'); do
        contains "$(everprof help "$command" | sed -n '/^Example/,$p')" "everprof $command"
    done
    contains "$(everprof --help)" '  report  '
}
