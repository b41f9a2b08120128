#!/usr/bin/env bats

load ../reading
load ../stacks

@test "a view of calls blames damaged stacks, not the time range" {
    stack_store
    truncate -s 10 store/epochs/*/stacks
    refused 1 "no call stacks; stacks were recorded, but the files named above are damaged" \
        report --inclusive --until 2026-03-01T10:00:10Z
}

@test "an archive without stacks is not told to turn them on" {
    stack_store
    everprof archive --no-stacks -o flat.epa
    local remedy="read the store itself, or an archive that was written without --no-stacks"
    refused 1 "no call stacks; $remedy" report --inclusive --store flat.epa
    run -0 everprof export --format folded --store flat.epa
    contains "$output" "each stands alone; $remedy"
    everprof export --format html --store flat.epa -o page.html
    grep -q "image and symbol; $remedy" page.html
}

@test "other damage is not blamed for stacks that were off" {
    make_store <<END
$(stack_declarations)
slice 2026-03-01T10:00:00Z stacks=1
count main app parse 2 from=app:main+4
slice 2026-03-01T10:00:10Z
count db db query 1
END
    truncate -s 10 store/images/*/index
    run -0 everprof export --format folded --app db
    contains "$output" "is shown without names"
    contains "$output" "each stands alone; stacks were on only for other samples"
}
