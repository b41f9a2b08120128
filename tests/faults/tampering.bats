#!/usr/bin/env bats
# Someone deletes, moves, replaces or cuts short the store, or parts of it, under the daemon.

load ../daemon/profiling

# Where there is a user everprof, the daemon runs as that, and must be able to make its store.
# By default a full hour would seal the journal.
start() {
    admit_other_users
    chmod a+rwx .
    start_sampling --app="$PWD/*" --slice=1h --rotate=7d "$@"
}

# A worker may be adding files meanwhile.
remove() {
    wait_until rm -rf "$@"
}

status_has() {
    everprof status --format json | jq -e "$1" >/dev/null || {
        everprof status >&2
        return 1
    }
}

notice_says() {
    status_has ".store_error == null and any(.notices[]; contains(\"$1\"))"
}

# survives COMMAND: what was dumped before it and what runs after it are both there, by name.
survives() {
    compile later unseen_before
    ./spin 50
    everprof dump
    eval "$1"
    ./later 50
    # Missing names are noticed when one of their images is sampled, here the kernel.
    for _ in {1..20}; do ./later 0; done
    profile
    took 50 '.symbol == "hot"'
    took 50 '.symbol == "unseen_before"'
    everprof rotate
    ./spin 50
    profile
    took 100 '.symbol == "hot"'
    everprof check
}

@test "a journal that is deleted is put back" {
    start
    survives 'rm store/journal/*'
    notice_says "journal was removed"
}

@test "a journal that is replaced by an older copy counts once" {
    start
    everprof dump
    cp -a store/journal older
    survives 'rm -r store/journal && mv older store/journal'
}

@test "a store that is deleted is made again, with its journal and its names" {
    start
    survives 'remove store'
    notice_says "store was removed"
    run -1 timeout 30 "$BUILD/everprofd" --config=/dev/null --socket "$PWD/other"
}

@test "a store that is emptied is made again" {
    start
    survives 'remove store/*'
    run -1 timeout 30 "$BUILD/everprofd" --config=/dev/null --socket "$PWD/other"
}

@test "a store that is moved goes on at its path, and both read together count once" {
    start
    survives 'mv store moved'
    read_profile --store store --store moved
    took 100 '.symbol == "hot"'
}

@test "indexes that are deleted or cut short are saved again" {
    start
    survives 'remove store/images/*'
    notice_says "names of some images"
    truncate -s 30 store/images/*/index
    ./spin 50
    profile
    took 150 '.symbol == "hot"'
}

has_name() {
    profile 2>/dev/null && (($(samples ".symbol == \"$1\"") > 0))
}

dump_gives() {
    everprof dump && [[ -s $1 ]]
}

@test "a running program whose file has gone gets its names and unwind data again" {
    start --stacks=unwind --rate=199
    background ./spin 60000
    wait_until has_name hot
    local id
    id=$(listed "$PWD/spin" image_id)
    remove spin store/images
    wait_until dump_gives "store/images/$id/unwind"
    read_profile
    at_least 90 '.symbol == "hot"' 'file("spin")'
}

@test "a twin does not take the id of a program whose index is gone, and check fails" {
    gcc -O1 -DHOT=first_twin -Wl,--build-id=0x1234abcd -o first "$SOURCES/spin.c"
    objcopy --redefine-sym first_twin=other_twin first other
    start
    ./first 50
    everprof dump
    remove first store/images/*
    ./other 50
    profile
    took 50 '.symbol == "other_twin"'
    took 50 'file("first") and .symbol == null'
    run -1 everprof check
    [[ $output == *"$PWD/first"*"is missing"* ]]
}

@test "a twin does not take the id of a sleeping program whose samples were all removed" {
    gcc -O1 -DHOT=first_twin -Wl,--build-id=0x1234abcd -o first "$SOURCES/spin.c"
    objcopy --redefine-sym first_twin=other_twin first other
    start
    background ./first 50 "$PWD/asleep" 100 "$PWD/end"
    reached asleep
    everprof rotate
    remove store/*
    everprof dump
    ./other 50
    everprof dump
    rm asleep
    reached end
    profile
    took 50 '.symbol == "other_twin"'
    took 100 '.symbol == "first_twin"'
}

@test "under a service manager, a daemon that cannot make its store again exits to be restarted" {
    need_namespaces
    admit_other_users
    mkdir -p state/store
    NOTIFY_SOCKET=$PWD/nobody-listens start_sampling_under unshare --mount sh -ec \
        'mount --bind state state; mount --bind state/store state/store
        mount -o remount,bind,ro state; exec "$@"' sh -- --store="$PWD/state/store" --slice=1h
    everprof dump
    remove state/store
    run ! everprof dump
    wait_until has_ended "$DAEMON_PID"
    local code=0
    wait "$DAEMON_PID" || code=$?
    DAEMON_PID=
    ((code == 1))
    grep "state/store was removed" "$DAEMON_LOG"
}

@test "what is cut from the journal is counted as lost, in status and in the store" {
    start
    ./spin 50
    everprof dump
    local size taken
    size=$(stat -c %s store/journal/*)
    ./spin 100
    everprof dump
    truncate -s $((size + 20)) store/journal/*
    ./steps first 50
    everprof stop
    read_profile
    took 50 '.symbol == "hot"'
    took 50 '.symbol == "first"'
    notice_says "samples were removed"
    taken=$(everprof status --format json | jq .samples)
    everprof report --format json >profile.json
    jq -e ".lost > 0 and .selected + .lost == $taken" profile.json
    status_has ".lost == $(jq .lost profile.json)"
    everprof check
}

@test "epochs that are deleted are counted as lost" {
    start
    ./spin 50
    everprof stop
    local stored
    stored=$(everprof report --format json | jq .selected)
    rm -r store/epochs
    everprof start
    survives true
    status_has ".lost == $stored"
}

@test "dump fails while the store cannot be written, and nothing is lost" {
    start
    ./spin 50
    everprof dump
    chmod 000 store/{epochs,journal,images}
    compile later unseen_before
    ./later 50
    run -1 everprof dump
    [[ $output == *"$PWD/store"*"Permission denied"* ]]
    status_has '.store_error != null'
    chmod 750 store/{epochs,journal,images}
    wait_until everprof check
    profile
    took 50 '.symbol == "hot"'
    took 50 '.symbol == "unseen_before"'
}

@test "a folder of other files in the store's place is left alone, and dump fails" {
    start
    ./spin 50
    everprof dump
    mkdir other
    touch other/precious
    chown --reference=store other
    remove store
    mv other store
    run -1 everprof dump
    [[ $output == *"not a store"* && $(ls store) == precious ]]
    rm store/precious
    profile
    took 50 '.symbol == "hot"'
}

@test "a recording keeps its samples when emptied, and fails when its folder is removed" {
    everprof record --store run --stacks=none --slice=1h -- sh -c './spin 50; until rm -rf run/*; do :; done; ./spin 50'
    read_profile --store run
    at_least 90 '.symbol == "hot"' 'file("spin")'
    [[ $(echo run*) == run && -e run/recording ]]
    run ! everprof record --store run --stacks=none -- sh -c './spin 50; until rm -rf run; do :; done'
    [[ $output == *"was removed"* ]]
}
