#compdef hcd hc-submit
# Options are read from the command's own --help.

if [[ $service == hcd ]]; then
    if ((CURRENT == 2)); then
        local -a subcommands
        subcommands=(${(f)"$($words[1] --help |
            sed -n '/^Commands/,/^$/s/^  \([a-z][a-z-]*\).*  \([^ ].*\)$/\1:\2/p')"})
        _describe command subcommands
        return
    fi
    local -a asked=($words[1,2])
else
    local -a asked=($words[1])
fi

if [[ $PREFIX == -* ]]; then
    compadd -- ${=$($asked --help | grep -E '^ +-' | grep -oE -- '(^| )--[a-z][a-z-]*')}
else
    _files
fi
