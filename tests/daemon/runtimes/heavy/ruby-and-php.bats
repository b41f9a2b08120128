#!/usr/bin/env bats
# The versions of Ruby and PHP that conda-forge has, and PHP in Debian's servers.
# shellcheck disable=SC2030,SC2031 # a test's functions run in its own subshell

load ../scripts

check_conda_ruby() {
    need_conda "ruby=$1"
    local ruby=("$PREFIX/bin/ruby" --disable-gems)
    check_ruby "${ruby[@]}"
    check_ruby_lines "${ruby[@]}"
    check_ruby_reuse "${ruby[@]}"
    [[ $1 == 3.2 ]] || check_yjit "${ruby[@]}"
}

check_conda_php() {
    need_conda "php=$1"
    check_php "$PREFIX/bin/php" -n
    check_php_lines "$PREFIX/bin/php" -n
    check_php_jit "$PREFIX/bin/php" tracing
}

@test "Ruby 3.2" {
    check_conda_ruby 3.2
}

@test "Ruby 3.3" {
    check_conda_ruby 3.3
}

@test "Ruby 3.4" {
    check_conda_ruby 3.4
}

@test "Ruby 4.0" {
    check_conda_ruby 4.0
}

@test "a stripped Ruby, which hides its evaluator and its thread's context" {
    need_conda ruby=4.0
    local library
    library=$(readelf -d "$PREFIX/bin/ruby" | grep -o 'libruby[^]]*')
    strip -o "$library" "$PREFIX/lib/$library"
    RUBYLIB=$("$PREFIX/bin/ruby" -e 'print $:.join(":")') check_ruby env LD_PRELOAD="$PWD/$library" "$PREFIX/bin/ruby" --disable-gems
    never vm_exec
}

@test "PHP 8.0" {
    check_conda_php 8.0
}

@test "PHP 8.1" {
    check_conda_php 8.1
}

@test "PHP 8.5" {
    check_conda_php 8.5
}

@test "PHP with opcache, and with the JIT that compiles whole functions" {
    need_program /usr/bin/php
    with_opcache /usr/bin/php
    check_php /usr/bin/php "${OPCACHE[@]}"
    check_php_jit /usr/bin/php function
}

# Sets SITE, a folder that workers can read.
make_site() {
    chmod a+x "$BATS_RUN_TMPDIR" "$(dirname "$BATS_TEST_TMPDIR")" "$BATS_TEST_TMPDIR"
    SITE=$PWD
    install -m 644 "$SCRIPTS/shop.php" "$SITE"
}

# A request's answer starts each line with the pid of the worker.
served_by_nobody() {
    "$@" >accounts || return
    fold_pids "$(cut -f1 accounts | sort -u | paste -sd,)"
    [[ $(ps -o uid= -p "$(head -1 accounts | cut -f1)") -eq $NOBODY ]] && (($(stacks witness) > 0))
}

# check_server COMMAND...: that requests the scene `account`.
check_server() {
    wait_until served_by_nobody "$@" || fail "$(tail log accounts folded | cut -c -400)"
    served_by_nobody "$@"
    agrees_with_accounts 'Shop\witness' 'Shop\count_to'
    has 'php_execute_script.*[{]main[}];Shop\\account;Shop\\Cart::fill;'
}

# The server's workers end only if it is asked to stop.
teardown() {
    [[ -z ${SERVER:-} ]] || { kill -TERM "$SERVER" && wait_until has_ended "$SERVER"; }
    end_started
}

ask_fpm() {
    env -i REQUEST_METHOD=GET SCRIPT_FILENAME="$SITE/shop.php" QUERY_STRING='scene=account&ms=30' \
        /usr/bin/cgi-fcgi -bind -connect "$SITE/socket" | grep '^[0-9]'
}

@test "php-fpm's workers, which have dropped privilege" {
    local fpm=(/usr/sbin/php-fpm8.*)
    need_program "${fpm[0]}"
    need_program /usr/bin/cgi-fcgi
    make_site
    printf '%s\n' "error_log = $SITE/log" '[site]' "listen = $SITE/socket" "user = $NOBODY" \
        "group = $NOBODY" 'pm = static' 'pm.max_children = 2' >fpm.conf
    background "${fpm[0]}" -n --nodaemonize --fpm-config "$SITE/fpm.conf"
    SERVER=$!
    check_server ask_fpm
}

ask_apache() {
    nsenter --net --target "$SERVER" curl -sf --noproxy '*' \
        'http://127.0.0.1:8080/shop.php?scene=account&ms=30'
}

has_own_network() {
    [[ $(readlink "/proc/$SERVER/ns/net") != "$(readlink /proc/self/ns/net)" ]]
}

@test "Apache's workers, which load PHP as a module" {
    local modules=/usr/lib/apache2/modules php=(/usr/lib/apache2/modules/libphp8.*.so)
    [[ -e ${php[0]} ]] || skip "libapache2-mod-php is not installed"
    need_program /usr/sbin/apache2
    unshare --net true || skip "namespaces cannot be made here"
    make_site
    printf '%s\n' "LoadModule mpm_prefork_module $modules/mod_mpm_prefork.so" \
        "LoadModule authz_core_module $modules/mod_authz_core.so" "LoadModule php_module ${php[0]}" \
        'ServerName localhost' 'Listen 127.0.0.1:8080' "User #$NOBODY" "Group #$NOBODY" \
        "PidFile $SITE/pid" "ErrorLog $SITE/log" "DocumentRoot $SITE" 'StartServers 2' \
        'SetHandler application/x-httpd-php' >apache.conf
    # shellcheck disable=SC2016 # for the inner shell
    background unshare --net setsid sh -c 'ip link set lo up && exec "$@"' - \
        /usr/sbin/apache2 -d "$SITE" -f "$SITE/apache.conf" -DFOREGROUND
    SERVER=$!
    wait_until has_own_network
    check_server ask_apache
}
