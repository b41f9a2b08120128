#!/usr/bin/env bats
# make install, and the man pages that it installs.

load ../support/common

setup() {
    root="$BATS_TEST_TMPDIR/a root"
}

run_make() {
    make -s BUILD="$BUILD" DESTDIR="$root" PREFIX=/opt/ep "$@" >/dev/null
}

flags_of() {
    "$@" --help | grep -oE '^  (-[a-zA-Z], )?--[a-z-]+' | grep -oE -- '--[a-z-]+'
}

@test "install puts each file in its place, and the unit names the installed daemon" {
    run_make install
    cd "$root/opt/ep"
    ls bin/everprof sbin/everprofd lib/sysusers.d/everprof.conf "$root/etc/everprof/everprof.conf"
    ls share/man/{man1/everprof.1,man5/everprof.conf.5,man8/everprofd.8}
    ls share/everprof/{everprof.xsd,org.everprof.control.varlink}
    grep -x ExecStart=/opt/ep/sbin/everprofd lib/systemd/system/everprof.service
    sbin/everprofd --config "$root/etc/everprof/everprof.conf" --check
}

@test "the installed everprof finds the installed daemon" {
    run_make install
    "$root/opt/ep/bin/everprof" record --store "$BATS_TEST_TMPDIR/store" -- true
}

@test "uninstall removes every file" {
    run_make install
    run_make uninstall
    [ -z "$(find "$root" ! -type d)" ]
}

@test "an edited configuration survives install and uninstall" {
    run_make install
    echo 'rate = 7' >"$root/etc/everprof/everprof.conf"
    run_make install
    run_make uninstall
    [ "$(<"$root/etc/everprof/everprof.conf")" = 'rate = 7' ]
}

@test "a private prefix leaves /etc alone" {
    run -0 make -n BUILD="$BUILD" PREFIX="$root" install uninstall
    [[ $output != *'"/etc/'* ]]
}

@test "make names what is missing, and installs nothing" {
    run -2 make BUILD="$BATS_TEST_TMPDIR/build" PACKAGES='glib-2.0 no-such-library'
    [[ $output == *"Cannot build everprof without: no-such-library."* ]]
    [ ! -e "$BATS_TEST_TMPDIR/build" ]
}

@test "make names a GLib that is too old, and every library that pkg-config does not cover" {
    run -2 make BUILD="$BATS_TEST_TMPDIR/build" GLIB_VERSION=2.998 OPCODES_LIBS=-l:libabsent.a GSL_LIBS=-lgone
    [[ $output == *"Cannot build everprof without: libabsent.a, libgone, glib-2.0 >= 2.998."* ]]
}

@test "without static GSL and libsframe, the link asks for neither" {
    local cc=$BATS_TEST_TMPDIR/cc
    # shellcheck disable=SC2016 # the compiler's own arguments
    printf '%s\n' '#!/bin/sh' 'for word; do case $word in -print-file-name=*) exec echo "${word#*=}" ;; esac; done' \
        'exec cc "$@"' >"$cc"
    chmod +x "$cc"
    run -0 make -n -W "$BUILD/obj/tools/main.o" BUILD="$BUILD" CC="$cc" "$BUILD/everprof"
    [[ $output == *" -lgsl "* && $output != *libgsl.a* && $output != *sframe* ]]
}

@test "every command and flag of everprof is in its man page" {
    local commands command flag
    commands=$(everprof --help | sed '/^Examples:/,$d' | awk '/^  [a-z]/ { print $1 }')
    [[ $commands == *report*record* ]]
    for command in $commands; do
        grep -qE "^\*$command\*" man/everprof.1.scd || echo "$command"
        for flag in $(flags_of everprof "$command"); do
            grep -qF -- "*$flag*" man/everprof.1.scd || echo "$command $flag"
        done
    done | diff /dev/null -
}

@test "every flag of everprofd is in its man page, and every key in the configuration's" {
    local flags flag
    flags=$(flags_of "$BUILD/everprofd")
    [[ $flags == *--max-size*--check* ]]
    for flag in $flags; do
        grep -qF -- "*$flag*" man/everprofd.8.scd || echo "$flag"
        [[ $flag =~ ^--(config|check|help|version)$ ]] ||
            grep -qF "*${flag#--}* =" man/everprof.conf.5.scd || echo "key ${flag#--}"
    done | diff /dev/null -
}

@test "record offers every setting of the daemon that applies to it" {
    comm -23 <(flags_of "$BUILD/everprofd" | sort) <(flags_of everprof record | sort) |
        diff - <(printf -- '--%s\n' check config paused socket version)
}

@test "record describes each setting as the daemon does" {
    local daemon line
    daemon=$("$BUILD/everprofd" --help | tr -s ' ')
    everprof record --help | tr -s ' ' | grep -oE -- '--[a-z-]+=[A-Za-z]+ .*' |
        grep -vE '^--(store|duration|rate|waits)=' >"$BATS_TEST_TMPDIR/settings"
    while read -r line; do
        [[ $daemon == *"$line"* ]] || echo "$line"
    done <"$BATS_TEST_TMPDIR/settings" | diff /dev/null -
}
