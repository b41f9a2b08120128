#!/usr/bin/env bats
# everprof summary, on generated stores with noise and planted changes.

load ../reading
load scenes

BACKUP='
def backup(start, every=math.inf, scale=1):
    job = dict(unit="cron", user="backup", ancestors=("bash backup.sh", "sh", "cron", "systemd"))
    run("gzip", between(start, start + 6 * scale, 1, every), "compress", **job)
    run("tar", between(start, start + 6 * scale, 0.3, every), **job)
    for i in range(10):
        run(f"step{i}", between(start + 6 * scale, start + 8 * scale, 0.08, every), **job)
run("nginx", lambda t: 0.5, unit="nginx")
'

@test "a job, a deploy and a convoy are one finding each, and each next leads on" {
    stage <<END
$BACKUP
backup(60)
run("shop", between(0, 120, 1), unit="shop", image="/usr/bin/shop@1")
run("shop", between(120, 999, 1), unit="shop", image="/usr/bin/shop@2", pid=101)
run("shop", between(120, 999, 0.6), "parse", unit="shop", image="/usr/bin/shop@2", pid=101)
run("ledger", lambda t: 0.4 if 180 <= t < 200 else 2, unit="ledger")
wait("ledger", "lock", lambda t: 12 if 180 <= t < 200 else 0.1, "post_entry", unit="ledger")
wait("ledger", "sleep", lambda t: 40 if t > 150 else 5, "idle_worker", unit="ledger")
wait("nginx", "runnable", between(60, 66, 3), "serve", unit="nginx")
write(0, 240)
END
    summarize
    [ "$(findings '.kind, (.from | clock), (.to | clock), .unit, .command, .function')" = \
        "rise 02:00 04:00 shop.service shop parse; \
wait-rise 03:00 03:20 ledger.service ledger post_entry; spike 01:00 01:08 cron.service gzip compress" ]
    [ "$(findings '.image, .parent, .user, .state')" = \
        "/usr/bin/shop null root null; null null root lock; null bash backup.sh backup null" ]
    [[ $(findings .text) == *"began with a new build of /usr/bin/shop"*"nginx had"*"for a CPU"* ]]
    grep -q parse next-0
    grep -q post_entry next-1
    grep -q 'gzip.*compress' next-2
    everprof summary >text
    [ "$(wc -l <text)" -le 40 ]
    [ "$(grep -v '^ *\$' text | wc -L)" -le 100 ]

    summarize --unit shop
    [ "$(findings .kind)" = rise ]
    summarize --since '2026-03-01 01:02' --until 01:05
    [ "$(findings '.command, .ongoing')" = "gzip true" ]
    summarize --since '2026-03-01 03:30'
    [ "$(findings .kind)" = "" ]
    everprof archive -o 'a b.epa'
    everprof archive --waits -o waits.epa
    summarize --store 'a b.epa' --store waits.epa --top 2
    [ "$(findings .function) $(jq .findings_left_out summary.json)" = "parse; post_entry 1" ]
}

@test "a nightly job is recurring when the range is one night, unless it is far larger" {
    stage <<END
$BACKUP
backup(180, DAY)
run("updatedb", lambda t: 100 <= t % DAY < (103 if t < 2 * DAY else 140), unit="locate")
for day in range(3):
    write(day * DAY + 60, day * DAY + 240)
    if day < 2:
        print("thin")
END
    summarize --since '2026-03-03 01:00'
    [ "$(findings '.command, .period_ns')" = "updatedb null; gzip 86400000000000" ]
    [[ $(findings .text) == *"recurring, every day"* ]]
    # The default range is the last day, and the gap in it is a finding.
    summarize
    [ "$(findings '.kind, (.from | clock)')" = "spike 01:40; gap 04:00; spike 03:00" ]
}

@test "jobs of every hour and of every few minutes are one finding each" {
    stage <<END
run("nginx", lambda t: 0.5, unit="nginx")
run("php cron.php", between(4, 5, 1, 5), unit="cron", ancestors=("cron",))
run("logrotate", between(17, 20, 1, 60), unit="cron", ancestors=("cron",))
write(0, 300)
END
    summarize
    [ "$(findings '.command, .period_ns / 1e9, .times')" = "php cron.php 300 60; logrotate 3600 5" ]
    summarize --since '2026-03-01 04:10' --until 04:30 --command logrotate
    [ "$(findings '.period_ns / 1e9, .times')" = "3600 1" ]
}

@test "a rise says that it began with a restart, or with a library's new build" {
    stage <<END
app = dict(unit="app", python="Cart.total")
run("python3 app.py", between(0, 60, 1), **app)
run("python3 app.py", between(60, 999, 1), pid=200, ancestors=("bash deploy.sh",), **app)
run("python3 app.py", between(60, 999, 1), pid=200, ancestors=("bash deploy.sh",), unit="app",
    python="Cart.tax")
run("proxy", lambda t: 0.5, unit="proxy")
run("proxy", between(0, 90, 0.5), "compress", unit="proxy", image="/lib/libz.so.1.2")
run("proxy", between(90, 999, 1), "compress", unit="proxy", image="/lib/libz.so.1.3")
run("busier", lambda t: 0.5 if t < 30 else 0.8, unit="busier")
write(0, 120)
END
    summarize
    [ "$(findings '.kind, .function, .restarted, .image')" = \
        "rise Cart.tax true null; rise compress false /lib/libz.so.1.3; rise serve false null" ]
}

@test "a pipeline with no script is one finding, and two scripts at once are two" {
    stage <<END
run("nginx", lambda t: 0.5, unit="nginx")
run("pg_dump", between(20, 30, 0.5), unit="cron", ancestors=("sh", "cron"))
run("gzip", between(20, 30, 1), unit="cron", ancestors=("sh", "cron"))
run("rsync", between(50, 60, 0.8), unit="cron", ancestors=("bash a.sh", "sh", "cron"))
run("xz", between(50, 60, 0.6), unit="cron", ancestors=("bash b.sh", "sh", "cron"))
write(0, 80)
END
    summarize
    [ "$(findings '.command, .parent')" = "gzip null; rsync bash a.sh; xz bash b.sh" ]
    [[ $(findings .text) == *"Meanwhile pg_dump used"* ]]
}

@test "a regression after a pause is measured against the time before the pause" {
    stage <<END
run("shop", lambda t: 0.1 if 60 <= t < 63 else 2, unit="shop")
run("shop", between(63, 999, 0.6), "parse", unit="shop")
write(0, 120)
END
    summarize
    [ "$(findings '.kind, (.from | clock), (.before | round), .function')" = "rise 01:03 2 parse" ]
    grep -q '\*.*parse' next-0
}

@test "a rise is not ended by a last slice that is too short for a sample" {
    {
        echo 'event cpu-clock period=1000000000'
        echo 'task shop pid=5 app=/bin/shop'
        echo 'image shop path=/bin/shop'
        for ((i = 0; i < 59; i++)); do
            printf 'slice 2026-03-01T10:%02d:00Z seconds=60\n' "$i"
            echo "count shop shop 16 $((i < 40 ? 4 : 60))"
        done
        echo 'slice 2026-03-01T10:59:00Z seconds=1'
    } | make_store
    summarize
    [ "$(findings .kind)" = rise ]
}

@test "small commands that rise together are one finding, as are services that spike together" {
    stage <<END
for i in range(20):
    run(f"worker{i}", lambda t: 0.04 if t < 90 else 0.07, unit="queue")
run("nginx", lambda t: 3 if 30 <= t < 40 else 1, unit="nginx")
run("postgres", lambda t: 2 if 30 <= t < 40 else 1, unit="postgresql")
write(0, 120)
END
    summarize
    [ "$(findings '.kind, .unit')" = "rise queue.service; spike nginx.service" ]
    [[ $(findings .text) == "The commands of queue.service"*"Meanwhile postgres used"* ]]
}

@test "a service that is busier at the same hours of each day is no finding" {
    stage <<END
run("shop", lambda t: 3 if 540 <= t % DAY < 1020 else 1, unit="shop")
write(0, 2 * DAY, seconds=300)
END
    summarize
    [ "$(findings .kind)" = "" ]
}

@test "programs and builds are new against the history, and not in a young store" {
    stage <<END
run("nginx", between(0, 150, 0.5), unit="nginx", image="/usr/bin/nginx@1")
run("nginx", between(150, 999, 0.5), unit="nginx", image="/usr/bin/nginx@2")
run("miner", between(130, 999, 0.03), unit="web", user="www")
run("rare", lambda t: 0.03 if t < 5 or t > 170 else 0, unit="web")
write(0, 20)
write(20, 180)
END
    summarize --since '2026-03-01 02:00'
    [ "$(findings '.kind, (.from | clock), .command')" = "new-program 02:10 miner; new-build 02:30 nginx" ]
    summarize
    [ "$(findings .kind)" = new-build ]
}

@test "thinned history has its findings, with their functions" {
    stage <<END
$BACKUP
backup(70)
run("shop", lambda t: 1, unit="shop")
run("shop", between(150, 999, 1), "parse", unit="shop")
write(0, 240)
print("thin")
END
    summarize
    [ "$(findings '.kind, (.from | clock), .function')" = "rise 02:30 parse; spike 01:10 compress" ]
    grep -q parse next-0
}

@test "one change on several hosts is one finding, and a host that stops has a gap" {
    for host in a b c; do
        stage "$host" <<END
print("host $host")
run("shop", lambda t: 1 if t < 30 or "$host" == "c" else 2, unit="shop")
write(0, 40 if "$host" == "c" else 60)
END
    done
    summarize --store a --store b --store c
    [ "$(findings '.kind, (.from | clock)')" = "rise 00:30; gap 00:40" ]
    [[ $(findings .text) == *"and 1 other host"*"c was not sampled for 20m"* ]]
}

@test "hostile names stay text, and still select" {
    stage <<'END'
run("nginx", lambda t: 0.5)
run("it's $(x) [a]*\x1b[2J", between(20, 25, 1), image="/usr/bin/odd")
write(0, 40)
END
    summarize >text
    [ "$(findings .kind)" = spike ]
    grep -q serve next-0
    run ! grep -q $'\x1b' text
}

@test "a time that comes twice is given in UTC" {
    stage <<END
run("nginx", lambda t: 0.5)
run("gzip", between(238 * DAY + 30, 238 * DAY + 35, 1), "compress")
write(238 * DAY, 238 * DAY + 120)
END
    TZ=CET-1CEST,M3.5.0,M10.5.0/3 summarize
    [[ $(findings .next) == *"--since 2026-10-25T00:30:00Z "* ]]
    grep -q compress next-0
}

@test "the stages of a recorded command are no findings, and other events give shares" {
    stage <<END
run("cc1", between(0, 20, 2))
run("ld", between(20, 30, 1))
write(0, 30, options="command=1")
END
    summarize
    [ "$(findings .kind) $(jq -r '.commands[0].command' summary.json)" = " cc1" ]
    make_store misses <<END
$(declarations)
event cache-misses
slice 2026-03-01T10:00:00Z
count db db query 30 event=cache-misses
count main app parse 10 event=cache-misses
END
    summarize --store misses --event cache-misses
    [ "$(jq -c '.commands[0] | [.command, .percent == 75, .cpus]' summary.json)" = '["db",true,null]' ]
}

@test "an empty range and selectors that cannot apply are errors that say why" {
    usual_store
    run -1 everprof summary --since 2027-01-01
    [[ $output == *2026-03-01* ]]
    run -0 --separate-stderr everprof summary --since 2027-01-01 --allow-empty --format json
    [ "$(jq -c .findings <<<"$output")" = '[]' ]
    run -1 everprof summary --unit nosuch
    [[ $output == *"no unit matches"* ]]
    run -2 everprof summary --function parse
    [[ $output == *"--by time"* ]]
    run -2 everprof summary --waits
}

@test "lost samples do not make the host seem idler" {
    make_store <<END
image app path=/bin/app
symbol app main 0x401000 0x100
task app pid=5 command=app app=/bin/app
event cpu-clock period=10000000
slice 2026-03-01T00:00:00Z seconds=10 busy=100 lost=1000
count app app main 1000
END
    run -0 everprof summary
    [[ $output == *"2.0"*" CPUs in use on average"* && $output == *"50% of the samples were lost"* ]]
}
