#!/usr/bin/env bats
# Which file an address belongs to, and that its names outlive it.

load ../profiling

setup_file() {
    start_shared_daemon
}

teardown_file() {
    stop_shared_daemon
}

# For two programs whose functions are hot_v1 and hot_v2.
two_images_with_their_own_names() {
    profile
    took 200 '.symbol == "hot_v1"'
    took 100 '.symbol == "hot_v2"'
    (($(distinct image_id '.symbol == "hot_v1" or .symbol == "hot_v2"') == 2))
}

# two_versions [FLAG...]: they differ in code.
two_versions() {
    compile v1 hot_v1 "$@"
    compile v2 hot_v2 -O0 "$@"
}

# run_as_nobody PROGRAM: until the daemon has decided whether to copy it.
run_as_nobody() {
    background setpriv --reuid="$NOBODY" --regid="$NOBODY" --clear-groups \
        "$1" 100 "$NOBODY_HOME/end"
    reached "$NOBODY_HOME/end"
    everprof dump
    rm "$NOBODY_HOME/end"
    wait $!
}

@test "every linker's programs are named, whether PIE, fixed, static or shared" {
    local linker kind names=()
    for linker in bfd gold lld; do
        for kind in pie no-pie static shared; do
            names+=("${linker}_${kind/-/_}")
            compile "${names[-1]}" "${names[-1]}" -fPIC "-fuse-ld=$linker" "-$kind"
            if [[ $kind == shared ]]; then
                ./steps call "./${names[-1]}" "${names[-1]}" 50
            else
                "./${names[-1]}" 50
            fi
        done
    done
    profile
    for name in "${names[@]}"; do
        took 50 "file(\"$name\") and .symbol == \"$name\""
    done
}

@test "names and lines outlive a deleted binary" {
    compile app deleted
    ./app 100
    everprof dump
    rm app
    has_lines deleted 100
    [[ $(listed "$PWD/app" binary_kept) == true ]]
}

@test "a large binary is kept only once it has more samples, over all its runs; names are at once" {
    compile large earned
    truncate -s 16M large # for 1,044 samples
    cp large brief
    ./brief 100
    everprof dump
    rm brief
    read_profile
    took 100 'file("brief") and .symbol == "earned"'
    [[ $(listed "$PWD/brief" binary_kept) == false ]]
    ./large 350
    ./large 350
    everprof dump
    rm large
    has_lines earned 800
    [[ $(listed "$PWD/large" binary_kept) == true ]]
}

@test "record keeps a large binary for a few samples" {
    compile app recorded
    truncate -s 32M app
    everprof record --store recording "${BY_CPU_TIME[@]}" -- ./app 100
    rm app
    EVERPROF_STORE=$PWD/recording has_lines recorded 100
}

@test "a stripped binary that is deleted has names and lines from its separate debug file" {
    compile app stripped -Wl,--build-id=0xabcdef0123456789
    mkdir -p debug/.build-id/ab
    objcopy --only-keep-debug app debug/.build-id/ab/cdef0123456789.debug
    strip app
    ./app 100
    everprof dump
    rm app
    read_profile
    took 100 'file("app") and .symbol == null'
    read_profile --by symbol,line --debug-dir debug
    took 100 ".symbol == \"stripped\" and .file == \"$SOURCES/spin.c\" and .line > 0"
}

@test "a new version that is moved over the old one's path is another image, with its own lines" {
    two_versions
    mv v1 app
    ./app 200
    everprof dump
    mv v2 app
    ./app 100
    two_images_with_their_own_names
    has_lines hot_v1 200
    has_lines hot_v2 100
}

@test "a new version that is copied into the old one's inode is another image" {
    two_versions
    cp v1 app
    ./app 200
    everprof dump
    cp v2 app
    ./app 100
    two_images_with_their_own_names
    has_lines hot_v1 200
}

@test "a version that is overwritten before the daemon can look never gets the new one's names" {
    start_sampling
    compile v1 hot_v1
    compile v2 hot_v2
    cp v1 app
    kill -STOP "$DAEMON_PID"
    ./app 200
    cp v2 app
    ./app 100
    kill -CONT "$DAEMON_PID"
    profile
    took 200 'file("app") and .symbol == null and .image_id == null'
    took 100 '.symbol == "hot_v2"'
}

@test "a daemon that starts while a replaced version still runs names both" {
    two_versions
    mv v1 app
    background ./app "$PWD/go" 200 "$PWD/end"
    reached go
    mv v2 app
    start_sampling
    rm go
    ./app 100
    reached end
    two_images_with_their_own_names
    took 300 ".image == \"$PWD/app\""
    has_lines hot_v1 200
}

@test "two programs with one build ID are never merged" {
    two_versions -Wl,--build-id=0x0123456789abcdef
    ./v1 200
    ./v2 100
    two_images_with_their_own_names
}

@test "two programs with one build ID and the same code each keep their own names" {
    compile v1 hot_v1 -Wl,--build-id=0x5a3ec0de
    compile v2 hot_v2 -Wl,--build-id=0x5a3ec0de
    ./v1 100
    ./v2 100
    cp v1 again
    ./again 100
    two_images_with_their_own_names
    rm v1 v2 again
    has_lines hot_v2 100
}

@test "two programs with no build ID are never merged, though their code is the same" {
    compile v1 hot_v1 -Wl,--build-id=none
    compile v2 hot_v2 -Wl,--build-id=none
    ./v1 200
    ./v2 100
    two_images_with_their_own_names
}

# moved_lines FLAG...: v1, and v2, whose source has 20 more lines at the top.
moved_lines() {
    cp "$SOURCES"/{spin.c,burn.h} .
    gcc -O1 -g "-DHOT=moved_$BATS_TEST_NUMBER" spin.c -o v1 "$@"
    { seq -f '// %g' 20 && cat "$SOURCES/spin.c"; } >spin.c
    gcc -O1 -g "-DHOT=moved_$BATS_TEST_NUMBER" spin.c -o v2 "$@"
}

each_has_its_own_lines() {
    local line
    line=$(grep -n 'BURN(ms)' "$SOURCES/spin.c" | cut -d: -f1)
    cp v1 app
    ./app 200
    everprof dump
    cp v2 app
    ./app 100
    profile --by symbol,line
    took 200 ".file == \"$PWD/spin.c\" and .line == $line"
    took 100 ".file == \"$PWD/spin.c\" and .line == $line + 20"
    everprof check
}

@test "a rebuild that only moves lines has its own, with no build ID" {
    moved_lines -Wl,--build-id=none
    each_has_its_own_lines
}

@test "a rebuild that only moves lines has its own, with a fixed build ID" {
    moved_lines -Wl,--build-id=0xf17ed1d0
    each_has_its_own_lines
}

@test "a stripped rebuild that only moves lines has those of its own debug link" {
    admit_other_users # a program may end before its user is known
    moved_lines -Wl,--build-id=0xf17ed1d1
    local version
    for version in v1 v2; do
        objcopy --only-keep-debug "$version" "$version.debug"
        objcopy --strip-all "--add-gnu-debuglink=$version.debug" "$version"
    done
    each_has_its_own_lines
}

@test "a stripped copy is the image of its twin, whichever runs first" {
    local order name
    for order in "full bare" "bare full"; do
        compile full "twin_${order% *}"
        objcopy --only-keep-debug full full.debug
        objcopy --strip-all --add-gnu-debuglink=full.debug full bare
        for name in $order; do
            "./$name" 50
            everprof dump
        done
        read_profile
        took 100 ".symbol == \"twin_${order% *}\""
        (($(distinct image_id ".symbol == \"twin_${order% *}\"") == 1))
    done
}

@test "one debug file names neither of two stripped programs that have its build ID" {
    compile v1 hot_v1 -Wl,--build-id=0x51a3ed51a3ed0001
    sed 's/value \* 5/value * 9/' "$SOURCES/spin.c" >other.c
    gcc -O1 -g -DHOT=hot_v2 "-I$SOURCES" other.c -o v2 -Wl,--build-id=0x51a3ed51a3ed0001
    mkdir -p debug/.build-id/51
    objcopy --only-keep-debug v1 debug/.build-id/51/a3ed51a3ed0001.debug
    strip v1 v2
    ./v1 50
    ./v2 100
    profile --debug-dir debug
    took 100 'file("v2") and .symbol == null'
}

@test "one program at two paths is one image" {
    compile here twice
    cp here there
    ./here 100
    ./there 100
    profile
    took 200 '.symbol == "twice"'
    (($(jq '[.rows[] | select(.symbol == "twice")] | length' profile.json) == 1))
}

@test "a program that is run from memory is named" {
    compile app in_memory
    background ./steps memfd ./app 100 "$PWD/end"
    reached end
    everprof dump
    everprof report --format json --pid $! >profile.json
    took 100 '.symbol == "in_memory"'
}

@test "text that is moved to anonymous huge pages has its image, or is called anonymous" {
    ./steps remap first 200
    profile
    took 200 '(file("steps") and .symbol == "first") or .image == "[anonymous]"'
}

@test "a binary that its user could run and not read has names, and is not copied" {
    admit_other_users
    compile secret secret
    compile public public
    chmod 711 secret
    run_as_nobody ./secret
    run_as_nobody ./public
    read_profile
    took 100 '.symbol == "secret"'
    [[ $(listed "$PWD/public" binary_kept) == true && $(listed "$PWD/secret" binary_kept) == false ]]
    [[ ! -e $EVERPROF_STORE/images/$(listed "$PWD/secret" image_id)/binary ]]
}

@test "a library that is truncated while the daemon reads it harms nothing" {
    seq 60000 | sed 's/.*/.globl f&; .type f&, %function; f&: nop; .size f&, .-f&/' >filler.s
    compile whole.so in_library -shared -fPIC -Wa,--noexecstack filler.s
    local turn size
    size=$(stat -c %s whole.so)
    for turn in {1..12}; do
        cp whole.so "$turn.so"
        ./steps call "./$turn.so" in_library 10
        # A status makes the daemon drain its rings, and so start to read.
        everprof status >/dev/null
        sleep "0.00$((turn % 6 * 2 % 10))"
        truncate -s $((size * turn / 13)) "$turn.so"
    done
    ./steps call ./whole.so in_library 100
    profile
    took 220 '.image // "" | test("/([0-9]+|whole)\\.so$")'
    none '.symbol // "" | test("^f[0-9]+$")'
    (($(samples '.symbol == "in_library"') > 100))
}

@test "a plug-in that is overwritten with its time preserved, and reopened, gets no wrong name" {
    start_sampling
    two_versions -shared -fPIC
    cp v1 plugin.so
    kill -STOP "$DAEMON_PID"
    background ./steps call ./plugin.so hot_v1 200 gate "$PWD/closed" \
        load ./plugin.so call ./plugin.so hot_v2 100 gate "$PWD/end"
    reached closed
    cp --preserve=timestamps v2 plugin.so
    rm closed
    reached end
    kill -CONT "$DAEMON_PID"
    profile
    took 200 'file("plugin.so") and .symbol == null'
    took 100 '.symbol == "hot_v2"'
}

@test "a running program and its library keep their names when renamed before their first sample" {
    start_sampling
    compile library.so in_library -shared -fPIC
    kill -STOP "$DAEMON_PID"
    background ./steps load ./library.so gate "$PWD/go" first 100 \
        call ./library.so in_library 100 gate "$PWD/end"
    reached go
    mv steps steps.old
    mv library.so library.old
    rm go
    reached end
    kill -CONT "$DAEMON_PID"
    profile
    took 100 '.symbol == "first"'
    took 100 '.symbol == "in_library"'
}

need_watches() {
    [[ $(stat -f -c %T .) =~ ^(ext2/ext3|xfs|f2fs)$ ]] || skip "files are not watched on this file system"
}

@test "an old file that has not changed is named again without being opened" {
    need_watches
    mkdir here
    compile here/app hot_v1
    touch -d yesterday here/app
    start_sampling
    here/app 100
    everprof dump
    kill -STOP "$DAEMON_PID"
    here/app 100
    mv here elsewhere
    kill -CONT "$DAEMON_PID"
    profile
    took 200 '.symbol == "hot_v1"'
}

@test "an old file that is overwritten and made to look old again is another image" {
    need_watches
    two_versions
    touch -d yesterday v1 v2
    cp -p v1 app
    ./app 100
    everprof dump
    ./app 100
    everprof dump
    cp -p v2 app
    ./app 100
    two_images_with_their_own_names
}

# write_through_mapping FROM GATE...: puts each file's bytes into plugin.so, and waits at its gate.
write_through_mapping() {
    exec /usr/bin/python3 -c '
import mmap, os, sys, time
with open("plugin.so", "r+b") as file:
    mapping = mmap.mmap(file.fileno(), 0)
for source, gate in zip(sys.argv[1::2], sys.argv[2::2]):
    content = open(source, "rb").read()
    mapping[: len(content)] = content
    open(gate, "w").close()
    while os.path.exists(gate):
        time.sleep(0.01)' "$@"
}

@test "a library that is rewritten through a mapping that stays never gets its old names" {
    need_watches
    compile v1 hot_v1 -shared -fPIC
    compile v2 hot_v2 -shared -fPIC
    cp v1 plugin.so
    truncate -s 1M plugin.so
    touch -d yesterday plugin.so
    ./steps call ./plugin.so hot_v1 100
    everprof dump
    background write_through_mapping v2 written v1 restored
    reached written
    ./steps call ./plugin.so hot_v2 200
    profile
    took 100 '.symbol == "hot_v1"'
    took 200 'file("plugin.so") and .symbol != "hot_v1"'
    ./steps call ./plugin.so hot_v2 100
    profile
    local before
    before=$(samples '.symbol == "hot_v2"')
    ((before > 0))

    # The pages are dirty now, so this write does not even move the time of modification.
    rm written
    reached restored
    ./steps call ./plugin.so hot_v1 100
    profile
    (($(samples '.symbol == "hot_v2"') == before))
}
