#!/usr/bin/env bats
# The bash completion, as `make install` installs it and bash-completion loads it.

load ../support/common

setup_file() {
    make -s BUILD="$BUILD" DESTDIR="$BATS_FILE_TMPDIR" PREFIX=/usr install >/dev/null
}

setup() {
    PATH=$BATS_FILE_TMPDIR/usr/bin:$BATS_FILE_TMPDIR/usr/sbin:$PATH
    use_private_paths
    cd "$BATS_TEST_TMPDIR" || return
}

# offers LINE: what Tab offers at the end of the line, sorted, on one line.
offers() {
    # shellcheck disable=SC2016 # the inner shell expands these
    XDG_DATA_DIRS=$BATS_FILE_TMPDIR/usr/share COMP_LINE=$1 bash -c '
        . /usr/share/bash-completion/bash_completion
        compopt() { :; }
        read -ra COMP_WORDS <<<"${COMP_LINE//=/ = }"
        [[ $COMP_LINE != *" " ]] || COMP_WORDS+=("")
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMP_POINT=${#COMP_LINE}
        __load_completion "${COMP_WORDS[0]}"
        _everprof "${COMP_WORDS[0]}"
        printf "%s\n" "${COMPREPLY[@]}"' | LC_ALL=C sort -u | xargs
}

@test "commands are completed, also after help" {
    [ "$(offers 'everprof sta')" = 'start stat status' ]
    [ "$(offers 'everprof help du')" = dump ]
    [ -z "$(offers 'everprof ever')" ]
}

@test "each command gets its own flags" {
    [ "$(offers 'everprof dump --')" = '--help --socket --timeout' ]
    [ "$(offers 'everprof report --since 1h --ou')" = --output ]
    [ "$(offers 'everprofd --rot')" = '--rotate --rotate-size' ]
    [ -z "$(offers 'everprof nonsense --')" ]
}

@test "values are completed after a space or an equals sign" {
    [ "$(offers 'everprof status --format ')" = 'json prometheus text' ]
    [ "$(offers 'everprof status --format=')" = 'json prometheus text' ]
    [ "$(offers 'everprof export --format=ca')" = 'cachegrind callgrind' ]
    [ "$(offers 'everprofd --stacks ')" = 'fp none unwind' ]
    [ "$(offers 'everprof start -e cpu-cl')" = cpu-clock ]
    [ -z "$(offers 'everprof report --top ')" ]
}

@test "the last item of a list is completed" {
    [ "$(offers 'everprof report --by image,sy')" = image,symbol ]
    [ "$(offers 'everprof report --by ti')" = time ]
    [ "$(offers 'everprof xml --separate thread,c')" = thread,cpu ]
}

@test "files, folders and the command to record are completed" {
    mkdir place
    touch plain
    [ "$(offers 'everprof report -o pl')" = 'place plain' ]
    [ "$(offers 'everprof xml pl')" = 'place plain' ]
    [ "$(offers 'everprofd --store=pl')" = place ]
    [ "$(offers 'everprof record --append -- everprof')" = 'everprof everprofd' ]
}

@test "every flag with a choice of values offers some, and each of them is accepted" {
    local command flag values value
    for command in $(offers 'everprof '); do
        [[ $command != help && $command != record ]] || continue
        for flag in $(everprof help "$command" | grep -oP -- '--[a-z-]+(?==(FORMAT|LEVEL|MODE|KEY))'); do
            values=$(offers "everprof $command $flag ")
            [[ $values == *' '* ]] || echo "$command $flag offers no choice"
            for value in $values; do
                everprof "$command" "$flag" "$value" 2>&1 >/dev/null | grep -F -- "'$value'" || true
            done
        done
    done | diff /dev/null -
    everprof status --format wrong 2>&1 | grep -F "'wrong'"
}
