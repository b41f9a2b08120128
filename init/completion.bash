# Completion for everprof and everprofd, loaded by bash-completion. Commands, flags and their
# values are all read from --help.
# shellcheck shell=bash

# _everprof_offer WORDS
_everprof_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

# _everprof_offer_list WORDS: completes the last item of a,b,c.
_everprof_offer_list() {
    mapfile -t COMPREPLY < <(compgen -P "${cur%"${cur##*,}"}" -W "$1" -- "${cur##*,}")
}

# The first words of an indented table, such as that of the commands.
_everprof_table() {
    awk '/^(Options|Examples?):/ { exit } /^  [a-z][a-z-]*  / { print $1 }'
}

# The words of a description such as "Call stacks: unwind, fp (frame pointers) or none".
_everprof_choices() {
    sed -E 's/ \([^)]*\)//g; s/.*: //; s/;.*//' |
        sed -nE '/^[a-z-]+(, [a-z-]+)* or [a-z-]+$/ s/,| or / /gp'
}

# _everprof_value FLAG HELP: fails if the flag takes no value.
_everprof_value() {
    local pattern='^  (-[a-zA-Z], )?(--[a-z-]+)=([^ ]+) +(.*)' line placeholder description
    while IFS= read -r line; do
        [[ $line =~ $pattern && ($1 == "${BASH_REMATCH[2]}" || "$1, " == "${BASH_REMATCH[1]}") ]] &&
            placeholder=${BASH_REMATCH[3]} description=${BASH_REMATCH[4]}
    done <<<"$2"

    case ${placeholder-} in
    '') return 1 ;;
    FILE | PATH) _filedir ;;
    FOLDER) _filedir -d ;;
    EVENT)
        _everprof_offer "$(everprof events --format json 2>/dev/null |
            grep -oE '"name": ?"[[:alnum:]_./-]+"' | cut -d'"' -f4)"
        ;;
    KEY,...) _everprof_offer_list "$(sed -n '/^Keys:/,/^$/ { s/^Keys://; p }' <<<"$2")" ;;
    [a-z]*) _everprof_offer_list "${placeholder//[,|]/ }" ;;
    *)
        if [[ $description == *'those above'* ]]; then
            _everprof_offer "$(_everprof_table <<<"$2")"
        else
            _everprof_offer "$(_everprof_choices <<<"$description")"
        fi
        ;;
    esac
    return 0
}

# _everprof_arguments HELP
_everprof_arguments() {
    _everprof_value "$prev" "$1" && return
    if [[ $cur == -* ]]; then
        _everprof_offer "$(sed -nE 's/^  (-[a-zA-Z], )?(--[a-z-]+).*/\2/p' <<<"$1")"
    elif [[ $1 == *'[COMMAND'* ]]; then
        mapfile -t COMPREPLY < <(compgen -c -- "$cur")
    elif [[ $1 == *'IMAGE'* ]]; then
        _filedir
    fi
}

_everprof() {
    # shellcheck disable=SC2034 # _init_completion sets them all
    local cur prev words cword split i
    _init_completion -s || return
    local program=$1
    __expand_tilde_by_ref program

    if [[ $program == *everprofd ]]; then
        _everprof_arguments "$("$program" --help 2>/dev/null)"
    elif ((cword == 1)) || [[ $cword == 2 && $prev == help ]]; then
        _everprof_offer "help $("$program" --help 2>/dev/null | _everprof_table)"
    else
        for ((i = 2; i < COMP_CWORD; i++)); do
            [[ ${words[1]} == record && ${COMP_WORDS[i]} == -- ]] || continue
            _command_offset $((i + 1))
            return
        done
        _everprof_arguments "$("$program" help "${words[1]}" 2>/dev/null)"
    fi
}

complete -F _everprof everprof everprofd
