#!/usr/bin/env bats
# What report, diff, summary and cluster make of thinned history. The stores are seeded.

load ../reading
load scenes

# A busy server with a long tail of functions, and two small commands. Thinning keeps about 100 of
# the 30,000 samples of a minute, so it misses many functions that have hundreds of samples.
SERVER='
def server(pid=50, scale=1, rises=lambda f, t: 1, n=150):
    if "server" not in images:
        images.add("server")
        print("image server path=/usr/bin/server")
        for f in range(n):
            print("symbol server", f"f{f}", 0x401000 + 0x100 * f, 0x100)
    print(f"task s{pid} pid={pid} born=1 command=server app=/usr/bin/server ancestors=systemd",
          "cgroup=/system.slice/server.service")
    def lines(t, seconds):
        counts = [(f, poisson(scale * 10000 * rises(f, t) / (f + 1)**1.4)) for f in range(n)]
        return "\n".join(f"count s{pid} server f{f} {k} from=server:f{f // 4}"
                         for f, k in counts if k)
    loads.append(lines)

def thin_first_half(seed, minutes=30):
    run("cron", lambda t: 0.01, unit="cron")
    run("agent", lambda t: 0.1, unit="agent")
    write(0, minutes)
    print(f"thin bytes=1 seed={seed}")
    write(minutes, 2 * minutes)
'
EARLY=(2026-03-01T00:00Z 2026-03-01T00:30Z)
LATE=(2026-03-01T00:30Z 2026-03-01T01:00Z)

# compare BASE_SINCE BASE_UNTIL SINCE UNTIL [FLAG...]: into diff.json
compare() {
    everprof diff --format json --base-since "$1" --base-until "$2" --since "$3" --until "$4" \
        "${@:5}" >diff.json
}

marked() {
    jq -r '[(.rows[], .totals[]) | select(.significant) | .symbol // "total"] | join(" ")' diff.json
}

@test "diff sees no change between thinned and whole history, not even in functions that were dropped" {
    for seed in 1 2; do
        stage "store$seed" <<<"$SERVER"$'\n'"server(); thin_first_half($seed)"
        export EVERPROF_STORE=store$seed
        for flag in --compare=cost --compare=share --inclusive --command=server; do
            compare "${LATE[@]}" "${EARLY[@]}" "$flag"
            [ "$(marked)" = "" ]
            compare "${EARLY[@]}" "${LATE[@]}" "$flag"
            [ "$(marked)" = "" ]
        done
        jq -e '.base.kept * 50 < .base.selected and (.new | has("kept") | not)' diff.json
        jq -e '[.rows[] | select(.base.samples == 0 and .new.samples > 200)] | length > 10' diff.json
    done
}

@test "diff finds a real change beside thinned history, whichever side that is" {
    stage <<<"$SERVER"$'\n''server(rises=lambda f, t: 2 if f == 2 and t >= 30 else 1); thin_first_half(3)'
    compare "${EARLY[@]}" "${LATE[@]}"
    [ "$(marked)" = "f2 total" ]
    compare "${LATE[@]}" "${EARLY[@]}"
    [ "$(marked)" = "f2 total" ]
    jq -e '.rows[0] | .change_percent < 0 and .new.kept * 50 < .new.samples' diff.json
}

@test "summary finds nothing where thinned history ends, and a minute's spike within it" {
    stage <<<"$SERVER"$'\n''server(); thin_first_half(4)'
    for flag in --since=2026-03-01T00:00Z --since=2026-03-01T00:30Z --pid=50 --command=server; do
        everprof summary --format json "$flag" >summary.json
        [ "$(findings .text)" = "" ]
    done

    stage spiked <<END
$SERVER
server()
run("agent", between(12, 13, 4), "compress", unit="agent")
thin_first_half(5)
END
    EVERPROF_STORE=spiked summarize
    [ "$(findings '.kind, (.from | clock), (.to | clock), .command, .function')" = \
        "spike 00:12 00:13 agent compress" ]
    jq -e '.findings[0] | .kept as $n | $n * 5 < 12000 and (.text | contains("by \($n) kept"))' summary.json
}

@test "waits that thinning missed are no rise where it ends, and a convoy after it still is" {
    stage <<END
run("shop", lambda t: 1)
for i in range(150):
    wait(f"worker{i}", "lock", lambda t, i=i: 30 if i < 30 else 0.8, "serve", unit=f"unit{i}")
wait("ledger", "lock", between(30, 35, 40), "post_entry", unit="ledger")
write(0, 20)
print("thin bytes=1 seed=9")
write(20, 40)
END
    everprof summary --format json >summary.json
    [ "$(findings '.kind, (.from | clock), .command')" = "wait-rise 00:30 ledger" ]
    everprof report --waits --by command --until 2026-03-01T00:20Z --format json >kept.json
    missed=$(jq -er '[range(30; 150) | "worker\(.)"] - [.rows[].command] | first' kept.json)
    everprof summary --format json --command shop --command "$missed" >summary.json
    [ "$(findings .text)" = "" ]
}

@test "every output says how many samples were kept, unless its rows are exact" {
    stage <<<"$SERVER"$'\n''server(n=20); thin_first_half(6, minutes=10)'
    everprof report --format json --until 2026-03-01T00:10Z >report.json 2>notices
    kept=$(jq .kept report.json) selected=$(jq .selected report.json)
    ((kept >= 900 && kept < selected / 50))
    jq -e '.kept == ([.rows[].kept] | add)' report.json
    jq -e 'all(.rows[]; .effective_samples > 0 and .effective_samples <= .kept + 0.01)' report.json
    grep -q "estimated from $kept kept samples, which stand for $selected" notices
    everprof report --until 2026-03-01T00:10Z | grep "^Samples  $selected; $kept kept by thinning"
    everprof xml --all --until 2026-03-01T00:10Z >profile.xml
    xmllint --noout --schema "$ROOT/schema/everprof.xsd" profile.xml
    grep -q "selected=\"$selected\" kept=\"$kept\"" profile.xml

    truth=$(awk '/^thin/ { exit } /^count s50/ { n += $5 } END { print n }' script)
    everprof report --format json --until 2026-03-01T00:10Z --by unit >units.json 2>notices
    jq -e ".rows[0].samples == $truth and .unnamed == null and (has(\"kept\") | not)" units.json
    [ ! -s notices ]
    everprof report --format json --since 2026-03-01T00:10Z | jq -e 'has("kept") | not'
}

@test "cluster does not take the noise of thinning for groups, and still finds a straggler" {
    stage <<END
$SERVER
for pid in range(50, 62):
    server(pid, n=12, rises=lambda f, t, pid=pid: 8 if pid == 61 and f == 1 else 1)
write(0, 60)
print("thin bytes=1 seed=7")
END
    everprof cluster --format json >all.json
    jq -e '.kept * 50 < .selected and ([.clusters[].members | length] == [11, 1])' all.json
    everprof cluster --format json --pid "$(seq -s , 50 60)" | jq -e '.clusters | length == 1'
}

@test "an epoch's digest gives the same totals as the epoch, and only beside thinned history" {
    stage <<<"$SERVER"$'\n''server(n=20); thin_first_half(8, minutes=10); print("digest")'
    digest=$(echo store/epochs/*/digest.thinned) epoch=${digest%/*}
    everprof check
    by_time() {
        everprof report --format csv --by time,unit,image --step 2m "$@"
    }
    by_time >digested
    by_time --until 2026-03-01T00:15Z >partial
    mv "$digest" aside
    by_time | diff - digested
    by_time --until 2026-03-01T00:15Z | diff - partial

    # With the digest, the epoch's counts are not needed.
    cp aside "$digest"
    cp -r "$epoch" whole
    rm "$epoch"/*.samples
    by_time 2>notices | diff - digested
    [ ! -s notices ]
    run by_time --since 2026-03-01T00:10Z
    [[ $output == *"is missing"* ]]
    run everprof report --by symbol
    [[ $output == *"is missing"* ]]

    cp whole/*.samples "$epoch"
    for ((at = 100; at < $(stat -c %s aside); at += $(stat -c %s aside) / 23)); do
        cp aside "$digest"
        printf '\377\0' | dd of="$digest" bs=1 seek="$at" conv=notrunc status=none
        by_time | diff - digested
    done
    cp store/epochs/*.thinned "$digest"
    by_time | diff - digested
    run -1 everprof check
    [[ $output == *"digest.thinned belongs to another epoch"* ]]
}
