# Completion for hcd and hc-submit. Commands and options are read from their own --help.
# shellcheck shell=bash

_hcd_options() {
    "$@" --help 2>/dev/null | grep -E '^ +-' | grep -oE -- '(^| )--[a-z][a-z-]*' | tr -d ' '
}

_hcd_commands() {
    "$1" --help 2>/dev/null | sed -n '/^Commands/,/^$/s/^  \([a-z][a-z-]*\).*/\1/p'
}

# The first column of one of the daemon's lists.
_hcd_listed() {
    timeout 1 hcd "$1" 2>/dev/null | awk -F '  +' 'NR > 1 && $1 != "" && $1 != "-" { print $1 }'
}

_hcd_candidates() {
    local program=$1 word=$2 previous=$3 command=${COMP_WORDS[1]}

    case ${program##*/}:$COMP_CWORD:$previous:$word in
    *:--priority:*) printf '%s\n' low normal high ;;
    *:--memory:*) printf '%s\n' auto svm buffer ;;
    *:--device:*) printf '%s\n' auto all cpu gpu dsp && _hcd_listed devices ;;
    hc-submit:*:*:-* | hcd:1:*:-*) _hcd_options "$program" ;;
    hc-submit:1:*) _hcd_listed ops && compgen -f -- "$word" ;;
    hc-submit:*:@*) _hcd_listed arrays | sed 's/^/@/' ;;
    hcd:1:*) _hcd_commands "$program" ;;
    hcd:*:*:-*) _hcd_options "$program" "$command" ;;
    hcd:2:token:*) printf '%s\n' create list revoke ;;
    hcd:2:drain:* | hcd:2:resume:*) _hcd_listed devices ;;
    hcd:2:get:* | hcd:2:rm:*) _hcd_listed arrays ;;
    hcd:2:ops:*) _hcd_listed ops ;;
    hcd:2:job:* | hcd:2:wait:* | hcd:2:cancel:* | hcd:2:retry:*) _hcd_listed jobs ;;
    esac
}

# Names come from the daemon, so they are compared as they are and never expanded by the shell.
_hcd_complete() {
    local candidate
    COMPREPLY=()
    while IFS= read -r candidate; do
        [[ $candidate != "$2"* ]] || COMPREPLY+=("$candidate")
    done < <(_hcd_candidates "$@")
}

complete -o default -o filenames -F _hcd_complete hcd hc-submit
