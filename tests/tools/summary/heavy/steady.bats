#!/usr/bin/env bats
# Whole generated days in which nothing happens. STEADY_DAYS asks for more of them.

load ../../reading
load ../scenes

@test "fewer than 1 steady day in 20 has a finding" {
    local days=${STEADY_DAYS:-8} noisy=0 day
    for ((day = 0; day < days; day++)); do
        rm -rf store
        stage <<END
rng.seed($day)
kind, cycle = ("poisson", "gamma", "lognormal", "drifting")[$day % 4], $day // 4 % 2 * 0.8
for i in range(40):
    run(f"c{i}", wandering(4 * 0.8**i, kind, cycle), unit=f"u{i % 12}", ancestors=(f"p{i % 5}",))
for i in range(6):
    wait(f"c{i}", ("lock", "disk", "runnable")[i % 3], wandering(3 / (i + 1), kind, cycle), "serve")
write(0, DAY)
END
        summarize
        [ "$(findings .kind)" = "" ] || noisy=$((noisy + 1))
    done
    echo "# $noisy of $days days had a finding" >&3
    ((20 * noisy < days))
}
