#!/usr/bin/env bats
# The selectors, which every reading command shares.

load ../reading

@test "an image is selected by path, base name or glob, also as a bare argument" {
    usual_store
    same "$(selected app) $(selected --image /opt/app/bin/app) $(selected '/opt/*')" '565 565 565'
    same "$(selected app db) $(selected --exclude-image app --exclude-image 'libc*')" '765 255'
    same "$(selected '[unknown]')" 5
    same "$(everprof report --format json db | jq .samples)" 1000
}

@test "an image is selected by a relative path or a link to it" {
    compiled_store
    ln -s hot link
    same "$(selected ./hot) $(selected --app ./link)" '100 100'
}

@test "an image matches by a path that it had only later, and is one row" {
    make_store <<END
$(declarations)
slice 2026-03-01T10:00:00Z
count main app parse 3
seal
slice 2026-03-01T10:00:10Z
count main app parse 4 path=/srv/copy
count db db query 1
END
    same "$(rows .image,.samples copy)" '/srv/copy 7'
    same "$(selected --exclude-image copy)" 1
}

@test "an exact name wins over its meaning as a glob" {
    make_store <<END
$(declarations)
image k path=/bin/k
symbol k _Zml1AS_ 0x401000 16
symbol k _Zpl1AS_ 0x402000 16
slice 2026-03-01T10:00:00Z
count main k 0x2000 1
count main k 0x1000 2
seal
slice 2026-03-01T10:00:10Z
count main kernel schedule 4
END
    same "$(selected '[kernel]') $(selected '[jk]')" '4 3'
    same "$(selected --symbol 'operator*') $(selected --symbol 'oper*')" '2 3'
}

@test "--app takes in libraries, and selecting a program as an image suggests it" {
    usual_store
    same "$(rows .symbol --app db)" 'query|memcpy|schedule|null'
    contains "$(everprof report db 2>&1 >/dev/null)" '--app db adds the 40.3% of'
    contains "$(everprof report app --until 2026-03-01T10:00:05Z 2>&1 >/dev/null)" 'the 25.0% of'
    contains "$(everprof report app --tid 8 2>&1 >/dev/null)" '--app app adds the share of'
    same "$(everprof report libc.so.6 2>&1 >/dev/null)" ''
}

@test "different selectors must all hold" {
    usual_store
    same "$(selected libc.so.6 --pid 7) $(selected --tid 8,9) $(selected --pid 1-8 --tid 8)" '100 535 200'
    refused 1 '--image and --pid' report db --pid 7
}

@test "a symbol goes by its mangled, demangled and bare name" {
    usual_store
    for name in _ZN2ns4scanEPKc 'ns::scan(char const*)' ns::scan 'ns::*'; do
        same "$(rows .app,.samples --by app --symbol "$name")" '/opt/app/bin/app 150'
    done
}

@test "units, containers and cgroups are selected as people name them" {
    usual_store
    same "$(selected --unit app) $(selected --unit app@1) $(selected --unit system.slice)" '665 665 1000'
    same "$(selected --container "${CONTAINER:0:12}")" 335
    same "$(selected --cgroup /sys/fs/cgroup/system.slice/) $(selected --cgroup '*/app@*')" '1000 665'
    refused 1 'no cgroup matches' report --cgroup /system
}

@test "a range is half open, by slice start, and the output gives what was covered" {
    usual_store
    same "$(everprof report --format json --since '2026-03-01 10:00:01' --until 10:01 |
        jq -c '[.from, .to, .samples]')" '["2026-03-01T10:00:10Z","2026-03-01T10:00:20Z",200]'
    same "$(TZ=EST5 selected --since '2026-03-01 05:00:10')" 600
    refused 1 '2026-03-01 10:00:00 to 10:01:10' report --until 2026-02-01
    refused 2 'is not a time' report --since teatime
}

@test "CPUs can be asked for only where they were kept apart" {
    usual_store
    refused 1 'per-cpu' report --by cpu
    refused 1 'per-cpu' report --cpu 0
    make_store <<END
$(declarations)
slice 2026-03-01T11:00:00Z per-cpu=1
count main app parse 3 cpu=0
count main app parse 2 cpu=3
END
    same "$(rows .cpu,.samples --by cpu)" 'null 1000|0 3|3 2'
    refused 1 'narrow it' report --cpu 3
    same "$(selected --cpu 1,2-3 --since '2026-03-01 11:00')" 2
}

@test "no match is exit 1 and lists the nearest names" {
    usual_store
    refused 1 $'samples:\n  /lib/libc.so.6' report libc
    refused 1 $'samples:\n  parse' report --symbol prase
    refused 1 $'samples:\n  app@1.service' report --unit ap
    refused 1 $'samples:\n  cpu-clock' report --event cycles
    refused 1 $'samples:\n  web1' report --host web2
    refused 1 'no image matches' report $'\xff\e'
    contains "$(everprof report libc.so.6 bd 2>&1)" "no image matches 'bd'"
}

@test "where there is nothing near to list, the message says what to do" {
    compiled_store
    refused 1 'no unit at all; drop that selector' report --unit nginx
}

@test "--allow-empty writes a valid empty result" {
    usual_store
    same "$(everprof report none --allow-empty --format json | jq -c '[.samples, .selected, .rows]')" '[1000,0,[]]'
    same "$(everprof report --until 2020-01-01 --allow-empty --format csv)" \
        event,image,image_id,symbol,samples,count,percent,function_address
    contains "$(everprof report none --allow-empty)" '0 selected of 1000'
}

@test "several stores merge by image, and a slice in two of them counts once" {
    usual_store
    cp -r store copy
    make_store copy <<END
$(declarations)
slice 2026-03-01T10:01:10Z
count main app parse 1
END
    make_store other <<END
host web2
$(declarations)
slice 2026-03-01T10:00:00Z
count main app parse 10
END
    stores=(--store store --store copy --store other --store store)
    same "$(rows .host,.samples --by host "${stores[@]}")" 'web1 1001|web2 10'
    same "$(rows .symbol,.samples --top 1 "${stores[@]}")" 'parse 411'
    same "$(rows .samples --by process --pid 7 "${stores[@]}")" '666|10'
    same "$(selected --host web2 "${stores[@]}")" 10
}

@test "the default store is the variable's, then the one in this folder" {
    usual_store everprof.data
    refused 1 "$EVERPROF_STORE" report
    contains "$(EVERPROF_STORE='' everprof report 2>/dev/null)" 'Store    ./everprof.data'
    refused 2 'use --store everprof.data' report everprof.data
}

@test "a notice says when this folder's store hides the system's" {
    unshare -m true || skip "needs a mount namespace, for a private /var/lib"
    usual_store everprof.data
    EVERPROF_STORE='' unshare -m sh -ec 'mount -t tmpfs none /var/lib
        everprof report 2>alone
        cp -r everprof.data /var/lib/everprof
        everprof report 2>hidden
        rm -r everprof.data
        everprof report >system'
    same "$(<alone)" ''
    contains "$(<hidden)" '--store /var/lib/everprof'
    contains "$(<system)" 'Store    /var/lib/everprof'
}

@test "a damaged sample file gives the rest, with a warning that names it" {
    usual_store
    id=$(rows .image_id --by image app)
    file=$(echo store/epochs/*/"$id".samples)
    truncate -s -1 "$file"
    everprof report --format json >report.json 2>errors
    contains "$(<errors)" "$file"
    same "$(jq -c '[.samples, .selected, (.warnings | length)]' report.json)" '[1000,550,1]'
}

@test "a lost symbol index costs only names" {
    usual_store
    rm -r "store/images/$(rows .image_id --by image db)"
    same "$(rows .symbol,.samples db)" 'null 200'
    contains "$(everprof report 2>&1)" '/usr/bin/db is shown without names'
}

@test "jobs and ranks select and group, and ranks sort as numbers" {
    make_store <<END
$(declarations)
task two pid=20 job=48 rank=2
task ten pid=21 job=48 rank=10
task other pid=22 job=49 rank=2
slice 2026-03-01T10:00:00Z
count ten app parse 4
count two app parse 4
count other app parse 2
count main app parse 1
END
    same "$(selected --job 48) $(selected --rank 2) $(selected --job 48 --rank 3-10)" '8 6 4'
    same "$(everprof report --by job,rank --format json | jq -c '[.rows[] | [.job, .rank]]')" \
        '[["48",2],["48",10],["49",2],[null,null]]'
    run -1 everprof report --job 47
    [[ $output == *"no job matches '47'"*48* ]]
}
