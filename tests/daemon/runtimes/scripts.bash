# For tests of Ruby and PHP, on top of stacks.bash. The tests of a file share a daemon, and each
# selects its own processes by pid. A check's arguments are the command that runs a script.
# shellcheck shell=bash

# shellcheck source=tests/daemon/stacks.bash
source "${BASH_SOURCE[0]%/*}/../stacks.bash"

SCRIPTS=$ROOT/tests/daemon/runtimes/scripts
RATE=999
BY_CPU_TIME=(--event=cpu-clock "--rate=$RATE" --app='*ruby*' --app='*php*' --app='*/apache2')

setup_file() {
    # shellcheck disable=SC2119 # it needs no flags
    start_shared_daemon
}

teardown_file() {
    stop_shared_daemon
}

need_program() {
    command -v "$1" >/dev/null || skip "$1 is not installed"
    need_helper
}

# need_conda PACKAGE=VERSION: sets PREFIX.
need_conda() {
    local status=0
    # shellcheck disable=SC2034 # for the caller
    PREFIX=$("$ROOT/scripts/conda-prefix" "$1") || status=$?
    ((status != 77)) || skip "$1 comes from conda-forge, and micromamba is not installed"
    ((status == 0)) && need_helper
}

# fold_pids LIST: dumps, and exports those processes into `folded`. Sets OWN to select them.
fold_pids() {
    OWN=(--pid "$1")
    everprof dump
    everprof export --format=folded --allow-empty "${OWN[@]}" >folded
}

# play COMMAND...: runs it with its output in `accounts`, which may start lines with more pids.
play() {
    "$@" >accounts 3>&- &
    wait "$!" || return
    fold_pids "$({ echo "$!" && cut -f1 accounts; } | sort -u | paste -sd,)"
}

# The daemon reads an interpreter's file when it is first sampled. Until then there are no names.
is_named() {
    play "$@" split 50 || exit
    (($(stacks heavy) > 0))
}

own_report() {
    everprof report --format json "${OWN[@]}" "$@" >profile.json
}

# agrees_with_accounts WITNESS WORKER: the one tells its callers, and then calls the other.
agrees_with_accounts() {
    own_report --inclusive --by function,line --function "$2"
    mv profile.json lines.json
    own_report --inclusive --by image,symbol --function "$2"
    /usr/bin/python3 "$SCRIPTS/../check_accounts.py" "$@"
}

# has PATTERN: several stacks match it.
has() {
    (($(stacks "$1") >= 5)) && return
    echo "too few stacks match /$1/:" >&2
    awk '{ print $NF, $0 }' folded | sort -rn | head -20 | cut -c -600 >&2
    return 1
}

never() {
    ! grep -E -- "$1" folded >&2
}

# A script of a fifth of a second, whose two functions take a quarter and three quarters.
splits_time() {
    play "$@" split 200
    local light heavy
    light=$(stacks '[#\\]light;') heavy=$(stacks '[#\\]heavy;')
    ((light + heavy >= 100)) || fail "only $light and $heavy samples are named"
    about "$light" $(((light + heavy) / 4))
}

# line_of SCRIPT TEXT
line_of() {
    grep -nF -- "$2" "$SCRIPTS/$1" | cut -d: -f1
}

ruby_has_its_own_stacks() {
    play "$@" "$SCRIPTS/shop.rb" account 30
    agrees_with_accounts 'Object#witness' 'Object#count'
    has 'Object#account;Shop::Cart[.]fill;Shop::Cart#total;Taxed#tax;Object#witness'
    has 'Shop::Cart#größe;String#gsub;.*block in Shop::Cart#größe;'
    has 'Object#account;.*block in <class:Cart>;Object#witness'
}

check_ruby() {
    wait_until is_named "$@" "$SCRIPTS/shop.rb"
    ruby_has_its_own_stacks "$@"
    # The native frames of a method that is written in C lie between it and its block.
    has ';Array#each;.*;rb_ary_each;.*block in Shop::Cart#total;Array#each_index;'
    never 'rb_ary_each;.*Array#each;|block in Shop::Cart#total;.*rb_ary_each;'
    # In a thread too, whose native stack holds its VM stack.
    has '^[^;]*;([^[;][^;]*;|[[]lib[^;]*;)+block in Object#account [(]shop.rb:'"$(line_of shop.rb \
        'Thread.new { witness }')"'[)];Object#witness;'
    splits_time "$@" "$SCRIPTS/shop.rb"
}

check_ruby_lines() {
    play "$@" "$SCRIPTS/shop.rb" blocks 250
    own_report --by function,line --function 'Object#branch'
    (($(samples) >= 5))
    none ".line == $(line_of shop.rb 'never runs')"
    # Its block is entered and left millions of times.
    (($(stacks 'Array#each.*[[]stack |[[]stack .*Array#each') * 10 <= $(stacks 'Array#each')))
}

check_ruby_reuse() {
    play "$@" "$SCRIPTS/shop.rb" reuse 500
    has 'Aa#run_Aa;.*(md5|MD5)'
    has 'Bb#run_Bb;.*(sha1|SHA1)'
    never 'run_Aa;.*(sha1|SHA1)|run_Bb;.*(md5|MD5)|Aa#run_Bb|Bb#run_Aa|;run_[AB]'
    has 'Aa[.]rb:.*(md5|MD5)'
    never 'Aa[.]rb:.*(sha1|SHA1)|Bb[.]rb:.*(md5|MD5)'
    has 'GC[.]compact'
    never '[^t]#reuse|;reuse|[.]reuse'
}

# Compiled code leaves the running frame's pc as it was.
check_yjit() {
    ruby_has_its_own_stacks "$@" --yjit --yjit-call-threshold=1
    own_report --by function,line,image --function 'Object#count'
    at_least 50 '.image == "[anonymous]"'
    none '.image == "[anonymous]" and .line != null'
}

php_has_its_own_stacks() {
    play "$@" "$SCRIPTS/shop.php" account 30
    agrees_with_accounts 'Shop\witness' 'Shop\count_to'
}

check_php() {
    wait_until is_named "$@" "$SCRIPTS/shop.php"
    php_has_its_own_stacks "$@"
    has 'zend_execute;[{]main[}];.*Cart::total;array_map;execute_ex;.*zend_call_function;[^;]*[{]closure'
    has 'Shop\\outer;Shop\\middle;execute_ex;.*zend_generator_resume;Shop\\inner;Shop\\witness'
    splits_time "$@" "$SCRIPTS/shop.php"
}

check_php_lines() {
    play "$@" "$SCRIPTS/shop.php" lines 150
    own_report --by function,line --function '*arithmetic'
    at_least 90 ".line == $(line_of shop.php '// the loop')"
}

check_php_reuse() {
    play "$@" "$SCRIPTS/shop.php" reuse 300
    has 'aa[.]php[^;]*;md5;'
    has 'bb[.]php[^;]*;sha1;'
    never 'aa[.]php[^;]*;sha1;|bb[.]php[^;]*;md5;'
    # A built-in function is in the stack, but its samples are those of the line that called it.
    own_report --by function,line
    none '.function == "sha1"'
    (($(samples '(.file // "" | endswith("/bb.php")) and .line == 1') >= $(stacks 'bb[.]php[^;]*;sha1;')))
    own_report --callers sha1 --by function
    at_least 90 '.function_file // "" | endswith("/bb.php")'
}

# with_opcache PHP: sets OPCACHE to the flags that turn it on. It is built in from PHP 8.5.
with_opcache() {
    OPCACHE=(-n -d opcache.enable_cli=1 -d opcache.file_update_protection=0)
    "$1" -n -m | grep -q OPcache || OPCACHE+=(-d zend_extension=opcache)
}

# check_php_jit PHP MODE: compiled code leaves the running frame's opcode as it was.
check_php_jit() {
    with_opcache "$1"
    local command=("$1" "${OPCACHE[@]}" -d "opcache.jit=$2" -d opcache.jit_buffer_size=16M)
    php_has_its_own_stacks "${command[@]}"
    play "${command[@]}" "$SCRIPTS/shop.php" lines 100
    own_report --by function,line,image --function '*arithmetic'
    at_least 50 '.image == "[anonymous]"'
    none '.image == "[anonymous]" and .line != null'
}
