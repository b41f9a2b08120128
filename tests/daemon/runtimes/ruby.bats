#!/usr/bin/env bats
# Debian's Ruby. heavy/ruby-and-php.bats has the other versions.

load scripts

RUBY=(/usr/bin/ruby --disable-gems)

@test "Ruby's stacks are those that it tells itself, and divide a short script's time" {
    need_program /usr/bin/ruby
    check_ruby "${RUBY[@]}"
}

@test "a Ruby line that never runs has no samples" {
    need_program /usr/bin/ruby
    wait_until is_named "${RUBY[@]}" "$SCRIPTS/shop.rb"
    check_ruby_lines "${RUBY[@]}"
}

@test "Ruby's methods keep their names through reuse of addresses and compaction" {
    need_program /usr/bin/ruby
    wait_until is_named "${RUBY[@]}" "$SCRIPTS/shop.rb"
    check_ruby_reuse "${RUBY[@]}"
}

@test "a Ruby thread that has let go of the global lock has its own stack" {
    need_program /usr/bin/ruby
    wait_until is_named "${RUBY[@]}" "$SCRIPTS/shop.rb"
    play "${RUBY[@]}" "$SCRIPTS/shop.rb" unlocked 150
    has 'block in Object#unlocked;Object#compress;Zlib::Deflate[.]deflate;.*;deflate;'
    never 'Object#blocks;.*;deflate;|Object#compress;.*Object#branch'
}

@test "code that YJIT has compiled has its callers' lines, and no stale one of its own" {
    need_program /usr/bin/ruby
    "${RUBY[@]}" --yjit -v 2>&1 | grep -q +YJIT || skip "this Ruby has no YJIT"
    wait_until is_named "${RUBY[@]}" "$SCRIPTS/shop.rb"
    check_yjit "${RUBY[@]}"
}
