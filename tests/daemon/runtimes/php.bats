#!/usr/bin/env bats
# Debian's PHP. heavy/ruby-and-php.bats has the other versions, and the servers.

load scripts

PHP=(/usr/bin/php -n)

@test "PHP's stacks are those that it tells itself, and divide a short script's time" {
    need_program /usr/bin/php
    check_php "${PHP[@]}"
}

@test "the running PHP function has its current line, which its frame does not hold" {
    need_program /usr/bin/php
    wait_until is_named "${PHP[@]}" "$SCRIPTS/shop.php"
    check_php_lines "${PHP[@]}"
}

@test "a PHP function that was freed does not lend its name" {
    need_program /usr/bin/php
    wait_until is_named "${PHP[@]}" "$SCRIPTS/shop.php"
    check_php_reuse "${PHP[@]}"
}

@test "code that PHP's JIT has compiled has its callers' lines, and no stale one of its own" {
    need_program /usr/bin/php
    wait_until is_named "${PHP[@]}" "$SCRIPTS/shop.php"
    check_php_jit /usr/bin/php tracing
}
