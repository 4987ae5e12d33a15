# Bash completion for tally-agent and tally-collector. Options come from the program's own --help.

_tally() {
	local cur prev words cword word help=--help
	_init_completion -n : || return

	if [[ ${1##*/} == tally-agent ]]; then
		if ((cword == 1)); then
			COMPREPLY=($(compgen -W 'run stat record report diff list doctor --help --version' -- "$cur"))
			return
		fi
		help="${words[1]} --help"
	fi
	for ((word = 1; word < cword; word++)); do
		if [[ ${words[word]} == -- ]]; then
			_command_offset $((word + 1))
			return
		fi
	done

	case $prev in
	--runtimes) COMPREPLY=($(compgen -W 'auto off' -- "$cur")) ;;
	--call-graph) COMPREPLY=($(compgen -W 'auto fp none' -- "$cur")) ;;
	--format) COMPREPLY=($(compgen -W 'top folded pprof otlp svg json' -- "$cur")) ;;
	--value) COMPREPLY=($(compgen -W 'weight samples' -- "$cur")) ;;
	--frames) COMPREPLY=($(compgen -W 'all language native' -- "$cur")) ;;
	-p | --pid) _pids ;;
	--data | --state) _filedir -d ;;
	*)
		if [[ $cur == -* ]]; then
			COMPREPLY=($(compgen -W "$(_parse_help "$1" "$help")" -- "$cur"))
		else
			_filedir
		fi
		;;
	esac
}
complete -F _tally tally-agent tally-collector
