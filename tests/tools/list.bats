#!/usr/bin/env bats

load reading

@test "list gives the epochs, the open one last, and the images by their samples" {
    usual_store
    everprof list --format json >list.json
    same "$(jq -c '[.epochs[] | [.name != null, .from, .slices, .samples, .lost]]' list.json)" \
        '[[true,"2026-03-01T10:00:00Z",2,600,250],[false,"2026-03-01T10:01:00Z",1,400,0]]'
    same "$(jq -c '[.images[] | [.image, .samples, .symbols]]' list.json)" \
        '[["/opt/app/bin/app",565,"full"],["/usr/bin/db",200,"full"],["/lib/libc.so.6",180,"full"],["[kernel]",50,"full"],[null,5,null]]'
    everprof list >text
    grep -E '^2026-03-01 10:01:00 .* 400 .*\(still open\)$' text
    grep -E "^ +565  $(jq -r '.images[0].image_id[:12]' list.json)  full +2026-03-01 10:00  2026-03-01 10:01  /opt/app/bin/app$" text
}

@test "list takes the selectors" {
    usual_store
    images() { everprof list --format json "$@" | jq -c '[.images[].samples]'; }
    same "$(images --app db) $(images --since '2026-03-01 10:00:10' app)" '[200,80,50,5] [265]'
    same "$(images --symbol parse)" '[400]'
    refused 1 'no image matches' list none
}

@test "an empty store can be listed, and a report on it says what to do" {
    make_store </dev/null
    same "$(everprof list --format json)" '{"epochs":[],"saved":[],"images":[]}'
    refused 1 'everprof dump' report
}
